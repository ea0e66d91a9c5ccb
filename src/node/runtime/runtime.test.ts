import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { openCgroup } from "../../linux/cgroups.ts";
import { mount, MountFlag, mountsUnder, mountTmpfs, unmountAllUnder } from "../../linux/mount.ts";
import { systemClock } from "../../model/clock.ts";
import { silentLog } from "../../model/log.ts";
import { hideHybridControllers, RUNTIME_VARIABLE } from "./choice.ts";
import { readInRoot } from "./rootfs.ts";
import { openRuntime } from "./runc.ts";
import { ConfigError, untilEnded } from "./runtime.ts";
import { runtimeSuite } from "./runtime.suite.ts";
import { programPath } from "./tools.ts";

const top = mkdtempSync(join(tmpdir(), "underway-runtime-"));
const dir = join(top, "node");
const layer = join(top, "layer");
const cgroupName = `underway-test-${randomUUID()}`;
const cgroup = openCgroup(`${cgroupName}/node`, dir).create();
const home = openCgroup(cgroupName, join(top, "record"));
const never = new AbortController().signal;
const IDLE = "trap 'exit 0' TERM; echo up; sleep 3600 & wait";
let agent;
let runtime;

/** Opens the runtime as a new agent would, and cuts off the last one. */
async function reopen() {
  agent?.abort();
  agent = new AbortController();
  runtime = await openRuntime({
    dir,
    cgroup: `${cgroupName}/node`,
    clock: systemClock,
    log: silentLog,
    signal: agent.signal,
  });
}

beforeAll(async () => {
  for (const name of ["bin", "etc"]) mkdirSync(join(layer, name), { recursive: true });
  copyFileSync(programPath("busybox"), join(layer, "bin/busybox"));
  execFileSync(join(layer, "bin/busybox"), ["--install", join(layer, "bin")]);
  writeFileSync(join(layer, "etc/passwd"), "root:x:0:0::/:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n");
  writeFileSync(join(layer, "etc/group"), "root:x:0:\nstaff:x:50:other,app\n");
  await hideHybridControllers();
});

/** As an agent that is to use this runtime. */
async function reopenWith(name) {
  vi.stubEnv(RUNTIME_VARIABLE, name === "runc" ? name : "");
  await reopen();
  expect(await runtime.version()).toMatch(new RegExp(`^${name}://\\d`));
}

afterAll(async () => {
  agent.abort();
  await home.child("..").add(process.pid);
  await home.remove();
  await unmountAllUnder(top, { lazy: true });
  rmSync(top, { recursive: true });
});

async function sandbox(spec = {}) {
  const podUid = randomUUID();
  const defaults = { hostname: "pod", hostNetwork: false, hostIpc: false, processes: "container", limits: {} };
  await runtime.createSandbox({ podUid, ...defaults, ...spec }, async () => ({ hosts: "", resolvConf: "" }));
  onTestFinished(() => runtime.removePod(podUid));
  return podUid;
}

function start(podUid, script, { container = {}, config = {}, name = "main", restartCount = 0, ...rest } = {}) {
  return runtime.start(
    {
      origin: { podUid, name, restartCount, crashStreak: 0, image: "box", imageName: "box", imageId: "box" },
      container: { name, terminationMessagePath: "/dev/termination-log", ...container },
      image: { layerDirs: [layer], config },
      process: { args: Array.isArray(script) ? script : ["sh", "-c", script], env: ["PATH=/bin"], cwd: "/" },
      mounts: [],
      limits: {},
      oomScoreAdjustment: -997,
      ...rest,
    },
    never,
  );
}

const outputOf = ({ id }) => readFileSync(runtime.logPath(id), "utf8").replace(/^\S+ \S+ \S+ /gm, "");
const untilUp = (run) => vi.waitFor(() => expect(outputOf(run)).toContain("up"), { timeout: 120_000 });

async function exitOf({ id }) {
  await untilEnded(runtime, id);
  return runtime.runs.get(id).exit;
}

async function outputWhenDone(script, options) {
  const run = await start(await sandbox(), script, options);
  expect(await exitOf(run), outputOf(run)).toMatchObject({ code: 0 });
  return outputOf(run);
}

function consoleOf(options = {}) {
  const streams = { stdout: new PassThrough(), stderr: new PassThrough() };
  const text = { stdout: "", stderr: "" };
  for (const name in streams) streams[name].on("data", (chunk) => (text[name] += chunk));
  return { ...streams, text, tty: false, signal: never, ...options };
}

describe.each(["crun", "runc"])("with %s", (program) => {
  beforeAll(() => reopenWith(program));

  runtimeSuite(program, { runtime: () => runtime, reopen, start });

  test("a run ends with its code, its log and its message, and a removed pod leaves nothing", async () => {
    const podUid = await sandbox();
    const run = await start(podUid, "hostname; echo -n bye > /dev/termination-log; exit 7");
    expect(await exitOf(run)).toMatchObject({ code: 7, reason: "Error", message: "bye" });
    expect(outputOf(run)).toBe("pod\n");
    expect(run.runtime ?? "runc").toBe(program);

    await runtime.removePod(podUid);
    expect(await mountsUnder(dir)).toEqual([]);
    expect([...readdirSync(join(dir, "containers")), ...runtime.podUids()]).toEqual([]);
    expect(cgroup.child("pods").processes()).toEqual([]);
  });

  test("a command that does not exist is a run that failed to start", async () => {
    const run = await start(await sandbox(), ["no-such-program"]);
    expect(run.exit).toMatchObject({
      code: 128,
      reason: "StartError",
      message: expect.stringContaining("not found in $PATH"),
    });
  });

  test("the image's user is looked up in the image, and a uid that it lacks gets a name", async () => {
    expect(await outputWhenDone("id -u; id -G; echo $HOME", { config: { User: "app" } })).toBe(
      "1000\n1001 50\n/home/app\n",
    );
    expect(await outputWhenDone("whoami; id -G", { podSecurity: { runAsUser: 1000660000, fsGroup: 7 } })).toBe(
      "1000660000\n0 7\n",
    );
    await expect(start(await sandbox(), "true", { podSecurity: { runAsNonRoot: true } })).rejects.toThrow(ConfigError);
  });

  test("an image's links lead its accounts, its working directory and its message nowhere outside it", async () => {
    const [outside, links] = [join(top, program, "outside"), join(top, program, "links")];
    for (const path of [outside, join(links, "etc"), join(links, outside)]) mkdirSync(path, { recursive: true });
    writeFileSync(join(outside, "passwd"), "stranger:x:7:7::/:/bin/sh\n");
    symlinkSync(join(outside, "passwd"), join(links, "etc/passwd"));
    symlinkSync(outside, join(links, "out"));
    expect(readInRoot(links, "out/passwd"), "through a linked directory").toBe("");
    const imageWith = (config) => ({ layerDirs: [layer, links], config });
    const podUid = await sandbox();
    const stranger = start(podUid, "true", { name: "stranger", image: imageWith({ User: "stranger" }) });
    await expect(stranger).rejects.toThrow("unable to find user stranger");

    const run = await start(podUid, "", {
      image: imageWith({}),
      container: { terminationMessagePath: "/out/message" },
      process: { args: ["sh", "-c", "echo -n bye > ../message"], env: ["PATH=/bin"], cwd: "/out/work" },
    });
    expect(await exitOf(run)).toMatchObject({ code: 0, message: "bye" });
    expect(readdirSync(outside)).toEqual(["passwd"]);
  });

  test("capabilities and the default seccomp profile confine a container, and privilege lifts both", async () => {
    const script = "grep -E '^(CapEff|Seccomp):' /proc/self/status; unshare -U true 2>/dev/null; echo $?";
    const podSecurity = { seccompProfile: { type: "RuntimeDefault" } };
    const capabilities = { drop: ["ALL"], add: ["CHOWN"] };
    expect(await outputWhenDone(script, { podSecurity, container: { securityContext: { capabilities } } })).toBe(
      "CapEff:\t0000000000000001\nSeccomp:\t2\n1\n",
    );
    const bounding = /CapBnd:\t(\w+)/.exec(readFileSync("/proc/self/status", "utf8"))[1];
    expect(await outputWhenDone(script, { podSecurity, container: { securityContext: { privileged: true } } })).toBe(
      `CapEff:\t${bounding}\nSeccomp:\t0\n0\n`,
    );
  });

  test("a volume is read-only as deeply as asked, and mounts cross its border as asked", async () => {
    const source = mkdtempSync(join(top, "volume-"));
    await mountTmpfs(source);
    await mount("none", source, { flags: MountFlag.shared });
    for (const name of ["inner", "late", "own"]) mkdirSync(join(source, name));
    await mountTmpfs(join(source, "inner"));
    const mounts = [
      { destination: "/shallow", readOnly: true, propagation: "None" },
      { destination: "/deep", readOnly: true, recursiveReadOnly: true, propagation: "None" },
      { destination: "/in", propagation: "HostToContainer" },
      { destination: "/both", propagation: "Bidirectional" },
    ].map((each) => ({ source, ...each }));
    const container = { securityContext: { privileged: true } };
    const run = await start(await sandbox(), IDLE, { mounts, container });
    expect(run.runtime ?? "runc").toBe(program);
    await mountTmpfs(join(source, "late"));
    writeFileSync(join(source, "late/file"), "");

    const client = consoleOf();
    const writes = "for dir in /shallow /shallow/inner /deep/inner; do touch $dir/new && echo $dir; done";
    const script = `${writes}; ls /*/late/file; mount -t tmpfs none /both/own; touch /both/own/file`;
    expect(await runtime.exec(run.id, ["sh", "-c", script], client)).toBe(0);
    expect(client.text.stdout).toBe("/shallow/inner\n/both/late/file\n/in/late/file\n");
    expect((await mountsUnder(source)).map(({ target }) => target)).toContain(join(source, "own"));
  });

  test("a container can have a terminal", async () => {
    const run = await start(await sandbox(), "test -t 0 && test -t 1", { container: { stdin: true, tty: true } });
    expect([run.runtime ?? "runc", (await exitOf(run)).code]).toEqual([program, 0]);
  });

  test("a new agent adopts what runs, and learns of what ended while there was none", async () => {
    const podUid = await sandbox();
    const [stays, ends] = [await start(podUid, IDLE), await start(podUid, IDLE, { name: "other" })];
    await Promise.all([untilUp(stays), untilUp(ends)]);
    agent.abort();
    runtime.signal(ends.id, "SIGTERM");
    await vi.waitFor(() => expect(existsSync(join(dir, "containers", ends.id, "exit"))).toBe(true), {
      timeout: 120_000,
    });

    await reopen();
    expect(await exitOf(ends)).toMatchObject({ code: 0, reason: "Completed" });
    expect(runtime.runs.get(stays.id)).toEqual(stays);
    expect(runtime.sandboxes.get(podUid).id).toBe(stays.sandboxId);
    runtime.signal(stays.id, "15");
    expect(await exitOf(stays)).toMatchObject({ code: 0 });
  });

  test("after a reboot the sandbox is gone, and its runs have ended with their counts kept", async () => {
    const podUid = await sandbox();
    const run = await start(podUid, IDLE, { restartCount: 4 });
    agent.abort();
    process.kill(run.conmonPid, "SIGKILL");
    await cgroup.child("pods").remove();
    await unmountAllUnder(dir, { lazy: true });

    await reopen();
    expect(runtime.sandboxes.get(podUid)).toBeUndefined();
    expect(await exitOf(run)).toMatchObject({ code: 255, reason: "Unknown" });
    expect(runtime.runs.get(run.id).restartCount).toBe(4);
  });

  test("a container does not outlive its conmon", async () => {
    const run = await start(await sandbox(), IDLE);
    process.kill(run.conmonPid, "SIGKILL");
    expect(await exitOf(run)).toMatchObject({ reason: "Unknown" });
    expect(cgroup.child(`pods/${run.podUid}`).processes()).toEqual([]);
  });

  test("exec passes input, both outputs and the exit code, and its command ends with its client", async () => {
    const run = await start(await sandbox(), IDLE);
    const client = consoleOf({ stdin: new PassThrough().end("in\n") });
    expect(await runtime.exec(run.id, ["sh", "-c", "cat > /dev/stdout; echo err >&2; exit 3"], client)).toBe(3);
    expect(client.text).toEqual({ stdout: "in\n", stderr: "err\n" });
    await expect(runtime.exec(run.id, ["absent"], consoleOf())).rejects.toThrow(/^OCI runtime exec failed: .*"absent"/);
    await expect(runtime.exec(run.id, ["--user=7", "true"], consoleOf())).rejects.toThrow('"--user=7"');

    const leaving = new AbortController();
    const left = consoleOf({ signal: leaving.signal });
    left.stdout.on("data", () => leaving.abort());
    await expect(runtime.exec(run.id, ["sh", "-c", "echo up; sleep 777; true"], left)).rejects.toThrow(/abort/i);
    await vi.waitFor(
      async () => expect(await runtime.exec(run.id, ["sh", "-c", "ps | grep -q 'sleep 77[7]'"], consoleOf())).toBe(1),
      { timeout: 120_000 },
    );
  });

  test("a container and its execs have the same user, rights, cgroups and devices, and the machine keeps its own", async () => {
    const rights =
      "id; echo $HOME; grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status; cat /proc/self/oom_score_adj";
    const describeSelf = `echo "$(${rights}; grep -v ^0:: /proc/self/cgroup; echo up)"`;
    const run = await start(await sandbox(), `${describeSelf}; sleep 3600`, {
      config: { User: "app" },
      container: { securityContext: { allowPrivilegeEscalation: false, seccompProfile: { type: "RuntimeDefault" } } },
      oomScoreAdjustment: 900,
    });
    await vi.waitFor(() => expect(outputOf(run)).toMatch(/^up\n/m), { timeout: 120_000 });
    expect(run.runtime ?? "runc").toBe(program);
    const [piped, terminal] = [consoleOf(), consoleOf({ tty: true })];
    for (const client of [piped, terminal])
      expect(await runtime.exec(run.id, ["sh", "-c", describeSelf], client)).toBe(0);
    expect(piped.text.stdout).toBe(outputOf(run));
    expect(statSync("/dev/null").uid).toBe(0);
    expect(cgroup.child(`pods/${run.podUid}/${run.id}`).processes()).toContain(run.pid);

    const opens = (name, numbers) => `mknod /dev/${name} c ${numbers}; echo "$( (: > /dev/${name}) 2>&1)"`;
    expect(await outputWhenDone(`${opens("void", "1 3")}; ${opens("kernel-log", "1 11")}; true`)).toBe(
      "\nsh: can't create /dev/kernel-log: Operation not permitted\n",
    );
  });

  test("an exec ends with its container", async () => {
    const run = await start(await sandbox(), IDLE);
    const client = consoleOf();
    client.stdout.once("data", () => runtime.signal(run.id, "SIGKILL"));
    expect(await runtime.exec(run.id, ["sh", "-c", "read word; echo up; sleep 3600"], client)).toBe(137);
    expect(await exitOf(run)).toMatchObject({ code: 137 });
  });

  test("exec in a terminal follows the client's size", async () => {
    const run = await start(await sandbox(), IDLE);
    const client = consoleOf({ tty: true, stdin: new PassThrough(), resizes: [{ width: 101, height: 33 }] });
    client.stdin.write("typed\n");
    const script = "read word; until [ \"$(stty size)\" = '33 101' ]; do sleep 0.02; done; echo got $word; exit 5";
    expect(await runtime.exec(run.id, ["sh", "-c", script], client)).toBe(5);
    expect(client.text.stdout).toContain("got typed\r\n");
    await expect(runtime.exec(run.id, ["absent"], consoleOf({ tty: true }))).rejects.toThrow(/absent/);
  });

  test("the end of an attached client's input ends a container's only with stdinOnce", async () => {
    const podUid = await sandbox();
    const once = await start(podUid, "cat; echo closed >&2", { container: { stdin: true, stdinOnce: true } });
    const client = consoleOf({ stdin: new PassThrough().end("one\n") });
    await runtime.attach(once.id, client);
    expect(client.text).toEqual({ stdout: "one\n", stderr: "closed\n" });

    const open = await start(podUid, "read a; read b; echo $a $b", { name: "open", container: { stdin: true } });
    for (const line of ["x\n", "y\n"]) await runtime.attach(open.id, consoleOf({ stdin: new PassThrough().end(line) }));
    await exitOf(open);
    expect(outputOf(open)).toBe("x y\n");
  });

  test("a log that outgrows its bound is rotated without losing a line", async () => {
    const fill = "yes $(printf %01000d 0) | head -n 10500";
    const run = await start(await sandbox(), `trap 'echo last; exit' TERM; ${fill}; sleep 3600 & wait`);
    const path = runtime.logPath(run.id);
    const lines = (file) => readFileSync(file, "utf8").match(/ stdout F /g)?.length ?? 0;
    await vi.waitFor(() => expect(lines(`${path}.1`) + lines(path)).toBe(10_500), { timeout: 120_000, interval: 500 });
    runtime.signal(run.id, "SIGTERM");
    await exitOf(run);
    expect(outputOf(run)).toMatch(/last\n$/);
    expect(lines(path)).toBeLessThan(1000);
  });

  test("containers that share their processes see each other, under a process 1 that collects orphans", async () => {
    const podUid = await sandbox({ processes: "pod" });
    await untilUp(await start(podUid, IDLE));
    const orphan = "sh -c 'true & echo $! > /orphan'; while [ -e /proc/$(cat /orphan) ]; do sleep 0.01; done";
    const run = await start(podUid, `${orphan}; ps -o pid,args`, { name: "other" });
    await exitOf(run);
    expect(outputOf(run)).toMatch(/^ +1 sleep infinity\n.*echo up/m);
  });
});

test.each([
  ["runc", "crun"],
  ["crun", "runc"],
])("what %s has started stays with it under an agent that uses %s", async (first, second) => {
  await reopenWith(first);
  const run = await start(await sandbox(), IDLE);
  await untilUp(run);
  const { record } = JSON.parse(readFileSync(join(dir, "containers", run.id, "run.json"), "utf8"));
  expect(record.runtime).toBe(first === "crun" ? "crun" : undefined);

  await reopenWith(second);
  const limits = { memoryBytes: 64 << 20 };
  await runtime.resize(run.podUid, limits, [{ runId: run.id, limits }]);
  const script = `cd /sys/fs/cgroup; grep -qsx ${64 << 20} memory.max memory/memory.limit_in_bytes && exit 4`;
  for (const tty of [false, true]) expect(await runtime.exec(run.id, ["sh", "-c", script], consoleOf({ tty }))).toBe(4);
  runtime.signal(run.id, "SIGTERM");
  expect(await exitOf(run)).toMatchObject({ code: 0 });
  await expect(runtime.exec(run.id, ["true"], consoleOf())).rejects.toThrow(/^OCI runtime exec failed: \w/);
});

test("runc makes the containers that crun should not, and those that it cannot", async () => {
  await reopenWith("crun");
  const mounts = [{ source: "/dev/null", destination: "/dev/null", propagation: "None" }];
  const run = await start(await sandbox(), "true", { mounts, config: { User: "app" } });
  expect([run.runtime, (await exitOf(run)).code]).toEqual([undefined, 0]);

  const refused = await start(run.podUid, ["absent"], { name: "other" });
  expect([refused.runtime, refused.exit.reason]).toEqual([undefined, "StartError"]);
  expect(readdirSync(join(dir, "containers")).toSorted()).toEqual([run.id, refused.id].toSorted());
});
