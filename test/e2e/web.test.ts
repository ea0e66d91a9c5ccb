import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { eventually, testCluster } from "../support/host.ts";
import { BUSYBOX, busyboxImage } from "../support/images.ts";
import { startRegistry } from "../support/registry.ts";

const webImage = (version) =>
  busyboxImage(`web:${version}`, {
    files: [{ name: "www/index.html", content: `version ${version}\n` }],
    config: {
      Cmd: ["sh", "-c", "echo serving $(cat /www/index.html); trap exit TERM; httpd -f -p 8080 -h /www & wait"],
    },
  });

test("a web application lives its whole life under stock kubectl and oc", async () => {
  const registry = await startRegistry();
  onTestFinished(registry.stop);
  const [first, second] = [await registry.push(webImage(1)), await registry.push(webImage(2))];
  const cluster = await testCluster().start();
  const { kubectl, oc } = cluster;
  expect(await kubectl("version", "--client")).toContain("v1.34.");
  expect(await oc("version", "--client")).toContain("4.20");
  const rolledOut = () => kubectl("rollout", "status", "deployment/web", "--timeout=120s");
  const fetchFromPod = () => kubectl("exec", "client", "--", "timeout", "5", "wget", "-qO-", "http://web.shop.svc");

  await cluster.createNamespace("shop");
  await kubectl("config", "set-context", "--current", "--namespace=shop");
  const login = [`--docker-username=${registry.username}`, `--docker-password=${registry.password}`];
  await kubectl("create", "secret", "docker-registry", "pull", `--docker-server=${registry.host}`, ...login);
  await kubectl("patch", "serviceaccount", "default", "-p", '{"imagePullSecrets":[{"name":"pull"}]}');
  await kubectl("create", "deployment", "web", `--image=${first.name}`, "--replicas=2");
  await kubectl("expose", "deployment", "web", "--port=80", "--target-port=8080");
  await kubectl("run", "client", `--image=${BUSYBOX}`, "--", "sh", "-c", "trap exit TERM; sleep 3600 & wait");
  await rolledOut();
  await eventually(fetchFromPod).toBe("version 1\n");

  await kubectl("set", "image", "deployment/web", `web=${second.name}`);
  await rolledOut();
  await eventually(fetchFromPod).toBe("version 2\n");
  await kubectl("rollout", "undo", "deployment/web");
  await rolledOut();
  await eventually(fetchFromPod).toBe("version 1\n");
  const webPods = async () => (await cluster.get("pods", "-l", "app=web")).items;
  await eventually(webPods).toHaveLength(2);
  const pod = (await webPods())[0].metadata.name;

  await eventually(() => kubectl("logs", pod)).toBe("serving version 1\n");
  expect(await kubectl("exec", "-i", pod, "--", "tr", "a-z", "A-Z", { input: "shout" })).toBe("SHOUT");
  await expect(kubectl("exec", pod, "--", "sh", "-c", "exit 7")).rejects.toThrow("ended with 7");
  const content = randomBytes(2 ** 20);
  writeFileSync(join(cluster.scratch, "sent"), content);
  await kubectl("cp", "sent", `${pod}:/www/file`);
  await kubectl("cp", `${pod}:/www/file`, "returned");
  expect(readFileSync(join(cluster.scratch, "returned")).equals(content)).toBe(true);

  const forwarder = spawn("kubectl", ["port-forward", pod, ":8080"], { env: { ...process.env, ...cluster.env } });
  onTestFinished(() => void forwarder.kill());
  forwarder.stderr.pipe(process.stderr);
  const [address] = /127\.0\.0\.1:\d+/.exec((await once(forwarder.stdout, "data")).toString());
  expect(Buffer.from(await (await fetch(`http://${address}/file`)).arrayBuffer()).equals(content)).toBe(true);

  expect(await oc("get", "deployment", "web")).toMatch(/web +2\/2 +2 +2/);
  expect(await oc("describe", "pod", pod)).toMatch(/Status: +Running[^]*Started container web/);
  expect(await oc("rsh", pod, "cat", "/www/index.html")).toBe("version 1\n");

  await kubectl("delete", "namespace", "shop", "--timeout=120s");
  expect((await cluster.get("pods,deployments,replicasets,services,secrets", "-n", "shop")).items).toEqual([]);
});
