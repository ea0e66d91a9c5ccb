import { createServer } from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { listenIn } from "../../src/linux/sockets.ts";
import { run } from "../support/cluster.ts";
import { eventually, testCluster, testNetwork, webDeployment } from "../support/host.ts";

const policy = (name, ingress) => ({
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  metadata: { name },
  spec: { podSelector: {}, ingress },
});

test("a developer's Routes are served outside and inside the cluster, by whichever nodes are left", async () => {
  // A network of its own, where port 443 is free and port 80 is not.
  const { within, path } = testNetwork();
  const squatter = createServer();
  await listenIn(path, squatter, "127.0.0.1", 80);
  onTestFinished(() => void squatter.close());
  const cluster = await testCluster({ within }).start();
  const { router, components } = await cluster.status();
  expect(router).toMatchObject({ address: "127.0.0.1", httpsPort: 443 });
  expect(router.httpPort).not.toBe(80);

  const curl = (...args) =>
    run([...within, "curl", "-sSLm20", "--noproxy", "*", "--cacert", router.caFile, ...args]).catch(String);
  const plain = (name) => `http://${name}-shop.apps.localhost:${router.httpPort}`;
  const { oc } = await cluster.login();
  const apply = (item) => oc("create", "-f", "-", { input: JSON.stringify(item) });

  expect(await curl(plain("web"))).toContain("No admitted Route has this host");
  await oc("new-project", "shop");
  await apply(webDeployment("web", 1, "hello"));
  await oc("expose", "deployment", "web", "--port=80", "--target-port=8080");
  await oc("expose", "service", "web");
  await oc("create", "route", "edge", "secure", "--service=web", "--insecure-policy=Redirect");
  await eventually(() => curl(plain("web"))).toBe("hello\n");
  await eventually(() => curl("-w%{http_version}", plain("secure"))).toBe("hello\n2");
  expect(await oc("get", "routes")).toMatch(/secure +secure-shop.apps.localhost +web +<all> +edge\/Redirect +None/);
  const inPod =
    "wget -qO- http://web-shop.apps.localhost; cat /var/run/secrets/kubernetes.io/serviceaccount/service-ca.crt";
  await eventually(() => oc("exec", "deploy/web", "--", "sh", "-c", inPod).catch(String)).toMatch(
    /^hello\n-----BEGIN CERT/,
  );

  // Busybox has no TLS, so the endpoint that re-encryption reaches is this process, at the node's address.
  const metadata = { name: "vault", annotations: { "service.beta.openshift.io/serving-cert-secret-name": "vault" } };
  await apply({ apiVersion: "v1", kind: "Service", metadata, spec: { ports: [{ port: 8443 }] } });
  await oc("create", "route", "reencrypt", "vault", "--service=vault");
  await eventually(() => oc("get", "secrets")).toContain("vault");
  const { data } = JSON.parse(await oc("get", "secret", "vault", "-ojson"));
  const vault = createServer({ cert: atob(data["tls.crt"]), key: atob(data["tls.key"]) }, (_, reply) =>
    reply.end("safe"),
  );
  onTestFinished(() => void vault.close());
  const node = components.find(({ name }) => name === "node-1");
  await listenIn(`/proc/${node.pid}/ns/net`, vault, node.address, 8443);
  const subsets = [{ addresses: [{ ip: node.address }], ports: [{ port: 8443 }] }];
  await cluster.apply({ apiVersion: "v1", kind: "Endpoints", metadata: { namespace: "shop", name: "vault" }, subsets });
  await eventually(() => curl("https://vault-shop.apps.localhost")).toBe("safe");

  await apply(policy("deny-all", []));
  await eventually(() => curl(plain("web"))).toContain("No NetworkPolicy lets the router");
  const namespaceSelector = { matchLabels: { "policy-group.network.openshift.io/ingress": "" } };
  await apply(policy("allow-from-router", [{ from: [{ namespaceSelector }] }]));
  await eventually(() => curl(plain("web"))).toBe("hello\n");

  // While node-1's agent is stopped, only the new node accepts, and it must pass the policy in node-1's kernel.
  await cluster.underway("node", "add");
  await eventually(async () => {
    process.kill(node.pid, "SIGSTOP");
    return curl("-m3", plain("web")).finally(() => process.kill(node.pid, "SIGCONT"));
  }).toBe("hello\n");
  await cluster.underway("node", "partition", "node-2");
  await eventually(() => curl("-m3", "-HConnection: close", `${plain("web")}/?[1-8]`)).toBe("hello\n".repeat(8));
  await cluster.underway("node", "heal", "node-2");
  await cluster.underway("node", "kill", "node-1");
  expect(await curl(plain("other"))).toContain("No admitted Route has this host");
});
