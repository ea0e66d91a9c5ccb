// Each container here prints one line for each file that it is asked about, so that one pod can try many volumes.
import { expect } from "vitest";
import { ConfigMap, Event, Node, Pod, Secret } from "../../src/model/generated/core-v1.ts";
import { millisOf, unitsOf } from "../../src/model/quantity.ts";
import { behaviour, BUSYBOX, podSpec } from "../support/behaviour.ts";

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
const volumesOf = (sources) => Object.entries(sources).map(([name, source]) => ({ name, ...source }));
const mountsOf = (sources) => Object.keys(sources).map((name) => ({ name, mountPath: `/v/${name}` }));
const shell = (name, script, more) => ({ name, image: BUSYBOX, command: ["sh", "-ec", script], ...more });
const projected = (type, { defaultMode, secretName, ...source }) => ({
  projected: { defaultMode, sources: [{ [type]: { ...source, ...(secretName && { name: secretName }) } }] },
});
/** Each source as a volume of its own type, and under `p-NAME` as a projected one. */
const bothWays = (type, sources) =>
  Object.fromEntries(
    Object.entries(sources).flatMap(([name, source]) => [
      [name, { [type]: source }],
      [`p-${name}`, projected(type, source)],
    ]),
  );
const doubled = (files) => ({
  ...files,
  ...Object.fromEntries(Object.entries(files).map(([path, line]) => [`p-${path}`, line])),
});

/** Prints `PATH MODE GROUP CONTENT` for every visible file under /v. */
const LIST = `cd /v; for f in \`find -L . -name '..*' -prune -o -type f -print\`; do echo "\${f#./}" \`stat -Lc '%a %g' $f\` \`cat $f\`; done`;
const parseList = (text) =>
  Object.fromEntries(
    text
      .split("\n")
      .filter(Boolean)
      .map((line) => line.split(/ (.*)/, 2)),
  );
const lister = (name, sources, more) => shell(name, LIST, { volumeMounts: mountsOf(sources), ...more });

function keyedCases(type, reference) {
  const items = (mode) => [{ key: "a", path: "deep/er/file", mode }];
  const readable = bothWays(type, { all: reference, again: reference, mapped: { ...reference, items: items() } });
  const closed = bothWays(type, {
    closed: { ...reference, defaultMode: 0o400 },
    item: { ...reference, items: items(0o400) },
  });
  const all = { ...readable, ...closed };
  const spec = {
    volumes: volumesOf(all),
    containers: [
      lister("root", all),
      lister("user", readable, { securityContext: { runAsUser: 1000 } }),
      shell("facts", "touch /v/all/new 2>&1 || true; stat -fc %T /v/all /v/p-all; readlink /v/all/a", {
        volumeMounts: mountsOf(all),
      }),
    ],
  };
  const user = doubled({
    "all/a": "644 0 one",
    "all/b": "644 0 two",
    "again/a": "644 0 one",
    "again/b": "644 0 two",
    "mapped/deep/er/file": "644 0 one",
  });
  const root = {
    ...user,
    ...doubled({ "closed/a": "400 0 one", "closed/b": "400 0 two", "item/deep/er/file": "400 0 one" }),
  };
  return { spec, expected: { root, user } };
}

behaviour(
  "a ConfigMap's keys become files",
  [339, ...range(341, 347), ...range(382, 388)],
  async ({ create, runToEnd }) => {
    await create(ConfigMap, { metadata: { name: "source" }, data: { a: "one", b: "two" } });
    await create(ConfigMap, { metadata: { name: "binary" }, data: { text: "hi" }, binaryData: { bytes: "3sr+AP8=" } });
    const { spec, expected } = keyedCases("configMap", { name: "source" });
    spec.volumes.push({ name: "binary", configMap: { name: "binary" } });
    spec.containers.push(
      shell("binary", "cat /v/binary/text; base64 /v/binary/bytes", { volumeMounts: mountsOf({ binary: 1 }) }),
    );
    const { root, user, facts, binary } = await runToEnd({ metadata: { name: "reader" }, spec });
    expect({ root: parseList(root), user: parseList(user) }).toEqual(expected);
    expect(facts).toMatch(/Read-only file system\n.*\n\.\.data\/a\n$/s);
    expect(binary).toBe("hi3sr+AP8=\n");
  },
);

behaviour(
  "a Secret's keys become files in memory",
  [402, ...range(404, 407), 409, 410, ...range(412, 415)],
  async (t) => {
    const elsewhere = await t.createNamespace();
    await t.create(Secret, {
      metadata: { name: "source", namespace: elsewhere },
      stringData: { a: "wrong", c: "wrong" },
    });
    await t.create(Secret, { metadata: { name: "source" }, stringData: { a: "one", b: "two" } });
    const { spec, expected } = keyedCases("secret", { secretName: "source" });
    const { root, user, facts } = await t.runToEnd({ metadata: { name: "reader" }, spec });
    expect({ root: parseList(root), user: parseList(user) }).toEqual(expected);
    expect(facts).toMatch(/Read-only file system\ntmpfs\ntmpfs\n\.\.data\/a\n$/);
  },
);

behaviour("fsGroup lets a user read files and own an emptyDir's content", [403, 411], async ({ create, runToEnd }) => {
  await create(Secret, { metadata: { name: "source" }, stringData: { a: "one" } });
  const sources = {
    ...bothWays("secret", { s: { secretName: "source", defaultMode: 0o400 } }),
    disk: { emptyDir: {} },
    memory: { emptyDir: { medium: "Memory" } },
  };
  const token = "/var/run/secrets/kubernetes.io/serviceaccount/token";
  const script = `umask 22; echo x >/v/disk/f; echo y >/v/memory/f; ${LIST}; stat -Lc '%n %a %u:%g' disk memory s s/..data ${token}`;
  const securityContext = { runAsUser: 1000, fsGroup: 1001 };
  const { main } = await runToEnd({
    metadata: { name: "grouped" },
    spec: {
      securityContext,
      volumes: volumesOf(sources),
      containers: [shell("main", script, { volumeMounts: mountsOf(sources) })],
    },
  });
  expect(parseList(main)).toEqual({
    ...doubled({ "s/a": "440 1001 one" }),
    "disk/f": "644 1001 x",
    "memory/f": "644 1001 y",
    disk: "2777 0:1001",
    memory: "3777 0:1001",
    s: "3777 0:1001",
    "s/..data": "2755 0:1001",
    [token]: "640 1000:1001",
  });
});

behaviour(
  "a pod learns about itself from files",
  [...range(350, 358), ...range(390, 398)],
  async ({ runToEnd, get }) => {
    const name = { path: "name", fieldRef: { fieldPath: "metadata.name" } };
    const amounts = (containerName, ...resources) =>
      resources.map((resource) => ({ path: resource, resourceFieldRef: { containerName, resource } }));
    const sources = bothWays("downwardAPI", {
      plain: { items: [name] },
      closed: { items: [name], defaultMode: 0o400 },
      item: { items: [{ ...name, mode: 0o400 }] },
      bounded: { items: amounts("bounded", "limits.cpu", "limits.memory", "requests.cpu", "requests.memory") },
      free: { items: amounts("free", "limits.cpu", "limits.memory") },
    });
    const resources = { requests: { cpu: "10m", memory: "32Mi" }, limits: { cpu: "1250m", memory: "64Mi" } };
    const { free } = await runToEnd({
      metadata: { name: "self" },
      spec: {
        volumes: volumesOf(sources),
        containers: [shell("bounded", "true", { resources }), lister("free", sources)],
      },
    });
    const { allocatable } = (await get(Node, (await get(Pod, "self")).spec.nodeName)).status;
    expect(parseList(free)).toEqual(
      doubled({
        "plain/name": "644 0 self",
        "closed/name": "400 0 self",
        "item/name": "400 0 self",
        "bounded/limits.cpu": "644 0 2",
        "bounded/limits.memory": "644 0 67108864",
        "bounded/requests.cpu": "644 0 1",
        "bounded/requests.memory": "644 0 33554432",
        "free/limits.cpu": `644 0 ${Math.ceil(millisOf(allocatable.cpu) / 1000)}`,
        "free/limits.memory": `644 0 ${unitsOf(allocatable.memory)}`,
      }),
    );
  },
);

behaviour("mounted files follow their sources", [340, 349, 359, 360, 381, 389, 399, 400, 401, 408], async (t) => {
  const draft = (resource, name, text) => ({
    metadata: { name },
    [resource === Secret ? "stringData" : "data"]: { a: text },
  });
  for (const resource of [ConfigMap, Secret]) {
    for (const name of ["changed", "deleted"]) await t.create(resource, draft(resource, name, "old"));
  }
  const cases = (prefix, key) =>
    Object.fromEntries(
      ["changed", "deleted", "created"].map((name) => [`${prefix}-${name}`, { [key]: name, optional: true }]),
    );
  const items = ["labels", "annotations['note']"].map((path) => ({
    path: path.split("[")[0],
    fieldRef: { fieldPath: `metadata.${path}` },
  }));
  const sources = {
    ...bothWays("configMap", { ...cases("c", "name"), required: { name: "changed" } }),
    ...bothWays("secret", cases("s", "secretName")),
    ...bothWays("downwardAPI", { self: { items } }),
  };
  const volumeMounts = [...mountsOf(sources), { name: "required", mountPath: "/v/pinned", subPath: "a" }];
  const pod = await t.create(Pod, {
    metadata: { name: "follower", labels: { a: "1" }, annotations: { note: "old" } },
    spec: podSpec({ volumeMounts }, { volumes: volumesOf(sources) }),
  });
  await t.untilReady(pod);
  const files = async () => parseList(await t.exec(pod, "sh", "-c", LIST));
  const holding = (text, ...paths) => doubled(Object.fromEntries(paths.map((path) => [path, `644 0 ${text}`])));
  const changing = ["c-changed/a", "s-changed/a", "required/a", "self/annotations"];
  const pinned = "644 0 old";
  expect(await files()).toEqual({
    ...holding("old", ...changing, "c-deleted/a", "s-deleted/a"),
    ...holding('a="1"', "self/labels"),
    pinned,
  });

  for (const resource of [ConfigMap, Secret]) {
    await t.patch(resource, "changed", draft(resource, "changed", "new"));
    await t.create(resource, draft(resource, "created", "new"));
    await t.remove(resource, "deleted");
  }
  await t.patch(Pod, pod, { metadata: { labels: { b: "2" }, annotations: { note: "new" } } });
  const after = {
    ...holding("new", ...changing, "c-created/a", "s-created/a"),
    ...holding('a="1" b="2"', "self/labels"),
    pinned,
  };
  await t.eventually(async () => expect(await files()).toEqual(after));
});

behaviour("an emptyDir is open to every user, and shared by containers", range(361, 375), async ({ runToEnd }) => {
  const sources = { disk: { emptyDir: {} }, memory: { emptyDir: { medium: "Memory", sizeLimit: "4Mi" } } };
  const volumeMounts = mountsOf(sources);
  const cases = Object.keys(sources).flatMap((medium) => ["644", "666", "777"].map((mode) => [medium, mode]));
  const writer = (name, id) =>
    shell(
      name,
      cases.map(([medium, mode]) => `f=/v/${medium}/${name}-${mode}; id -u >$f; chmod ${mode} $f`).join("; "),
      {
        volumeMounts,
        securityContext: { runAsUser: id, runAsGroup: id },
      },
    );
  const facts = "stat -c %a /v/disk /v/memory; stat -fc '%T %b %S' /v/memory";
  const output = await runToEnd({
    metadata: { name: "scratch" },
    spec: {
      volumes: volumesOf(sources),
      initContainers: [writer("root", 0), writer("user", 1001)],
      containers: [lister("files", sources), shell("facts", facts, { volumeMounts })],
    },
  });
  const written = (name, id) => cases.map(([medium, mode]) => [`${medium}/${name}-${mode}`, `${mode} ${id} ${id}`]);
  expect(parseList(output.files)).toEqual(Object.fromEntries([...written("root", 0), ...written("user", 1001)]));
  const [disk, memory, type, blocks, blockBytes] = output.facts.split(/\s/);
  expect([disk, memory, type, blocks * blockBytes]).toEqual(["777", "1777", "tmpfs", 4 * 2 ** 20]);
});

behaviour("several pods at once each get fifty ConfigMaps and a Secret", [376, 377], async ({ create, runToEnd }) => {
  const names = range(1, 50).map((number) => `c${number}`);
  await Promise.all(names.map((name) => create(ConfigMap, { metadata: { name }, data: { a: name } })));
  await create(Secret, { metadata: { name: "c1" }, stringData: { a: "secret" } });
  const sources = {
    ...Object.fromEntries(names.map((name) => [name, { configMap: { name } }])),
    s: { secret: { secretName: "c1" } },
  };
  const containers = [
    shell("main", `cd /v; cat ${Object.keys(sources).join("/a ")}/a`, { volumeMounts: mountsOf(sources) }),
  ];
  const spec = { volumes: volumesOf(sources), containers };
  const outputs = await Promise.all(["a", "b", "c"].map((name) => runToEnd({ metadata: { name }, spec })));
  expect(outputs.map(({ main }) => main)).toEqual(Array(3).fill(`${names.join("")}secret`));
});

behaviour(
  "one volume combines sources, and single files mount by sub-path",
  [380, ...range(418, 422)],
  async ({ create, runToEnd }) => {
    await create(ConfigMap, { metadata: { name: "source" }, data: { c: "map" } });
    await create(Secret, { metadata: { name: "source" }, stringData: { s: "secret" } });
    const downwardAPI = { items: [{ path: "dir/d", fieldRef: { fieldPath: "metadata.name" } }] };
    const reference = { name: "source" };
    const sources = {
      c: { configMap: reference },
      s: { secret: { secretName: "source" } },
      d: { downwardAPI },
      all: { projected: { sources: [{ configMap: reference }, { secret: reference }, { downwardAPI }] } },
    };
    const volumeMounts = [
      { name: "s", mountPath: "/v/all/nested" },
      { name: "all", mountPath: "/v/all" },
      { name: "c", mountPath: "/v/c", subPath: "c" },
      { name: "s", mountPath: "/v/s", subPath: "s" },
      { name: "d", mountPath: "/v/d", subPath: "dir/d" },
      { name: "all", mountPath: "/v/p", subPath: "dir" },
      { name: "c", mountPath: "/bin/vi", subPath: "c" },
    ];
    const containers = [shell("main", `${LIST}; echo over \`cat /bin/vi\``, { volumeMounts })];
    const { main } = await runToEnd({ metadata: { name: "parts" }, spec: { volumes: volumesOf(sources), containers } });
    const [map, secret, name] = ["map", "secret", "parts"].map((text) => `644 0 ${text}`);
    const combined = { "all/c": map, "all/s": secret, "all/dir/d": name, "all/nested/s": secret };
    expect(parseList(main)).toEqual({ ...combined, c: map, s: secret, d: name, "p/d": name, over: "map" });
  },
);

behaviour("a sub-path does not follow a link out of its volume", [], async ({ create, until }) => {
  const volumes = [{ name: "data", emptyDir: {} }];
  const initContainers = [shell("trap", "ln -s .. /v/data/out", { volumeMounts: mountsOf({ data: 1 }) })];
  const volumeMounts = [{ name: "data", mountPath: "/part", subPath: "out" }];
  const pod = await create(Pod, {
    metadata: { name: "trapped" },
    spec: podSpec({ volumeMounts }, { volumes, initContainers }),
  });
  const waitingOf = ({ status }) => status.containerStatuses?.[0].state.waiting;
  const held = await until(Pod, pod, (now) => waitingOf(now)?.message);
  expect(waitingOf(held).message).toContain('failed to prepare subPath for volumeMount "data" of container "main"');
});

behaviour(
  "a pod waits for its ConfigMap, and an event says so",
  [],
  async ({ create, untilList, untilReady, exec }) => {
    const sources = { late: { configMap: { name: "late" } } };
    const volumes = volumesOf({ ...sources, unused: { secret: { secretName: "never" } } });
    const pod = await create(Pod, {
      metadata: { name: "patient" },
      spec: podSpec({ volumeMounts: mountsOf(sources) }, { volumes }),
    });
    const said = 'MountVolume.SetUp failed for volume "late" : configmap "late" not found';
    await untilList(Event, {}, (events) =>
      events.some(({ reason, message }) => reason === "FailedMount" && message === said),
    );
    await create(ConfigMap, { metadata: { name: "late" }, data: { a: "here" } });
    await untilReady(pod);
    expect(await exec(pod, "cat", "/v/late/a")).toBe("here");
  },
);

behaviour(
  "host paths are made or checked as their types say",
  [],
  async ({ runToEnd, create, untilList, namespace }) => {
    const base = `/tmp/${namespace}`;
    const sources = {
      tmp: { hostPath: { path: "/tmp", type: "Directory" } },
      made: { hostPath: { path: `${base}-dir`, type: "DirectoryOrCreate" } },
      file: { hostPath: { path: `${base}-file`, type: "FileOrCreate" } },
      device: { hostPath: { path: "/dev/null", type: "CharDevice" } },
    };
    const script = `cd /v; echo a >made/a; echo b >file; cat .${base}-dir/a .${base}-file; stat -c '%a %F' made file device; rm -r made/a`;
    const run = (name, text, used) =>
      runToEnd({
        metadata: { name },
        spec: { volumes: volumesOf(used), containers: [shell("main", text, { volumeMounts: mountsOf(used) })] },
      });
    expect((await run("host", script, sources)).main).toBe(
      "a\nb\n755 directory\n644 regular file\n666 character special file\n",
    );
    await run("tidy", `rm -rf /v${base}-dir /v${base}-file`, { tmp: sources.tmp });

    const wrong = { wrong: { hostPath: { path: "/tmp", type: "Socket" } } };
    await create(Pod, {
      metadata: { name: "wrong" },
      spec: podSpec({ volumeMounts: mountsOf(wrong) }, { volumes: volumesOf(wrong) }),
    });
    await untilList(Event, {}, (events) => events.some(({ message }) => message.endsWith("/tmp is not a socket file")));
  },
);
