import { expect, test } from "vitest";
import { run } from "../support/cluster.ts";
import { eventually, testCluster, testNetwork, webDeployment } from "../support/host.ts";

test("Routes are served outside and inside the cluster, by whichever nodes are left", async () => {
  // A network of its own, where the usual ports are free.
  const { within } = testNetwork();
  const cluster = await testCluster({ within }).start();
  const { oc, underway } = cluster;
  const { router } = await cluster.status();
  expect(router).toMatchObject({ address: "127.0.0.1", httpPort: 80, httpsPort: 443 });
  const curl = (url) =>
    run([...within, "curl", "-sSLm5", "--noproxy", "*", "--cacert", router.caFile, url]).catch(String);

  expect(await curl("http://web-default.apps.localhost")).toContain("No admitted Route has this host");
  await cluster.apply(webDeployment("web", 1, "hello"));
  await oc("expose", "deployment", "web", "--port=80", "--target-port=8080");
  await oc("expose", "service", "web");
  await oc("create", "route", "edge", "secure", "--service=web", "--insecure-policy=Redirect");
  await eventually(() => curl("http://web-default.apps.localhost")).toBe("hello\n");
  await eventually(() => curl("http://secure-default.apps.localhost")).toBe("hello\n");
  expect(await oc("get", "routes")).toMatch(/secure +secure-default.apps.localhost +web +<all> +edge\/Redirect +None/);
  expect(await oc("exec", "deploy/web", "--", "wget", "-qO-", "http://web-default.apps.localhost")).toBe("hello\n");
  await underway("node", "add");
});
