import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { adminClient } from "../../src/cluster/admin.ts";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { readSettings } from "../../src/cluster/settings.ts";
import { ConfigMap } from "../../src/model/generated/core-v1.ts";
import { eventually, processesWith, runPod, testCluster, webDeployment } from "../support/host.ts";

const pidOf = async (cluster, name) => (await cluster.status()).components.find((each) => each.name === name).pid;
const rolledOut = (cluster, name) => cluster.kubectl("rollout", "status", `deployment/${name}`, "--timeout=120s");

/** Creates ConfigMaps, four at a time, and notes those that the server acknowledged. */
function keepWriting(cluster) {
  const dir = new ClusterDir(cluster.dir);
  const client = adminClient(dir, readSettings(dir));
  const acknowledged = [];
  let [count, isStopped] = [0, false];
  const writers = Array.from({ length: 4 }, async () => {
    while (!isStopped) {
      const metadata = { namespace: "default", name: `write-${count++}` };
      await client.create(ConfigMap, { metadata }).then(
        () => acknowledged.push(metadata.name),
        () => {},
      );
    }
  });
  const stop = () => ((isStopped = true), Promise.all(writers).then(() => client.close()));
  onTestFinished(stop);
  return { acknowledged, stop };
}

test.each(["server", "node-1"])(
  "kill -9 of %s in mid-rollout loses no write and restarts no container",
  async (victim) => {
    const cluster = await testCluster().start();
    const marker = `steady-${victim}-${process.pid}`;
    await cluster.apply(webDeployment("steady", 1, marker), webDeployment("web", 3, "old"));
    await Promise.all([rolledOut(cluster, "steady"), rolledOut(cluster, "web")]);
    const [steadyPod] = (await cluster.get("pods", "-l", "app=steady")).items;
    await eventually(() => processesWith("cmdline", "httpd\0").filter(isSteady)).toHaveLength(1);
    function isSteady(pid) {
      return processesWith("environ", `PAGE=${marker}`).includes(pid);
    }
    const steadyProcesses = processesWith("environ", `PAGE=${marker}`);

    // New pods are ready only once this ConfigMap exists, so the kill is certain to fall within the rollout.
    const gated = webDeployment("web", 3, "new", {
      volumeMounts: [{ name: "gate", mountPath: "/gate" }],
      readinessProbe: { exec: { command: ["test", "-e", "/gate/open"] }, periodSeconds: 1 },
    });
    gated.spec.template.spec.volumes = [{ name: "gate", configMap: { name: "gate", optional: true } }];
    const pid = await pidOf(cluster, victim);
    await cluster.apply(gated);
    const { acknowledged, stop } = keepWriting(cluster);
    await eventually(() => acknowledged.length).toBeGreaterThan(20);
    process.kill(pid, "SIGKILL");
    await eventually(() => acknowledged.length).toBeGreaterThan(acknowledged.length + 20);
    await stop();
    await cluster.kubectl("create", "configmap", "gate", "--from-literal=open=yes");
    await rolledOut(cluster, "web");

    expect(await pidOf(cluster, victim)).not.toBe(pid);
    const stored = new Set((await cluster.get("configmaps")).items.map(({ metadata }) => metadata.name));
    expect(acknowledged.filter((name) => !stored.has(name))).toEqual([]);
    expect(processesWith("environ", `PAGE=${marker}`)).toEqual(steadyProcesses);
    await eventually(async () => (await cluster.get("pods")).items).toHaveLength(4);
    const containers = (await cluster.get("pods")).items.flatMap(({ status }) => status.containerStatuses);
    expect(containers.map(({ restartCount }) => restartCount)).toEqual([0, 0, 0, 0]);
    expect(containers).toContainEqual(steadyPod.status.containerStatuses[0]);
    expect(await runPod(cluster, "client", `wget -qO- ${steadyPod.status.podIP}:8080`)).toBe(`${marker}\n`);
    expect(await cluster.underway("logs", victim)).toContain("will be started again status=137");
  },
);

test("down lets containers finish, and up brings the workloads back", async () => {
  const cluster = await testCluster().start();
  const script = `echo page >/tmp/index.html; trap 'echo goodbye >/host/note; exit' TERM; httpd -f -p 8080 -h /tmp & wait`;
  const web = webDeployment("web", 1, `down-${process.pid}`, {
    command: ["sh", "-c", script],
    volumeMounts: [{ name: "host", mountPath: "/host" }],
    readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1 },
  });
  web.spec.template.spec.volumes = [{ name: "host", hostPath: { path: cluster.scratch } }];
  await cluster.apply(web);
  await cluster.kubectl("expose", "deployment", "web", "--port=8080");
  await rolledOut(cluster, "web");
  const [{ metadata }] = (await cluster.get("pods")).items;

  await cluster.underway("down");
  expect(readFileSync(join(cluster.scratch, "note"), "utf8")).toBe("goodbye\n");
  expect(processesWith("environ", `PAGE=down-${process.pid}`)).toEqual([]);
  expect(await cluster.status()).toMatchObject({ state: "stopped" });

  await cluster.underway("up");
  await eventually(() => cluster.get("pod", metadata.name)).toMatchObject({
    metadata: { uid: metadata.uid },
    status: { containerStatuses: [{ ready: true, restartCount: 1 }] },
  });
  expect(await runPod(cluster, "client", "until wget -qO- web:8080 2>/dev/null; do sleep 0.1; done")).toBe("page\n");
});

test.each(["server", "node-1"])("up repairs a cluster in which the supervisor of %s was killed", async (name) => {
  const cluster = await testCluster().start();
  const other = name === "server" ? "node-1" : "server";
  const otherPid = await pidOf(cluster, other);
  process.kill(JSON.parse(readFileSync(join(cluster.dir, "run", `${name}.json`), "utf8")).supervisor.pid, "SIGKILL");
  await eventually(cluster.status).toMatchObject({ state: "degraded", problem: `${name} is stopped` });
  await cluster.underway("up");
  expect(await pidOf(cluster, other)).toBe(otherPid);
  expect(await runPod(cluster, "after", "echo repaired")).toBe("repaired\n");
});
