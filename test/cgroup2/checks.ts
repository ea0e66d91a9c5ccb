// What differs on cgroup v2. This runs in the guest of main.ts, under Node's own test runner, which starts much faster.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { release } from "node:os";
import { dirname, join } from "node:path";
import { run } from "../support/commands.ts";
import { cgroupOf, clusterAt, clustersIn, IMAGE_ARCHIVE, PODS, read, ROOT, until } from "./cluster.ts";
import { storiesWithoutRoot } from "./rootless.ts";
import {
  directoryOf,
  LIMIT_FILES,
  limitsOf,
  MIB,
  requireFreeze,
  requireLimitedBuild,
  requireOomKill,
  sized,
  story,
  systemctl,
} from "./stories.ts";

// As many machines have something there, such as their modules.
mkdirSync("/usr/lib/mounted");
await run(["mount", "-t", "tmpfs", "none", "/usr/lib/mounted"]);

story("A local cluster", async (step, context) => {
  const cluster = clusterAt("local");
  const { exec, get, send, startPod, statusOf, underway } = cluster;
  context.after(cluster.dispose);
  const resize = (resources) =>
    send(
      "PATCH",
      `${PODS}/sized/resize`,
      { spec: { containers: [{ name: "main", resources }] } },
      "application/strategic-merge-patch+json",
    );
  let container;

  await step("starts from a cgroup that holds processes, and leaves that alone", async () => {
    context.diagnostic(`Linux ${release()}`);
    for (const name of ["crun", "runc"]) context.diagnostic((await run([name, "--version"])).split("\n")[0]);
    assert.deepEqual(read("/proc/mounts").match(/ cgroup2? (?=r)/g), [" cgroup2 "]);
    assert.equal(cgroupOf("self"), "/system.slice/checks.service");
    await underway("check");
    await underway("up");
    await underway("image", "load", IMAGE_ARCHIVE);
    assert.match(cgroupOf(cluster.pidOf("server")), /^\/underway-\w+\/server\/processes$/);
    assert.match(cgroupOf(cluster.pidOf("node-1")), /^\/underway-\w+\/node-1\/processes$/);
    assert.equal(read(ROOT, cgroupOf("self"), "cgroup.subtree_control"), "");
  });

  await step("limits reach the container's cgroup and the pod's, and the container sees its own", async () => {
    const script = "head -c 20m /dev/zero >/dev/shm/held; exec sleep 9999";
    container = await directoryOf(await startPod("sized", script, sized("500m", "64Mi")));
    const limits = ["50000 100000", "20", `${64 * MIB}`, "0"];
    assert.deepEqual(limitsOf(container), limits);
    assert.deepEqual(limitsOf(dirname(container)), limits);
    assert.equal(read(dirname(container), "pids.max"), "4096");
    const seen = await exec("sized", `cd ${ROOT}; cat /proc/1/cgroup /proc/self/cgroup ${LIMIT_FILES.join(" ")}`);
    assert.deepEqual(seen, ["0::/", "0::/", ...limits]);
    assert.match((await exec("sized", `{ echo max >${ROOT}/memory.max; } 2>&1; true`))[0], /Read-only/);
  });

  await step("crun made that container, with no help from runc", async () => {
    const records = await run(["find", cluster.dir, "-name", "run.json", "-exec", "cat", "{}", "+"]);
    assert.equal(JSON.parse(records).record.runtime, "crun");
  });

  await step("the metrics are the kernel's counts", async () => {
    await exec("sized", `until grep -q '^nr_throttled [1-9]' ${ROOT}/cpu.stat; do :; done`);
    await until(() => assert.match(read(container, "memory.stat"), new RegExp(`^shmem ${20 * MIB}$`, "m")));
    const metrics = await get("/api/v1/nodes/node-1/proxy/metrics/cadvisor");
    const value = (name) =>
      Number(new RegExp(`^container_${name}\\{.*container="main".*\\} (\\S+)`, "m").exec(metrics)[1]);
    const counted = (key) => Number(new RegExp(`^${key} (\\d+)`, "m").exec(read(container, "cpu.stat"))[1]);
    assert.equal(Math.round(value("cpu_usage_seconds_total") * 1e6), counted("usage_usec"));
    assert.equal(value("cpu_cfs_throttled_periods_total"), counted("nr_throttled"));
    assert.equal(value("threads"), 1);
    const { containers } = await get("/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/sized");
    for (const bytes of [value("memory_working_set_bytes"), parseInt(containers[0].usage.memory) * 1024])
      assert.ok(bytes >= 20 * MIB && bytes < 30 * MIB, `${bytes} bytes`);
  });

  await step("a container dies whole, as OOMKilled, when one of its processes outgrows the limit", () =>
    requireOomKill(cluster),
  );

  await step("a resize changes the limits in place", async () => {
    await resize(sized("250m", "96Mi"));
    for (const dir of [container, dirname(container)])
      await until(() => assert.deepEqual(limitsOf(dir), ["25000 100000", "10", `${96 * MIB}`, "0"]));
  });

  await step("a resize below the memory in use waits, and kills nothing", async () => {
    await resize(sized("250m", "16Mi"));
    await until(async () => {
      const resizing = (await statusOf("sized")).conditions.find(({ type }) => type === "PodResizeInProgress");
      assert.match(resizing.message, /cannot lower the memory limit to 16777216 bytes while \d+ are in use/);
    });
    await exec("sized", "rm /dev/shm/held");
    for (const dir of [container, dirname(container)])
      await until(() => assert.equal(read(dir, "memory.max"), `${16 * MIB}`));
    assert.match(read(container, "memory.events"), /^oom_kill 0$/m);
  });

  await step("a pod with its own users and shared processes runs", async () => {
    await startPod("apart", "exec sleep 9999", sized("100m", "32Mi"), {
      hostUsers: false,
      shareProcessNamespace: true,
    });
    assert.deepEqual(await exec("apart", `cat ${ROOT}/memory.max`), [`${32 * MIB}`]);
  });

  await step("containers and their limits outlast the agent, and a reload of systemd", async () => {
    const facts = () => [read(container, "cgroup.procs"), ...limitsOf(container)];
    const [before, agent] = [facts(), cluster.pidOf("node-1")];
    process.kill(agent, "SIGKILL");
    await systemctl("daemon-reload");
    await until(() => assert.notEqual(cluster.pidOf("node-1"), agent));
    assert.deepEqual(await until(() => exec("sized", "echo here")), ["here"]);
    assert.deepEqual(facts(), before);
  });

  await step("a backup freezes the server, and thaws it", () => requireFreeze(cluster));

  await step("a build runs within its limit", () => requireLimitedBuild(cluster));

  await step("a deleted pod leaves no cgroup, nor does the deleted cluster", async () => {
    await send("DELETE", `${PODS}/sized`);
    await until(() => assert.ok(!existsSync(dirname(container))));
    await underway("delete");
    assert.deepEqual(clustersIn(ROOT), []);
  });
});

story("In a container", async (step, context) => {
  // As a privileged container has it: the root of its cgroup namespace holds its processes.
  const top = join(ROOT, "container");
  writeFileSync(join(ROOT, "cgroup.subtree_control"), "+cpu +memory +pids");
  mkdirSync(top);
  const init = `umount ${ROOT}; mount -t cgroup2 none ${ROOT}; echo; exec sleep 9999`;
  const enter = `echo $$ >${top}/cgroup.procs; exec unshare --cgroup --mount sh -ec '${init}'`;
  const first = spawn("sh", ["-ec", enter], { stdio: ["ignore", "pipe", "inherit"] });
  await once(first.stdout, "data");
  const beside = `echo $$ >${ROOT}$(cut -d: -f3 /proc/${first.pid}/cgroup)/cgroup.procs; exec "$@"`;
  const within = ["sh", "-ec", beside, "sh", "nsenter", `--target=${first.pid}`, "--cgroup", "--mount", "--wd"];
  const cluster = clusterAt("contained", within);
  context.after(() => cluster.dispose().finally(() => first.kill()));

  await step("the processes of its root move to a leaf, and a pod gets its limit", async () => {
    await cluster.underway("up");
    await cluster.underway("image", "load", IMAGE_ARCHIVE);
    assert.equal(cgroupOf(first.pid), "/container/processes");
    const container = await directoryOf(await cluster.startPod("sized", "exec sleep 9999", sized("500m", "64Mi")));
    assert.ok(container.startsWith(`${top}/underway-`), container);
    assert.deepEqual(await cluster.exec("sized", `cat ${ROOT}/memory.max`), [`${64 * MIB}`]);
    await cluster.underway("delete");
    assert.deepEqual(clustersIn(top), []);
  });
});

storiesWithoutRoot();

story("Under systemd", async (step, context) => {
  const [server, agent] = [clusterAt("server"), clusterAt("agent")];
  context.after(() => agent.dispose().finally(server.dispose));
  async function startUnit(cluster, role, ...options) {
    writeFileSync(`/units/underway-${role}.service`, await cluster.underway("unit", role, "--", ...options));
    await systemctl("daemon-reload");
    await systemctl("start", `underway-${role}`);
    await until(() => assert.ok(existsSync(join(cluster.dir, "run", `${role}.ready`))));
  }

  await step("the units run a pod, which outlasts a restart of the agent's", async () => {
    await run(["sh", "-ec", "ip link add own type dummy; ip address add 192.0.2.1/24 dev own; ip link set own up"]);
    await startUnit(server, "server", "--advertise=192.0.2.1");
    const token = (await server.underway("token", "create")).trim();
    await startUnit(agent, "agent", "--server=https://192.0.2.1:6443", `--token=${token}`, "--name=worker");
    await agent.underway("image", "load", IMAGE_ARCHIVE);
    const container = await directoryOf(await server.startPod("sized", "exec sleep 9999", sized("500m", "64Mi")));
    const [before, pid] = [read(container, "cgroup.procs"), agent.pidOf("agent")];
    await systemctl("restart", "underway-agent");
    assert.deepEqual(await until(() => server.exec("sized", `cat ${ROOT}/memory.max`)), [`${64 * MIB}`]);
    assert.notEqual(agent.pidOf("agent"), pid);
    assert.equal(read(container, "cgroup.procs"), before);
  });

  await step("the journal has their output", async () => {
    await until(async () => assert.match(await run(["journalctl", "-t", "underway-agent"]), /adopted containers/));
  });

  await step("delete ends the units, and leaves no cgroup", async () => {
    for (const cluster of [agent, server]) await cluster.underway("delete");
    const states = await systemctl("show", "--value", "-p", "ActiveState", "underway-agent", "underway-server");
    assert.deepEqual(states.match(/\w+/g), ["inactive", "inactive"]);
    assert.deepEqual(clustersIn(ROOT), []);
  });
});
