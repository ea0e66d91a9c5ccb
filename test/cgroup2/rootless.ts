// An ordinary user's cluster, in each kind of cgroup that can be delegated. All that this sets up is in the guest's own layer.
import assert from "node:assert/strict";
import { appendFileSync, chmodSync, copyFileSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { run } from "../support/commands.ts";
import { cgroupOf, clusterAt, IMAGE_ARCHIVE, PODS, read, ROOT, until } from "./cluster.ts";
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

const ID = 42_042;
const HOME = join(tmpdir(), "home");
const IMAGE = join(HOME, "busybox.tar");
const AS_USER = ["setpriv", `--reuid=${ID}`, `--regid=${ID}`, "--clear-groups", "env", `HOME=${HOME}`];
const LOGGED_IN = [...AS_USER, `XDG_RUNTIME_DIR=/run/user/${ID}`];
const MANAGER = `user@${ID}.service`;
const LINGER = "/var/lib/systemd/linger/ordinary";

/** The user's systemd has the machine's move a process out of a session, and asks for that over the system bus. */
const UNITS = {
  "dbus.socket": "[Socket]\nListenStream=/run/dbus/system_bus_socket",
  "dbus.service": `[Unit]\nRequires=dbus.socket\n[Service]\nType=notify
    ExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation`,
  [MANAGER]: `[Unit]\nRequires=dbus.service\nAfter=dbus.service\n[Service]\nType=notify\nUser=${ID}\nSlice=user.slice
    Delegate=cpu memory pids\nRuntimeDirectory=user/${ID}\nEnvironment=XDG_RUNTIME_DIR=/run/user/${ID}
    ExecStart=/lib/systemd/systemd --user --unit=basic.target`,
};

const giveToUser = (path) => run(["chown", "-R", `${ID}:${ID}`, path]);
const startedIn = (cgroup) => ["sh", "-ec", `echo $$ >${cgroup}/cgroup.procs; exec "$@"`, "sh", ...AS_USER];
const cgroupsUnder = async (dir) => (await run(["find", dir, "-mindepth", "1", "-type", "d"])).match(/.+/g) ?? [];
const startSized = ({ startPod }) =>
  startPod("sized", "exec sleep 9999", sized("500m", "64Mi"), { restartPolicy: "Always" });

async function makeUser() {
  appendFileSync("/etc/passwd", `ordinary:x:${ID}:${ID}::${HOME}:/bin/sh\n`);
  for (const file of ["/etc/subuid", "/etc/subgid"]) writeFileSync(file, "ordinary:500000:65536\n");
  for (const path of [process.cwd(), process.execPath])
    for (let dir = path; dir !== "/"; dir = dirname(dir)) if (!(statSync(dir).mode & 1)) chmodSync(dir, 0o755);
  mkdirSync(HOME);
  copyFileSync(IMAGE_ARCHIVE, IMAGE);
  await giveToUser(HOME);
}

/** Resolves to what `up` says besides its result. */
async function start({ tryUnderway, underway }) {
  const { code, stderr } = await tryUnderway("up");
  assert.equal(code, 0, stderr);
  await underway("image", "load", IMAGE);
  return stderr;
}

async function inScope(step, context) {
  const cluster = clusterAt("home/scope $HOME", LOGGED_IN);
  const { exec, get, send, startPod, underway } = cluster;
  context.after(() => cluster.dispose().finally(() => systemctl("stop", MANAGER)));
  const scopes = async () =>
    (await cgroupsUnder(join(ROOT, "user.slice"))).filter((dir) => /\/run-|underway/.test(dir));
  let container;

  await step("check says how to get one, and then that no limit is unavailable", async () => {
    assert.match(await underway("check"), /CPU and memory limits.*systemd gave no scope \(.+\); log in as this user/);
    for (const [name, text] of Object.entries(UNITS)) writeFileSync(`/units/${name}`, `${text}\n`);
    await systemctl("daemon-reload");
    await systemctl("start", MANAGER);
    assert.match(await underway("check"), /CPU and memory limits.*at logout; run "loginctl enable-linger"/);
    mkdirSync(dirname(LINGER), { recursive: true });
    writeFileSync(LINGER, "");
    assert.doesNotMatch(await underway("check"), /limit/);
  });

  await step("the library's cluster gets a scope too, which goes with it", async () => {
    const script = `import { readFileSync } from "node:fs";
      import { startCluster } from "underway";
      const { dir, stop } = await startCluster();
      console.log(readFileSync("/proc/" + parseInt(readFileSync(dir + "/run/server.pid")) + "/cgroup", "utf8"));
      await stop();`;
    const said = await run([...LOGGED_IN, `TMPDIR=${HOME}`, process.execPath, "--input-type=module", "-e", script]);
    assert.match(said, /\.scope\/underway-\w+\/server\/processes$/m);
    await until(async () => assert.deepEqual(await scopes(), []));
  });

  await step("it starts from a cgroup of root's, as a login's is, and limits reach the kernel", async () => {
    assert.doesNotMatch(await start(cluster), /limit|log out/);
    assert.match(cgroupOf(cluster.pidOf("server")), /\/user@\d+\.service\/.*\.scope\/underway-\w+\/server\/processes$/);
    assert.equal(await cluster.warningsAbout({ cpu: "1", memory: "1Gi" }), "");
    container = await directoryOf(await startSized(cluster));
    const limits = ["50000 100000", "20", `${64 * MIB}`, "0"];
    assert.deepEqual([limitsOf(container), limitsOf(dirname(container))], [limits, limits]);
    assert.equal(read(dirname(container), "pids.max"), "4096");
    assert.deepEqual(await exec("sized", `cd ${ROOT}; cat /proc/1/cgroup ${LIMIT_FILES.join(" ")}`), [
      "0::/",
      ...limits,
    ]);
    assert.match((await exec("sized", `{ echo max >${ROOT}/memory.max; } 2>&1; true`))[0], /Read-only/);
  });

  await step("the metrics count memory that no process maps", async () => {
    await exec("sized", "head -c 20m /dev/zero >/dev/shm/held");
    await until(async () => {
      const { containers } = await get("/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/sized");
      const bytes = parseInt(containers[0].usage.memory) * 1024;
      assert.ok(bytes >= 20 * MIB && bytes < 30 * MIB, `${bytes} bytes`);
    });
  });

  await step("a container that outgrows its limit is OOMKilled", () => requireOomKill(cluster));

  await step("a resize changes the limits in place, and a reload of systemd leaves them", async () => {
    const patch = { spec: { containers: [{ name: "main", resources: sized("250m", "96Mi") }] } };
    await send("PATCH", `${PODS}/sized/resize`, patch, "application/strategic-merge-patch+json");
    const limits = ["25000 100000", "10", `${96 * MIB}`, "0"];
    await until(() => assert.deepEqual(limitsOf(container), limits));
    await run([...LOGGED_IN, "systemctl", "--user", "daemon-reload"]);
    assert.deepEqual(limitsOf(container), limits);
  });

  await step("a pod with its own users and shared processes runs, and so does a privileged one", async () => {
    await startPod("apart", "exec sleep 9999", sized("100m", "32Mi"), {
      hostUsers: false,
      shareProcessNamespace: true,
    });
    const seen = await exec(
      "apart",
      `cat ${ROOT}/memory.max; grep ' /usr/lib/mounted ' /proc/1/mounts | cut -d' ' -f4`,
    );
    assert.match(seen.join(" "), new RegExp(`^${32 * MIB} ro,`));
    const main = { name: "main", image: "localhost/busybox:1", command: ["sleep", "9999"] };
    const containers = [{ ...main, resources: sized("100m", "32Mi"), securityContext: { privileged: true } }];
    await startPod("mighty", "", {}, { containers });
    assert.deepEqual(await exec("mighty", `cat ${ROOT}$(cut -d: -f3 /proc/1/cgroup)/memory.max`), [`${32 * MIB}`]);
  });

  await step("a build runs within its limit", () => requireLimitedBuild(cluster));

  await step("a backup freezes the server, and thaws it", () => requireFreeze(cluster));

  await step("up, from another scope, starts a lost server in the cluster's", async () => {
    const place = cgroupOf(cluster.pidOf("server"));
    writeFileSync(join(ROOT, place, "cgroup.kill"), "1");
    await until(() => assert.equal(read(ROOT, place, "cgroup.procs"), ""));
    await underway("up");
    assert.equal(cgroupOf(cluster.pidOf("server")), place);
  });

  await step("down leaves no cgroup, and up brings the limits back", async () => {
    await underway("down");
    await until(async () => assert.deepEqual(await scopes(), []));
    await underway("up");
    assert.deepEqual(await until(() => exec("sized", `cat ${ROOT}/memory.max`)), [`${96 * MIB}`]);
  });

  await step("from a desktop's terminal it gets a scope without lingering, and says when that ends", async () => {
    await underway("down");
    rmSync(LINGER);
    const terminal = clusterAt("home/scope $HOME", [...LOGGED_IN, "systemd-run", "--user", "--scope", "--quiet"]);
    assert.match((await terminal.tryUnderway("up")).stderr, /ends when you log out/);
    assert.match(cgroupOf(cluster.pidOf("server")), /\/user@\d+\.service\/.*\.scope\/underway-\w+\/server\/processes$/);
  });

  await step("after a logout it starts again, in a scope that the user made, and delete leaves no cgroup", async () => {
    await systemctl("restart", MANAGER);
    const scope = ["systemd-run", "--user", "--scope", "--unit=run-mine", "--property=Delegate=yes"];
    await clusterAt("home/scope $HOME", [...LOGGED_IN, ...scope]).underway("up");
    assert.match(cgroupOf(cluster.pidOf("server")), /\/run-mine\.scope\/underway-\w+\/server\/processes$/);
    await underway("delete");
    await until(async () => assert.deepEqual(await scopes(), []));
  });
}

async function inOwnCgroup(step, context) {
  const own = join(ROOT, "plain/own");
  mkdirSync(own, { recursive: true });
  for (const dir of [ROOT, dirname(own)]) writeFileSync(join(dir, "cgroup.subtree_control"), "+memory +pids");
  await giveToUser(own);
  const [within, outside] = [clusterAt("home/own", startedIn(own)), clusterAt("home/own", AS_USER)];
  context.after(outside.dispose);

  await step("memory is limited, and only CPU limits get a warning", async () => {
    assert.match(await within.underway("check"), /root: CPU limits, .*the cpu controller is not delegated/);
    assert.doesNotMatch(await start({ ...outside, tryUnderway: within.tryUnderway }), /limit|log out/);
    assert.equal(await outside.warningsAbout({ memory: "1Gi" }), "");
    assert.match(await outside.warningsAbout({ cpu: "1" }), /: CPU limits are not enforced/);
    const container = await directoryOf(await startSized(outside));
    assert.ok(container.startsWith(`${own}/underway-`), container);
    assert.equal(read(container, "memory.max"), `${64 * MIB}`);
  });

  await step("a repair from where it cannot be entered says what to do", async () => {
    const place = join(ROOT, cgroupOf(outside.pidOf("server")));
    writeFileSync(join(place, "cgroup.kill"), "1");
    await until(() => assert.equal(read(place, "cgroup.procs"), ""));
    assert.match((await outside.tryUnderway("up")).stderr, /No process can enter the cluster's cgroup.*underway down/);
  });

  await step("delete leaves that cgroup as it was", async () => {
    await outside.underway("delete");
    assert.deepEqual([await cgroupsUnder(own), read(own, "cgroup.subtree_control")], [[], ""]);
  });
}

async function besideSession(step, context) {
  const [delegated, session] = [join(ROOT, "user"), join(ROOT, "user/session")];
  mkdirSync(session, { recursive: true });
  for (const dir of [ROOT, delegated]) writeFileSync(join(dir, "cgroup.subtree_control"), "+cpu +memory +pids");
  await giveToUser(delegated);
  // The shell stays, so the command is not alone there.
  const cluster = clusterAt("home/beside", [...startedIn(session), "sh", "-c", '"$@"; exit $?', "sh"]);
  context.after(cluster.dispose);

  await step("if no cgroup can be made there, it says so and runs with none", async () => {
    writeFileSync(join(delegated, "cgroup.max.descendants"), "1");
    assert.match(await start(cluster), /limits will not be enforced: the cgroup \S+\/user cannot be used: EAGAIN/);
    writeFileSync(join(delegated, "cgroup.max.descendants"), "max");
    assert.match(await cluster.warningsAbout({ memory: "1Gi" }), /: CPU and memory limits are not enforced/);
    await startSized(cluster);
    assert.deepEqual(await cluster.exec("sized", "cat /proc/1/cgroup"), ["0::/user/session"]);
    assert.deepEqual(await cgroupsUnder(delegated), [session]);
  });

  await step("its next start has them, and delete leaves no cgroup and no process", async () => {
    await cluster.underway("down");
    await cluster.underway("up");
    assert.match(cgroupOf(cluster.pidOf("server")), /^\/user\/underway-\w+\/server\/processes$/);
    assert.deepEqual(await until(() => cluster.exec("sized", `cat ${ROOT}/memory.max`)), [`${64 * MIB}`]);
    await cluster.underway("delete");
    assert.deepEqual(await cgroupsUnder(delegated), [session]);
    await until(() => assert.equal(read(session, "cgroup.procs"), ""));
  });
}

export function storiesWithoutRoot() {
  let user;
  for (const [title, steps] of [
    ["in a scope", inScope],
    ["in its own cgroup", inOwnCgroup],
    ["beside its session", besideSession],
  ]) {
    story(`Without root, ${title}`, async (step, context) => {
      await (user ??= makeUser());
      await steps(step, context);
    });
  }
}
