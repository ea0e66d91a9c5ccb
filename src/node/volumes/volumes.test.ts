// From a pod to real mounts and files, as the pod lifecycle drives it.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { mount, MountFlag, mountsUnder, mountTmpfs, unmountAllUnder } from "../../linux/mount.ts";
import { systemClock } from "../../model/clock.ts";
import { Table } from "../../model/table.ts";
import { giveToGroup } from "../claims/touch.ts";
import { followInputs } from "./inputs.ts";
import { openVolumes } from "./local.ts";
import { planMounts, planVolumes } from "./plan.ts";

let root, host, volumes;
beforeEach(() => {
  root = fs.mkdtempSync(join(tmpdir(), "volumes-"));
  fs.mkdirSync((host = join(root, "host")));
  volumes = openVolumes(join(root, "volumes"));
});
afterEach(async () => {
  await unmountAllUnder(root, { lazy: true });
  fs.rmSync(root, { recursive: true });
});

const ABSENT = { state: "absent" };
const present = (value) => ({ state: "present", value });
const inputsWith = (more) => ({ profile: "default", allocatable: {}, hostPath: () => ABSENT, ...more });

function podWith(sources, mount = {}) {
  const names = Object.keys(sources);
  const volumeMounts = names.map((name) => ({ name, mountPath: `/${name}`, ...mount }));
  return {
    metadata: { name: "pod", namespace: "team", uid: "uid" },
    spec: { volumes: names.map((name) => ({ name, ...sources[name] })), containers: [{ name: "main", volumeMounts }] },
  };
}

async function start(pod, inputs) {
  await volumes.apply(planVolumes(pod, inputsWith(inputs)).plan);
  const mounts = await volumes.mounts("uid", "main", planMounts(pod, pod.spec.containers[0], new Map()).value);
  return mounts.map(({ source }) => source);
}

test("files change all at once, and a restarted agent leaves them alone", async () => {
  const pod = podWith({ a: { configMap: { name: "map" } }, b: { emptyDir: { medium: "Memory" } } });
  const holding = (data) => ({ configMap: () => present({ data }) });
  const [files, scratch] = await start(pod, holding({ kept: "1", dropped: "1" }));
  fs.writeFileSync(join(scratch, "mine"), "");
  const data = JSON.parse('{"kept": "2", "__proto__": "2"}');
  await start(pod, holding(data));
  const version = fs.readlinkSync(join(files, "..data"));
  expect(fs.readdirSync(files).toSorted()).toEqual([version, "..data", "__proto__", "kept"].toSorted());
  expect(fs.readFileSync(join(files, "kept"), "utf8")).toBe("2");

  const { ino } = fs.statSync(join(files, "kept"));
  volumes = openVolumes(join(root, "volumes"));
  await start(pod, holding(data));
  expect([fs.statSync(join(files, "kept")).ino, fs.readdirSync(scratch)]).toEqual([ino, ["mine"]]);
  expect((await mountsUnder(root)).map(({ type }) => type)).toEqual(["tmpfs", "tmpfs"]);
  expect(volumes.applied.get("uid")).toBe(planVolumes(pod, inputsWith(holding(data))).plan.digest);
  await volumes.tearDown("uid");
  expect([await mountsUnder(root), await volumes.podUids(), volumes.applied.size]).toEqual([[], [], 0]);
});

test("an optional source that cannot be read is not taken for absent, and holds up no other volume", () => {
  const pod = podWith({ a: { secret: { secretName: "key", optional: true } }, b: { emptyDir: {} } });
  const outcomeOf = (input) => {
    const { plan, wait } = planVolumes(pod, inputsWith({ secret: () => input }));
    return [plan.volumes.map(({ name }) => name).join(), wait?.reason, wait?.on[0].name];
  };
  expect(outcomeOf(ABSENT)).toEqual(["a,b", undefined, undefined]);
  expect(outcomeOf({ state: "loading" })).toEqual(["b", "SecretLoading", "key"]);
  expect(outcomeOf({ state: "unreadable", problem: "down" })).toEqual(["b", "SecretUnreadable", "key"]);
  expect(planVolumes(podWith({ a: { nfs: {} } }), inputsWith()).wait.message).toContain("volumes of type nfs");
});

test("a missing untyped host path is awaited under /etc, stood in for if read-only, and else made", async () => {
  const untyped = (path, readOnly) => podWith({ a: { hostPath: { path, type: "" } } }, { readOnly });
  for (const path of ["/etc/hostname", "//etc/./hostname/"]) {
    const { plan, wait } = planVolumes(untyped(path, true), inputsWith());
    expect([plan.volumes, wait.reason]).toEqual([[], "HostPathMissing"]);
  }
  const upstream = planVolumes(untyped("/etc/hostname", true), inputsWith({ profile: "upstream" }));
  expect(upstream.plan.volumes).toMatchObject([{ create: "Directory" }]);

  const path = join(host, "logs");
  expect(planVolumes(untyped(path, true), inputsWith()).notices).toMatchObject([{ type: "Warning" }]);
  const [standIn] = await start(untyped(path, true));
  expect([fs.readdirSync(standIn), fs.existsSync(path)]).toEqual([[], false]);
  expect(await start(untyped(path, false))).toEqual([path]);
  expect(fs.statSync(path).isDirectory()).toBe(true);
});

test("a sub-path follows links inside its volume, and no others", async () => {
  const at = (subPath) => podWith({ a: { emptyDir: {} } }, { subPath });
  const [volume] = await start(at(undefined));
  fs.mkdirSync(join(volume, "real"));
  const links = {
    inside: "real",
    absolute: host,
    relative: "../../../../host",
    dangling: join(host, "new"),
    loop: "loop",
  };
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, join(volume, name));
  const [bound] = await start(at("inside/new/dir"));
  fs.writeFileSync(join(bound, "file"), "");
  expect(fs.statSync(join(volume, "real/new")).mode & 0o7777).toBe(0o777);
  expect(fs.readdirSync(join(volume, "real/new/dir"))).toEqual(["file"]);
  for (const subPath of ["absolute", "absolute/new", "relative/new", "dangling", "dangling/new", "loop"]) {
    await expect(start(at(subPath)), subPath).rejects.toThrow("failed to prepare subPath");
  }
  await expect(start(at("dangling"))).rejects.toThrow("dangling is a link that leads nowhere in the volume");
  expect(fs.readdirSync(host)).toEqual([]);
});

test("neither a sub-path's variables nor a projected file's path or key can name what is outside", () => {
  const pod = podWith({ a: { emptyDir: {} } }, { subPathExpr: "$(DIR)" });
  for (const dir of ["../host", "a/../../host", host])
    expect(planMounts(pod, pod.spec.containers[0], new Map([["DIR", dir]])).wait.reason).toBe("InvalidSubPath");
  for (const path of ["../host/file", "a/../../file", join(host, "file"), "..data"]) {
    const found = () => present({ data: { key: "", [path]: "" } });
    const sources = [
      { configMap: { name: "map" } },
      { secret: { secretName: "key", items: [{ key: "key", path }] } },
      { downwardAPI: { items: [{ path, fieldRef: { fieldPath: "metadata.name" } }] } },
      { projected: { sources: [{ serviceAccountToken: { path } }] } },
    ];
    const inputs = inputsWith({ configMap: found, secret: found, token: () => present("token") });
    for (const source of sources) expect(planVolumes(podWith({ a: source }), inputs).wait.reason).toBe("InvalidPath");
  }
});

test("a volume is given to a group without what its links and mounts lead to", async () => {
  const volume = join(root, "claim");
  for (const dir of ["dir", "mounted"]) fs.mkdirSync(join(volume, dir), { recursive: true, mode: 0o700 });
  await mountTmpfs(join(volume, "mounted"));
  const notText = Buffer.concat([Buffer.from(`${volume}/dir/`), Buffer.of(0xff)]);
  const [program, outside, beyond] = [join(volume, "program"), join(host, "file"), join(volume, "mounted/file")];
  for (const file of [notText, program, outside, beyond]) fs.writeFileSync(file, "", { mode: 0o600 });
  fs.chmodSync(program, 0o4711);
  fs.symlinkSync(outside, join(volume, "file-link"));
  fs.symlinkSync(host, join(volume, "dir-link"));
  fs.symlinkSync(volume, join(root, "alias"));
  const give = (dir) => giveToGroup(dir, 2000, "Always", new AbortController().signal);
  const shown = (path) => `${fs.lstatSync(path).gid} ${(fs.lstatSync(path).mode & 0o7777).toString(8)}`;

  await give(join(root, "alias"));
  expect([volume, join(volume, "dir"), notText, program, join(volume, "file-link")].map(shown)).toEqual([
    "2000 2770",
    "2000 2770",
    "2000 660",
    "2000 771",
    "2000 777",
  ]);
  expect([outside, beyond].map(shown)).toEqual(["0 600", "0 600"]);
  await expect(give(join(root, "missing"))).rejects.toThrow('cannot give "." to the group: ENOENT');
});

test("tearing down leaves the host's files and mounts", async () => {
  await mountTmpfs(host);
  await mount("none", host, { flags: MountFlag.shared });
  fs.mkdirSync(join(host, "part/below"), { recursive: true });
  await mountTmpfs(join(host, "part/below"));
  fs.writeFileSync(join(host, "part/below/precious"), "");
  const pod = podWith({ a: { hostPath: { path: host } } }, { subPath: "part" });
  for (let starts = 0; starts < 2; starts++) {
    const [bound] = await start(pod, { hostPath: () => present("Directory") });
    expect(fs.readdirSync(join(bound, "below"))).toEqual(["precious"]);
  }
  await volumes.tearDown("uid");
  expect(fs.readdirSync(join(host, "part/below"))).toEqual(["precious"]);
  expect(await mountsUnder(root)).toHaveLength(2);
});

test("a host path is noticed when it appears, through new parents and links too", async () => {
  const [deep, link] = [join(host, "a/b/c"), join(host, "link")];
  fs.symlinkSync("a/target", link);
  const pods = new Table();
  const { hostPaths } = followInputs(pods, { clock: systemClock, signal: new AbortController().signal });
  pods.set("pod", podWith({ deep: { hostPath: { path: deep } }, link: { hostPath: { path: link } } }));
  const untilSeen = (...expected) =>
    expect.poll(() => [hostPaths.get(deep), hostPaths.get(link)], { timeout: 60_000 }).toEqual(expected);
  await untilSeen(ABSENT, ABSENT);
  fs.mkdirSync(deep, { recursive: true });
  fs.writeFileSync(link, "");
  await untilSeen(present("Directory"), present("File"));
  fs.rmSync(join(host, "a"), { recursive: true });
  await untilSeen(ABSENT, ABSENT);
  pods.set("pod", undefined);
  expect(hostPaths.size).toBe(0);
});
