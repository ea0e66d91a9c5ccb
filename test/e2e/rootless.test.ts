// One cluster of an ordinary user's. `npm run acceptance` takes another through the whole tour.
import { spawn } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { inspect, isAlive, isStopped } from "../../src/cluster/processes.ts";
import { groupOf } from "../../src/cluster/rootless/groups.ts";
import { withNetlink } from "../../src/linux/netlink.ts";
import { listenIn } from "../../src/linux/sockets.ts";
import { finishedBuild } from "../support/builds.ts";
import { attempt, CHECKOUT, newCluster, run, UNDERWAY } from "../support/cluster.ts";
import { eventually, processesWith, testNetwork, webDeployment } from "../support/host.ts";
import { BUSYBOX, busyboxImage, writeBusyboxArchive } from "../support/images.ts";
import { ordinaryUser, USER } from "../support/ordinary-user.ts";
import { fetchRoute } from "../support/routes.ts";
import { stallingTar, startMirror } from "../support/stand-ins.ts";

vi.setConfig({ testTimeout: 600_000, hookTimeout: 600_000 });

const user = ordinaryUser({ hasTun: true });
const cluster = user.own(newCluster({ within: user.within, under: user.home }));
const LAYERED = "localhost/layered:1";
const PATIENTLY = "--timeout=150s";

const inShop = (...args) => cluster.oc("--namespace=shop", ...args);
const inWeb = (script) => inShop("exec", "deployment/web", "--", "sh", "-ec", script);
const input = (...objects) => ({ input: objects.map((object) => JSON.stringify(object)).join("\n") });

function claim(name, storageClassName) {
  const spec = { storageClassName, accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "16Mi" } } };
  return { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name }, spec };
}

function pod(name, spec, container = {}) {
  const containers = [{ name, image: BUSYBOX, command: ["sleep", "3600"], ...container }];
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { containers, ...spec } };
}

async function serve(namespace, address, port = 0) {
  const server = createServer((request, response) => response.end(`hello ${request.socket.remoteAddress}`));
  onTestFinished(() => void server.close());
  return listenIn(namespace, server, address, port);
}

beforeAll(async () => {
  await cluster.underway("up");
  const layered = busyboxImage(LAYERED, { files: [{ name: "a/hidden" }, { name: "b/removed" }, { name: "b/kept" }] });
  const top = [
    ...["a/.wh..wh..opq", "a/new", "b/.wh.removed"].map((name) => ({ name, uid: 1001 })),
    { name: "b/null", type: "character-device", devmajor: 1, devminor: 3 },
  ];
  const images = [busyboxImage(), { ...layered, layers: [...layered.layers, top] }];
  await cluster.underway("image", "load", await writeBusyboxArchive(cluster.scratch, images));
  await cluster.oc("new-project", "shop", "--skip-config-write");
  const web = webDeployment("web", 1, "from a pod", {
    image: LAYERED,
    volumeMounts: [
      { name: "data", mountPath: "/data" },
      { name: "data", mountPath: "/read-only", readOnly: true },
    ],
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 60 },
  });
  web.spec.template.spec.volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  await inShop("create", "-f", "-", input(claim("data", "local"), web));
  await inShop("expose", "deployment/web", "--port=8080");
  await inShop("rollout", "status", "deployment/web", PATIENTLY);
});
afterEach(({ task }) => void (task.result?.state === "fail" && console.error(cluster.complaints())));
afterAll(async () => {
  await cluster.dispose();
  user.dispose();
});

test("check says what is unavailable, and how to get what is missing", async () => {
  const as = (options, command) => {
    const other = ordinaryUser(options);
    return attempt([...other.within, process.execPath, UNDERWAY, command], { cwd: "/" }).finally(other.dispose);
  };
  expect(await as({}, "check")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/limits[^]*block and glusterfs[^]*several nodes[^]*under 1024[^]*\/dev\/net\/tun/),
  });
  const etc = { subuid: `other:100000:65536\n${USER.name}:200000:1000\n`, subgid: "" };
  expect(await as({ etc }, "up")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`usermod --add-subuids 201000-266535 --add-subgids 201000-266535 ${USER.name}`),
  });
});

test("the library takes an ordinary user's cluster for a rootless one, and leaves nothing if that is refused", async () => {
  const script = `import { startCluster } from ${JSON.stringify(join(CHECKOUT, "dist/index.js"))};
    await startCluster({ nodes: 2 }).catch(({ message }) => console.log(message));`;
  const temporary = join(user.home, "temporary");
  await run([...user.within, "mkdir", temporary], { cwd: "/" });
  const command = [...user.within, process.execPath, "--input-type=module", "-e", script];
  expect(await run(command, { cwd: "/", env: { TMPDIR: temporary } })).toContain(
    "Without root, a cluster has one node",
  );
  expect(readdirSync(temporary)).toEqual([]);
});

test("a project's pod has one of the user's subordinate ids, its image's layers and its volumes", async () => {
  const { annotations } = (await cluster.get("namespace", "shop")).metadata;
  const uid = parseInt(annotations["openshift.io/sa.scc.uid-range"]);
  expect(await inWeb("id -u; find /a /b ! -type d; stat -c %u /a/new")).toBe(`${uid}\n/a/new\n/b/kept\n1001\n`);
  expect(await inWeb("echo own >/data/own; cat /read-only/own; ! touch /read-only/other 2>&1")).toMatch(
    /^own\n.*Read-only file system/,
  );
  const file = (await run(["find", `${cluster.dir}/nodes/node-1/storage`, "-name", "own"])).trim();
  expect(statSync(file).uid).toBe(USER.firstSubordinateId + uid - 1);
  await eventually(() => inShop("get", "podmetrics", "-o", "jsonpath={..usage.memory}")).toMatch(/^[1-9]\d*[KM]i/);
});

test("a pod answers at its Service's name, at a Route and at a published port", async () => {
  await eventually(() => inWeb("wget -qO- http://web.shop.svc:8080/")).toBe("from a pod\n");
  await inShop("create", "route", "edge", "web", "--service=web");
  const page = async () => (await fetchRoute(cluster, "https://web-shop.apps.localhost/")).body;
  await eventually(page).toBe("from a pod\n");

  await inShop(
    "expose",
    "deployment/web",
    "--name=published",
    "--type=LoadBalancer",
    "--port=9090",
    "--target-port=8080",
  );
  await eventually(() => run(["curl", "-sS", "--noproxy", "*", "http://127.0.0.1:9090/"])).toBe("from a pod\n");
});

test("a build starts from a registry on the user's loopback, and a pod runs what it pushed", async () => {
  const mirror = await startMirror(cluster);
  onTestFinished(() => mirror.stop());
  await mirror.push(busyboxImage("library/base:1"));
  await inShop("create", "imagestream", "built");
  const spec = {
    source: { dockerfile: "FROM base:1\nRUN echo made >/made && chown 1001 /made" },
    strategy: { dockerStrategy: {} },
    output: { to: { kind: "ImageStreamTag", name: "built:1" } },
  };
  await inShop(
    "create",
    "-f",
    "-",
    input({ apiVersion: "build.openshift.io/v1", kind: "Build", metadata: { name: "near" }, spec }),
  );
  const { status, log } = await finishedBuild(inShop, "near");
  expect(status.phase, log).toBe("Complete");

  const { spec: shared } = pod(
    "built",
    { shareProcessNamespace: true, restartPolicy: "Never" },
    {
      image: status.outputDockerImageReference,
      command: ["stat", "-c", "%n %u", "/made"],
    },
  );
  shared.initContainers = [{ name: "pulled", image: "base:1", command: ["true"] }];
  await inShop("create", "-f", "-", input(pod("built", shared)));
  await inShop("wait", "pod/built", "--for=jsonpath={.status.phase}=Succeeded", PATIENTLY);
  expect(await inShop("logs", "built", "-c", "built")).toBe("/made 1001\n");
});

test("what needs root gets a warning, an explained wait or a refusal", async () => {
  const limited = webDeployment("limited", 1, "", { resources: { limits: { memory: "64Mi" } } });
  const { stderr } = await attempt(["oc", "create", "--dry-run=server", "-f", "-"], {
    env: cluster.env,
    ...input(limited),
  });
  expect(stderr).toContain("limits are not enforced");

  await cluster.apply(
    claim("disk", "block"),
    pod("disk", { volumes: [{ name: "disk", persistentVolumeClaim: { claimName: "disk" } }] }),
  );
  await eventually(async () => (await cluster.tryUnderway("why", "pod/disk")).stdout).toContain(
    "needs a cluster that runs as root",
  );
  await expect(cluster.apply(pod("far", { securityContext: { fsGroup: 1_000_650_000 } }))).rejects.toThrow(
    "ids end at 65536",
  );

  const refusal = async (...args) => (await cluster.tryUnderway(...args)).stderr;
  expect(await refusal("node", "add")).toContain("Without root, a cluster has one node");
  const asRoot = await attempt([process.execPath, UNDERWAY, "down"], { env: cluster.env });
  expect(asRoot.stderr).toContain("run this as its owner, without sudo");
});

test("once the host has a route, up gives pods a way out, but none to the host's loopback", async () => {
  const outside = testNetwork();
  withNetlink(undefined, (netlink) =>
    netlink.addVeth({ name: "wan", peer: { name: "lan", namespacePath: outside.path } }),
  );
  onTestFinished(() => withNetlink(undefined, (netlink) => void netlink.deleteLink("wan")));
  await outside.sh("ip link set lan up; ip addr add 192.0.2.1/24 dev lan");
  await run(["sh", "-ec", "ip addr add 192.0.2.2/24 dev wan; ip route add default via 192.0.2.1"]);
  await serve(outside.path, "192.0.2.1", 80);
  await cluster.underway("up");
  expect(await cluster.status()).toMatchObject({ rootless: true, egress: true });
  await eventually(() => inWeb("wget -qO- http://192.0.2.1/")).toBe("hello 192.0.2.2");
  const port = await serve(undefined, "127.0.0.1");
  await expect(inWeb(`wget -qO- http://100.65.0.2:${port}/`)).rejects.toThrow("can't connect");
});

const processes = () =>
  groupOf(new ClusterDir(cluster.dir))
    .processes()
    .flatMap((each) => inspect(each) ?? []);

test("a backup stops every process; when it is killed they go on, but for one that was stopped before", async () => {
  await inWeb("tail -f /dev/null <&- >&- 2>&- & until grep -q tail /proc/$!/comm; do :; done; kill -STOP $!");
  const stopped = () => processes().flatMap((each) => (isStopped(each) ? [each.command] : []));
  await eventually(stopped).toEqual(["tail"]);
  const bin = stallingTar(cluster.scratch);
  const [program, ...args] = [...user.within, "env", `PATH=${bin}:${process.env.PATH}`, process.execPath, UNDERWAY];
  const child = spawn(program, [...args, "backup", "killed.backup", "--dir", cluster.dir], {
    cwd: cluster.scratch,
    detached: true,
  });
  onTestFinished(() => void child.kill());
  await eventually(() => processes().every(isStopped)).toBe(true);
  expect(stopped()).toEqual(expect.arrayContaining(["conmon", "httpd"]));
  process.kill(-child.pid, "SIGKILL");
  await eventually(stopped).toEqual(["tail"]);
});

test("containers outlive the agent and a backup; down ends every process, and the backup resumes with its volumes", async () => {
  await inWeb("echo kept >/data/kept; touch /tmp/same-container");
  await cluster.underway("backup", "running.backup");
  const agent = async () => (await cluster.status()).components.find(({ name }) => name === "node-1");
  const { pid } = await agent();
  process.kill(pid, "SIGKILL");
  await eventually(agent).toSatisfy((now) => now.state === "running" && now.pid !== pid);
  await eventually(() => inWeb("ls /tmp/same-container")).toContain("same-container");

  const before = processes();
  expect(before.map(({ command }) => command)).toEqual(expect.arrayContaining(["conmon", "httpd"]));
  await cluster.underway("down");
  await eventually(() => before.filter(isAlive)).toEqual([]);
  await eventually(() => processesWith("cmdline", cluster.dir)).toEqual([]);

  expect(await cluster.underway("backup", "stopped.backup")).toMatch(/^Saved \d+ objects, 1 volume/);
  await cluster.underway("delete");
  expect(existsSync(cluster.dir)).toBe(false);
  await cluster.underway("restore", "running.backup");
  await cluster.underway("up");
  await eventually(() => inWeb("echo more >>/data/kept; head -1 /data/kept")).toBe("kept\n");
  expect(await cluster.underway("logs", "node-1")).toContain("started");
});
