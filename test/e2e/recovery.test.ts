// One cluster with volumes and a registry, taken through what its administrator must be able to recover from.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { adminClient } from "../../src/cluster/admin.ts";
import { readCredentials } from "../../src/cluster/credentials.ts";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { readSettings } from "../../src/cluster/settings.ts";
import { stateOf } from "../../src/cluster/supervisor.ts";
import { findCgroup } from "../../src/linux/cgroups.ts";
import { systemClock } from "../../src/model/clock.ts";
import { ConfigMap, Pod } from "../../src/model/generated/core-v1.ts";
import { silentLog } from "../../src/model/log.ts";
import { openSqliteStore } from "../../src/store/sqlite/store.ts";
import { newCluster, run, UNDERWAY } from "../support/cluster.ts";
import { smallDisk } from "../support/disks.ts";
import { eventually } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";
import { install, renameChunks } from "../support/releases.ts";
import { stallingTar } from "../support/stand-ins.ts";

const installation = mkdtempSync(join(tmpdir(), "underway-installed-"));
const cluster = newCluster({ program: join(installation, "bin/underway") });
const dir = new ClusterDir(cluster.dir);
const file = join(cluster.scratch, "backup");
const KEEPER = { namespace: "default", name: "keeper" };

const inKeeper = (script) => cluster.kubectl("exec", "keeper", "--", "sh", "-ec", script);
const skopeo = (...args) => run(["skopeo", "--insecure-policy", "copy", "--quiet", ...args], { cwd: cluster.scratch });
const cgroup = () => findCgroup(dir.cgroupName(), dir.run);

async function withClient(work) {
  const client = adminClient(dir, readSettings(dir));
  return work(client).finally(() => client.close());
}

const keeperStatus = () => withClient(async (client) => (await client.get(Pod, KEEPER)).status.containerStatuses?.[0]);

/** Until the pod runs in another container than this. */
const untilKeeperRuns = (containerID) =>
  eventually(keeperStatus).toMatchObject({ ready: true, containerID: expect.not.stringMatching(`^${containerID}$`) });

async function registryAccess() {
  const token = (await cluster.kubectl("create", "token", "default")).trim();
  return { creds: `any:${token}`, image: `docker://127.0.0.1:${readSettings(dir).apiPort}/default/app:1` };
}

async function pulled(folder) {
  const { creds, image } = await registryAccess();
  await skopeo("--src-cert-dir=certs", `--src-creds=${creds}`, image, `dir:${folder}`);
  return run(["sh", "-c", "sha256sum *"], { cwd: join(cluster.scratch, folder) });
}

/** Every object and deletion record of a stopped cluster. */
async function stored(stopped) {
  const keys = readCredentials(stopped).storeKeys;
  const store = openSqliteStore(stopped.store, { clock: systemClock, log: silentLog, keys });
  const { objects } = await store.follow(() => {});
  const records = store.allRecords();
  await store.close();
  return {
    objects: new Map([...objects].map(({ collection, key, object }) => [`${collection}/${key}`, object])),
    records,
  };
}

beforeAll(async () => {
  install(installation);
  const settings = join(cluster.scratch, "cluster.yaml");
  writeFileSync(settings, "\uFEFFdir: cluster\r\napps-domain: apps.example.com\r\noffline: yes\r\nnodes: 2\r\n");
  await cluster.start("--nodes=1", "--config", settings, { env: { UNDERWAY_DIR: installation }, cwd: "/" });
  const classes = ["local", "block"];
  const subjects = [{ kind: "ServiceAccount", name: "default" }];
  const container = {
    name: "main",
    image: BUSYBOX,
    command: ["sh", "-c", "trap exit TERM; sleep 3600 & wait"],
    volumeMounts: classes.map((name) => ({ name, mountPath: `/${name}` })),
  };
  const volumes = classes.map((name) => ({ name, persistentVolumeClaim: { claimName: name } }));
  const object = (kind, name, fields) => ({ apiVersion: "v1", kind, metadata: { name }, ...fields });
  await cluster.apply(
    ...classes.map((name) =>
      object("PersistentVolumeClaim", name, {
        spec: { storageClassName: name, accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
      }),
    ),
    object("Pod", "keeper", { spec: { containers: [container], volumes } }),
    object("Secret", "password", { stringData: { value: "confidential" } }),
    object("ConfigMap", "doomed"),
    object("RoleBinding", "pusher", {
      apiVersion: "rbac.authorization.k8s.io/v1",
      roleRef: { kind: "ClusterRole", name: "edit" },
      subjects,
    }),
  );
  await withClient((client) => client.delete(ConfigMap, { namespace: "default", name: "doomed" }));
  mkdirSync(join(cluster.scratch, "certs"));
  copyFileSync(dir.caCert, join(cluster.scratch, "certs/ca.crt"));
  const { creds, image } = await registryAccess();
  await skopeo("--dest-cert-dir=certs", `--dest-creds=${creds}`, "docker-archive:busybox.tar", image);
  await cluster.kubectl("wait", "--for=condition=Ready", "pod/keeper", "--timeout=120s");
});
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.complaints())));
afterAll(() => cluster.dispose().finally(() => rmSync(installation, { recursive: true })));

test("the settings file came after the flags and before the environment, and serves other commands too", async () => {
  expect(readSettings(dir)).toMatchObject({ appsDomain: "apps.example.com", offline: true, nodes: [{}] });
  const exports = await cluster.underway("env", "--config=cluster.yaml", { env: { UNDERWAY_DIR: installation } });
  expect(exports).toContain(cluster.kubeconfig);
});

test("a backup that runs out of time, or is killed, lets the cluster go on", async () => {
  const before = await keeperStatus();
  const env = { PATH: `${stallingTar(cluster.scratch)}:${process.env.PATH}` };
  expect(await cluster.tryUnderway("backup", file, "--pause=1s", { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("took more than 1 s, so the cluster goes on and no backup was made"),
  });
  expect(readdirSync(cluster.scratch).filter((name) => name.startsWith("backup"))).toEqual([]);

  const child = spawn(process.execPath, [UNDERWAY, "backup", file, "--dir", cluster.dir], { env });
  await eventually(() => readFileSync(cgroup().freezer().file, "utf8")).toMatch(/^(1|FR)/);
  child.kill("SIGKILL");
  await once(child, "exit");
  expect(await keeperStatus()).toEqual(before);
});

test("a running cluster comes back from its backup with every object, volume and image", async () => {
  const SUMS = "cd /; sha256sum local/data block/data; stat -c '%a %u' local/data block/data";
  // The data is never synced, and the counters go on changing: the block volume's first, and then the local one's.
  const sums = await inKeeper(`for v in local block; do head -c 300000 /dev/urandom >/$v/data; chown 77 /$v/data; done
    (while :; do echo x | dd of=/block/count oflag=append conv=notrunc,fsync; echo x >>/local/count; done) >&- 2>&- &
    until [ -s /local/count ]; do sleep 0.01; done; ${SUMS}`);
  const [image, keeper] = [await pulled("before"), await keeperStatus()];
  expect(await cluster.underway("backup", file)).toMatch(/^Saved \d+ objects, 2 volume/);
  expect(await keeperStatus()).toEqual(keeper);
  expect((await cluster.tryUnderway("restore", file)).stderr).toContain("holds a cluster");
  expect(await cluster.underway("restore", "--check", file)).toContain("is a whole backup");
  expect(statSync(file).size).toBeLessThan(2 ** 26);

  await cluster.underway("down");
  const original = await stored(dir);
  await cluster.underway("delete");
  await cluster.underway("restore", file);
  const restored = await stored(dir);
  // The original ran on for a moment. What it wrote then has a higher version than anything in the backup.
  const version = ({ metadata }) => Number(metadata.resourceVersion);
  const latest = Math.max(...[...restored.objects.values()].map(version));
  const later = [...original.objects].filter(([, object]) => version(object) > latest).map(([key]) => key);
  const settled = ({ objects }) => new Map([...objects].filter(([key]) => !later.includes(key)));
  expect(settled(restored)).toEqual(settled(original));
  expect([...settled(restored).keys()]).toContain("secrets/default/password");
  expect(restored.records).toEqual(original.records.slice(0, restored.records.length));
  expect(restored.records.map(({ record }) => record.object.name)).toContain("doomed");

  await cluster.underway("up");
  await untilKeeperRuns(keeper.containerID);
  expect(await inKeeper(SUMS)).toBe(sums);
  const [block, local] = (await inKeeper("cat /block/count | wc -l; cat /local/count | wc -l")).split("\n");
  expect(block - local).toBeOneOf([0, 1]);
  expect(await pulled("after")).toBe(image);
});

test("all of the cluster's state is private to its owner", async () => {
  expect(statSync(cluster.dir).mode & 0o777).toBe(0o700);
  // The rest would be safe without that: in a copy, or after a careless chmod.
  const exposed = [
    "-type",
    "d",
    "!",
    "-perm",
    "/077",
    "-prune",
    "-o",
    "-type",
    "f",
    "-perm",
    "/077",
    "-printf",
    "%P\\n",
  ];
  const files = (await run(["find", cluster.dir, "-mindepth", "1", ...exposed])).split("\n");
  // Logs and process ids are for the owner to read without sudo, and root writes them.
  expect(files.filter((path) => !/^(|run\/.*|logs\/(server|node-1)\.log|registry\/format)$/.test(path))).toEqual([]);
});

test("after a power cut, up says so, refuses a store that has gone, and loses nothing once that is back", async () => {
  const keeper = await keeperStatus();
  await inKeeper("for v in local block; do echo synced | dd of=/$v/last conv=fsync; done");
  await withClient((client) => client.create(ConfigMap, { metadata: { namespace: "default", name: "last" } }));
  await cgroup().remove();
  // It was never synced.
  writeFileSync(join(dir.run, "cgroup.json"), Buffer.alloc(100));

  const [folder, elsewhere] = [join(cluster.dir, "store"), join(cluster.scratch, "store")];
  renameSync(folder, elsewhere);
  const { code, stderr } = await cluster.tryUnderway("up");
  expect(code).toBe(1);
  expect(stderr).toMatch(/as at a reboot[^]*server failed to start. The store \S+ is missing or empty; put it back/);

  renameSync(elsewhere, folder);
  await cluster.underway("up");
  await untilKeeperRuns(keeper.containerID);
  expect(await inKeeper("cat /local/last /block/last")).toBe("synced\nsynced\n");
  expect((await cluster.get("configmap", "last")).metadata.name).toBe("last");
});

test("replacing the installation restarts the server and the agent once it is whole, and no container", async () => {
  const names = ["server", "node-1"];
  const pids = () => names.map((name) => stateOf(dir, name).process?.pid);
  const [keeper, before] = [await keeperStatus(), pids()];
  rmSync(installation, { recursive: true });
  try {
    for (const name of names) await eventually(() => readFileSync(dir.log(name), "utf8")).toContain("is not whole yet");
    expect([await keeperStatus(), pids()]).toEqual([keeper, before]);
  } finally {
    install(`${installation}.next`);
    renameChunks(`${installation}.next`);
    renameSync(`${installation}.next`, installation);
  }
  await eventually(() => pids().filter((pid) => pid && !before.includes(pid))).toHaveLength(2);
  await eventually(() => names.map((name) => stateOf(dir, name).state)).toEqual(["running", "running"]);
  // The code for logs has not been loaded until now.
  expect(await cluster.kubectl("logs", "keeper")).toBe("");
  await eventually(keeperStatus).toEqual(keeper);
});

test("on a full disk, up and backup say so and change nothing", async () => {
  const full = await smallDisk("1m");
  copyFileSync(dir.settings, join(full, "underway.json"));
  expect(() => writeFileSync(join(full, "ballast"), Buffer.alloc(2 ** 21))).toThrow("ENOSPC");
  for (const command of [["up"], ["backup", file]]) {
    const refusal = { code: 1, stderr: expect.stringContaining(`the disk of ${full} is full; make room`) };
    expect(await cluster.tryUnderway(...command, "--dir", full)).toMatchObject(refusal);
  }
  expect(readdirSync(full).toSorted()).toEqual(["ballast", "underway.json"]);
});
