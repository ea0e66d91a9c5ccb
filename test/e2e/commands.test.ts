import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { inspect } from "../../src/cluster/processes.ts";
import { findProgram } from "../../src/cluster/programs.ts";
import { listenIn } from "../../src/linux/sockets.ts";
import { CHECKOUT, run, UNDERWAY } from "../support/cluster.ts";
import { cgroupNameOf, cgroupsCalled, eventually, processesWith, testCluster, testNetwork } from "../support/host.ts";

/** Runs commands after a script has changed their view of the file system. */
const afterMounting = (script) => ["unshare", "--mount", "sh", "-ec", `${script}; exec "$@"`, "sh"];
/** As an ordinary user, who can still reach the checkout wherever it is. */
const AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups".split(" ");
const WITH_CHECKOUT = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"];

function edit(file, change) {
  const record = JSON.parse(readFileSync(file, "utf8"));
  writeFileSync(file, JSON.stringify({ ...record, ...change(record) }));
}

/** A child that the agent has just forked has the agent's command line for a moment. */
const expectOneServerAndAgent = ({ dir }) => eventually(() => processesWith("cmdline", `${dir}\0`)).toHaveLength(2);

const hiding = (name) => afterMounting(`for p in $(which -a ${name}); do mount --bind /dev/null $p; done`);

test.each([
  ["root or subordinate ids", [...AS_NOBODY, ...WITH_CHECKOUT], /needs 65536 subordinate ids.*or run this with sudo/],
  ["a capability", ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all"], /lacks CAP_SYS_ADMIN.*--privileged/],
  ["runc", hiding("runc"), /runc is not installed; .*apt-get install runc/],
  ["conmon", hiding("conmon"), /conmon is not installed; .*apt-get install conmon/],
  ["nft", hiding("nft"), /nft is not installed; .*apt-get install nftables/],
  [
    "overlayfs",
    afterMounting(
      "mount --bind /dev/null /proc/filesystems; [ ! -d /lib/modules ] || mount -t tmpfs none /lib/modules",
    ),
    /no overlayfs; .*modprobe overlay/,
  ],
  ["a known runtime", ["env", "UNDERWAY_RUNTIME=kata"], /UNDERWAY_RUNTIME is "kata"; set it to runc/],
  ["cgroups", afterMounting("mount -t tmpfs none /sys/fs/cgroup"), /lacks controllers \(cpu, memory, pids\); mount/],
])("without %s, up and check name the remedy and nothing is made", async (_, within, remedy) => {
  const cluster = testCluster({ within });
  const { code, stderr } = await cluster.tryUnderway("up");
  expect({ code, lines: stderr.trimEnd().split("\n") }).toEqual({ code: 1, lines: [expect.stringMatching(remedy)] });
  expect(await cluster.tryUnderway("check")).toMatchObject({ code: 1, stdout: expect.stringMatching(remedy) });
  expect(readdirSync(cluster.scratch)).toEqual([]);
});

test("a taken port is an error if it was asked for; otherwise the kubeconfig follows the cluster to a free one", async () => {
  const host = testNetwork();
  const cluster = testCluster(host);
  const occupy = async (port) => {
    const server = createServer();
    onTestFinished(() => void server.close());
    await listenIn(host.path, server, "127.0.0.1", port);
  };
  await occupy(7000);
  expect(await cluster.tryUnderway("up", "--port=7000")).toMatchObject({
    code: 1,
    stderr: "underway: Port 7000 on 127.0.0.1 is taken; free it, or leave out --port to get a free one.\n",
  });
  expect(readdirSync(cluster.scratch)).toEqual([]);

  const first = await cluster.underway("up", "--profile=upstream");
  await cluster.kubectl("config", "set-context", "--current", "--namespace=kube-system");
  expect((await cluster.tryUnderway("up", "--profile=default")).stderr).toContain('run "underway down" first');
  await cluster.underway("down");
  await occupy(6443);
  const second = await cluster.underway("up");
  expect(second).not.toContain(":6443");
  const { passwords } = await cluster.status();
  expect(first).toContain(`-u kubeadmin -p ${passwords.kubeadmin} `);
  const [, ...login] = /oc login -u developer.*/.exec(second)[0].split(" ");
  const env = { KUBECONFIG: join(cluster.scratch, "developer") };
  expect(await cluster.oc(...login, { env })).toContain("Login successful");
  expect(await cluster.status()).toMatchObject({ state: "ready", profile: "upstream" });
  expect((await cluster.get("serviceaccount", "default")).metadata.namespace).toBe("kube-system");
});

test("a start that fails removes a new cluster, and keeps the data of an old one", async () => {
  const cluster = testCluster();
  writeFileSync(join(cluster.scratch, "unshare"), "#!/bin/sh\necho out of namespaces >&2; exit 1\n", { mode: 0o755 });
  const broken = { env: { PATH: `${cluster.scratch}:${process.env.PATH}` } };
  mkdirSync(cluster.dir);
  const cgroup = cgroupNameOf(cluster);
  const expectFailure = async () => {
    const failure = { code: 1, stderr: expect.stringMatching(/node-1 failed to start[^]*out of namespaces/) };
    expect(await cluster.tryUnderway("up", broken)).toMatchObject(failure);
    expect([await cgroupsCalled(cgroup), processesWith("cmdline", cluster.dir)]).toEqual([[], []]);
  };
  await expectFailure();
  expect(readdirSync(cluster.dir)).toEqual([]);

  await cluster.underway("up");
  await cluster.kubectl("create", "configmap", "kept");
  await cluster.underway("down");
  await expectFailure();
  await cluster.underway("up");
  expect(await cluster.kubectl("get", "configmap", "kept", "-o=name")).toBe("configmap/kept\n");
});

test("a directory that is not a cluster's is neither taken nor deleted", async () => {
  const cluster = testCluster();
  mkdirSync(cluster.dir);
  writeFileSync(join(cluster.dir, "thesis.txt"), "years of work");
  expect((await cluster.tryUnderway("up")).stderr).toContain("holds other files and no cluster");
  for (const command of ["delete", "down", "status", "env", "logs", "image list"]) {
    const refusal = { code: 1, stderr: expect.stringContaining("There is no cluster in") };
    expect(await cluster.tryUnderway(...command.split(" "))).toMatchObject(refusal);
  }
  writeFileSync(join(cluster.dir, "underway.json"), '{"theme": "dark"}');
  expect((await cluster.tryUnderway("delete")).code).toBe(1);
  expect(readdirSync(cluster.dir)).toEqual(["thesis.txt", "underway.json"]);
  rmSync(cluster.dir, { recursive: true });
  expect((await cluster.tryUnderway("up", "--port=http")).code).toBe(2);
  expect((await cluster.tryUnderway("up", "--uid-range=1000-1500/1000")).stderr).toContain("no room for one block");
});

test("check says what an old kernel cannot do", async () => {
  const cluster = testCluster({ within: ["setarch", "--uname-2.6"] });
  expect(await cluster.underway("check")).toContain("Unavailable before Linux 6.3: builds");
});

test.each([
  [[], /Containers run under crun \d/],
  [["env", "UNDERWAY_RUNTIME=runc"], /under runc, because UNDERWAY_RUNTIME says so/],
  [hiding("crun"), /under runc, because crun.* is not installed/],
])("check says which runtime makes containers (%#)", async (within, said) => {
  expect(await testCluster({ within }).underway("check")).toMatch(said);
});

test("two starts at once make one cluster, on which a copy of its directory has no hold", async () => {
  const cluster = testCluster();
  await Promise.all([cluster.underway("up"), cluster.underway("up")]);
  await expectOneServerAndAgent(cluster);
  const copy = join(cluster.scratch, "copy");
  for (const name of ["underway.json", "run"]) cpSync(join(cluster.dir, name), join(copy, name), { recursive: true });
  await cluster.underway("delete", "--dir", copy);
  expect(await cluster.status()).toMatchObject({ state: "ready" });
});

test("after a reused process id, and after a reboot, old records name no process, and up starts afresh", async () => {
  const cluster = testCluster();
  await cluster.underway("up");
  const bystander = spawn("sleep", ["600"]);
  onTestFinished(() => void bystander.kill());
  const reusedId = ({ supervisor }) => ({ supervisor: { ...supervisor, pid: bystander.pid } });
  const reboot = () => ({ bootId: "an earlier boot", supervisor: inspect(bystander.pid) });
  for (const staleRecord of [reusedId, reboot]) {
    for (const name of ["server", "node-1"]) edit(join(cluster.dir, "run", `${name}.json`), staleRecord);
    expect(await cluster.status(), staleRecord.name).toMatchObject({ state: "stopped" });
    await cluster.underway("up");
    await expectOneServerAndAgent(cluster);
    expect(inspect(bystander.pid), staleRecord.name).toBeDefined();
  }
});

test("under sudo, the cluster belongs to the invoking user and to nobody else", async () => {
  const cluster = testCluster();
  chmodSync(cluster.scratch, 0o755);
  await cluster.underway("up", { env: { SUDO_UID: "65534", SUDO_GID: "65534" } });
  expect(statSync(cluster.dir)).toMatchObject({ uid: 65534, mode: 0o40700 });
  cpSync(findProgram("kubectl"), join(cluster.scratch, "kubectl"), { dereference: true });
  for (const name of ["bin", "dist", "package.json"]) {
    cpSync(join(CHECKOUT, name), join(cluster.scratch, name), { recursive: true });
  }
  const script = `eval "$(bin/underway env)"; bin/underway status; bin/underway logs
    ./kubectl config set-context --current --namespace=default; ./kubectl get nodes`;
  cpSync(process.execPath, join(cluster.scratch, "node"));
  const env = { UNDERWAY_DIR: cluster.dir, PATH: `${cluster.scratch}:/usr/bin:/bin`, HOME: cluster.dir };
  const output = await run([...AS_NOBODY, "sh", "-ec", script], { cwd: cluster.scratch, env });
  expect(output).toMatch(/Cluster +ready[^]*server info started[^]*node-1 +Ready/);
});

test("in the foreground, up prints the logs and stops the cluster when it is interrupted", async () => {
  const cluster = testCluster();
  const child = spawn(process.execPath, [UNDERWAY, "up", "--foreground", "--dir", cluster.dir]);
  onTestFinished(() => void child.kill());
  let output = "";
  child.stdout.on("data", (text) => (output += text));
  await eventually(() => output).toMatch(/Underway is ready[^]*node-1 info started/);
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([0, null]);
  expect(await cluster.status()).toMatchObject({ state: "stopped" });
  expect(existsSync(cluster.kubeconfig)).toBe(true);
});
