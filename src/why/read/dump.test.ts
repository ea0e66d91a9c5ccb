import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { answer } from "../report.ts";
import { readDump } from "./dump.ts";

vi.setConfig({ testTimeout: 60_000 });

const CREATED = "2024-01-02T03:04:05Z";
const bare = (name) => ({
  metadata: { creationTimestamp: CREATED, name, namespace: "shop" },
  spec: { containers: [{ name: "main" }] },
  status: { phase: "Running", podIP: "10.0.0.1" },
});
const pod = (name) => ({ apiVersion: "v1", kind: "Pod", ...bare(name) });
const list = (kind, items, metadata = {}) => ({ apiVersion: "v1", items, kind, metadata });
const yaml = (value) => stringify(value, { indentSeq: false, aliasDuplicateObjects: false });
const json = (value) => `${JSON.stringify(value, null, 4)}\n`;
const PODS = list("List", [pod("a"), pod("b")]);
const NODE = { metadata: { name: "n1" } };

function folder(files) {
  const root = mkdtempSync(join(tmpdir(), "underway-dump-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}

const readFolder = (files) => readDump([folder(files)]);
const readFile = (content) => readDump([join(folder({ saved: content }), "saved")]);
const names = ({ objects }) => objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`).toSorted();
const listed = (capture) => capture.listed.map(({ kind, namespace = "" }) => `${kind}/${namespace}`).toSorted();
const reasons = ({ skipped }) => skipped.map(({ reason }) => reason);

describe("a saved file", () => {
  test.each([
    ["YAML", yaml(PODS)],
    ["JSON", json(PODS)],
    ["CRLF and a byte-order mark", `\uFEFF${yaml(PODS).replaceAll("\n", "\r\n")}`],
    ["UTF-16", Buffer.from(`\uFEFF${json(PODS)}`, "utf16le")],
    ["prompts around YAML", `[me@host ~]$ oc get pods -o yaml\nWarning: old\n${yaml(PODS)}[me@host ~]$ `],
    ["prompts around JSON", `PS C:\\> kubectl get pods -o json\n${json(PODS)}PS C:\\> `],
    ["an indented paste", yaml(PODS).replaceAll(/^/gm, "    ")],
    ["documents", `---\n${yaml(pod("a"))}---\n# the second\n${yaml(pod("b"))}`],
    ["appended output", yaml(pod("a")) + yaml(pod("b"))],
    ["JSON lines", `${JSON.stringify(pod("a"))}\n${JSON.stringify(pod("b"))}\n`],
    ["items without a kind", json([bare("a"), bare("b")])],
    ["redacted YAML", yaml(PODS).replaceAll("10.0.0.1", "***HIDDEN***:80")],
    ["redacted JSON", json(PODS).replaceAll('"10.0.0.1"', "***HIDDEN***")],
    ["edited YAML", yaml(PODS).replace("phase: Running", "phase: Running # really")],
    ["gzip", gzipSync(yaml(PODS))],
  ])("is read with %s", async (_, content) => {
    const capture = await readFile(content);
    expect(names(capture)).toEqual(["Pod/a", "Pod/b"]);
    expect(capture).toMatchObject({ capturedAtMs: Date.parse(CREATED), listed: [], skipped: [] });
  });

  test.each([yaml, json])("that is cut off gives its whole items, and says so", async (write) => {
    const text = write(PODS);
    const capture = await readFile(text.slice(0, text.lastIndexOf("ning")));
    expect(names(capture)).toEqual(["Pod/a"]);
    expect(reasons(capture)).toEqual([expect.stringMatching(/1 of 2 items.*cut off/)]);
  });

  test("loses only its broken item, without quoting it", async () => {
    const capture = await readFile(yaml(PODS).replace("10.0.0.1", "*hunter2"));
    expect(names(capture)).toEqual(["Pod/b"]);
    expect(reasons(capture)).toEqual(["1 of 2 items could not be read (item 1: cut off, or not valid YAML)"]);
  });

  const laughs = Array.from({ length: 12 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i},`.repeat(9)}]`).join("\n");

  test.each([
    [json(list("PodList", [pod("a")])).slice(0, 200), "1 of 1 items could not be read"],
    ["NAME READY\nweb 1/1\n", "no Kubernetes objects"],
    [`metadata: &a0 x\n${laughs}\n`, "excessive aliasing"],
    [`metadata: ${"[".repeat(200)}${"]".repeat(200)}\n`, "nested more than 100"],
    [[1, 2, 3, 4, 5].reduce((inner) => gzipSync(inner), yaml(PODS)), "nested more than 4"],
    [Buffer.concat(Array(200).fill(gzipSync(Buffer.alloc(2 ** 20, "a")))), "more than 300 times its size"],
  ])("is refused with the cause (%#)", async (content, cause) => {
    await expect(readFile(content)).rejects.toThrow(cause);
  });
});

const UNMOUNT = "E1231 UnmountVolume.TearDown failed for volume data";
const audit = (verb, objectRef, code = 200) =>
  JSON.stringify({
    auditID: "1",
    verb,
    objectRef,
    user: { username: "ci" },
    responseStatus: { code },
    requestReceivedTimestamp: CREATED,
  });
const A = { resource: "pods", namespace: "shop", name: "a" };

const MUST_GATHER = {
  "mg/timestamp": "2024-01-02 12:00:00.1 +0200 CEST m=+1.6\n2024-01-02 12:30:00 +0200 CEST m=+138.3\n",
  "mg/image/version": "openshift/must-gather\n4.20\n",
  "mg/image/cluster-scoped-resources/core/nodes/n1.yaml": yaml(NODE),
  "mg/image/namespaces/shop/core/pods.yaml": yaml(list("PodList", [bare("a")])),
  "mg/image/namespaces/shop/core/services.yaml": yaml(list("ServiceList", null)),
  "mg/image/namespaces/shop/core/events.yaml": yaml(list("EventList", [], { continue: "more" })),
  "mg/image/namespaces/shop/underway.dev/deletionrecords.yaml": yaml(
    list("List", [
      {
        apiVersion: "underway.dev/v1",
        kind: "DeletionRecord",
        metadata: { name: "r", namespace: "shop" },
        requestedBy: "ci",
        lastState: pod("gone"),
      },
    ]),
  ),
  "mg/image/namespaces/shop/pods/a/a.yaml": yaml(pod("a")),
  "mg/image/namespaces/shop/pods/a/main/main/logs/previous.log": `${"early\n".repeat(30_000)}${CREATED} panic\n`,
  "mg/image/nodes/n1/n1_logs_kubelet.gz": gzipSync(
    `Dec 31 23:00:00.5 localhost kubelet[1]: fine\nDec 31 23:00:01.5 localhost kubelet[1]: ${UNMOUNT}\n`,
  ),
  "mg/image/audit_logs/kube-apiserver/n1-audit.log.gz": gzipSync(
    [audit("get", A), audit("delete", A, 403), audit("create", { ...A, subresource: "eviction" }, 201)].join("\n"),
  ),
};

describe("a must-gather", () => {
  test.each([
    ["mg", "true"],
    ["mg.tar", "tar cf mg.tar mg"],
    ["mg.tar.gz", "tar czf mg.tar.gz mg"],
    ["mg.tar.xz", "tar cJf mg.tar.xz mg"],
    ["mg.zip", "zip -qr mg.zip mg"],
    ["case.tgz", "tar cJf mg.tar.xz mg && zip -q mg.zip mg.tar.xz && tar czf case.tgz mg.zip"],
  ])("is read from %s", async (name, command) => {
    const root = folder(MUST_GATHER);
    execFileSync("sh", ["-c", command], { cwd: root });
    const capture = await readDump([join(root, name)]);
    expect(names(capture)).toEqual(["Node/n1", "Pod/a"]);
    expect(listed(capture)).toEqual(["DeletionRecord/shop", "Node/", "Pod/shop", "Service/shop"]);
    expect(capture).toMatchObject({
      capturedAtMs: Date.parse("2024-01-02T10:30:00Z"),
      containerLogs: [
        { pod: "a", container: "main", isPrevious: true, lastLines: [...Array(19).fill("early"), "panic"] },
      ],
      journal: [
        {
          topic: "unmount",
          node: "n1",
          text: UNMOUNT,
          atMs: Date.parse("2023-12-31T23:00:01Z"),
          source: expect.stringMatching(/kubelet:2$/),
        },
      ],
      audit: [{ ...A, verb: "evict", user: "ci" }],
      deletions: [{ requestedBy: "ci", lastState: { metadata: { name: "gone" } } }],
      skipped: [],
    });
  });

  test.each(["", "z", "J"])("in a cut-off archive (tar c%s) gives what came before the cut", async (flag) => {
    const noise = Array.from({ length: 60_000 }, (_, i) => Math.sin(i)).join("\n");
    const root = folder({ "a.yaml": yaml(PODS), "kubelet.log": noise });
    const archive = execFileSync("tar", [`c${flag}f`, "-", "a.yaml", "kubelet.log"], { cwd: root, maxBuffer: 2 ** 24 });
    const capture = await readFile(archive.subarray(0, -100_000));
    expect(names(capture)).toEqual(["Pod/a", "Pod/b"]);
    expect(reasons(capture)).toContain("it is cut off or damaged");
  });

  test("has no link followed, in a folder or an archive", async () => {
    const root = folder({ "outside/pods.yaml": yaml(PODS), "in/c.yaml": yaml(pod("c")) });
    symlinkSync("../outside/pods.yaml", join(root, "in/pods.yaml"));
    symlinkSync("../outside", join(root, "in/more"));
    execFileSync("sh", ["-c", "tar cf in.tar in && zip -qry in.zip in"], { cwd: root });
    expect(names(await readDump(["in", "in.tar", "in.zip"].map((name) => join(root, name))))).toEqual(
      Array(3).fill("Pod/c"),
    );
  });
});

test("what a later dump's whole list lacks is gone", async () => {
  const earlier = folder({ "pods.yaml": yaml(PODS) });
  expect(names(await readDump([folder(MUST_GATHER), earlier]))).toEqual(["Node/n1", "Pod/a"]);
});

test("a list that stops in the middle of a line is not whole", async () => {
  const text = yaml({ kind: "PodList", apiVersion: "v1", items: PODS.items }).slice(0, -4);
  const capture = await readFolder({ "namespaces/shop/core/pods.yaml": text });
  expect(names(capture)).toEqual(["Pod/a", "Pod/b"]);
  expect(capture).toMatchObject({ listed: [], skipped: [{ reason: expect.stringContaining("may be cut off") }] });
});

describe("other layouts", () => {
  const LOG =
    "==== START logs for container main of pod shop/a ====\nkind: oops\n{\n==== END logs for container main of pod shop/a ====\n";
  const containerLogs = [{ namespace: "shop", pod: "a", container: "main", lastLines: ["kind: oops", "{"] }];

  test("cluster-info dump as a folder has whole lists, and a folder that only looks like it has none", async () => {
    const files = {
      "nodes.json": json(list("NodeList", [NODE])),
      "shop/pods.json": json(list("PodList", [bare("a")])),
      "shop/a/logs.txt": LOG,
    };
    const capture = await readFolder({
      ...files,
      "shop/replication-controllers.json": json(list("ReplicationControllerList", [])),
    });
    expect(listed(capture)).toEqual(["Node/", "Pod/shop", "ReplicationController/shop"]);
    expect(capture).toMatchObject({ containerLogs });
    expect(listed(await readFolder(files))).toEqual([]);
  });

  test("cluster-info dump on standard output", async () => {
    const empty = ["Event", "ReplicationController", "Service", "DaemonSet", "Deployment", "ReplicaSet"].map((kind) =>
      list(`${kind}List`, []),
    );
    const capture = await readFile(
      [list("NodeList", [NODE]), ...empty, list("PodList", [bare("a")])].map(json).join("") + LOG,
    );
    expect(names(capture)).toEqual(["Node/n1", "Pod/a"]);
    expect(listed(capture)).toEqual(expect.arrayContaining(["Node/", "Pod/shop", "Service/shop"]));
    expect(capture).toMatchObject({ containerLogs, skipped: [] });
  });

  test("an Insights archive and a sosreport, as one", async () => {
    const insights = folder({
      "config/node/n1.json": json(NODE),
      "config/pod/shop/a.json": json(bare("a")),
      "config/pod/shop/logs/a/main_current.log": "hello\n",
      "config/clusteroperator/dns.json": json({ metadata: { name: "dns" } }),
    });
    const sos = folder({
      "sosreport-n1/etc/kubernetes/manifests/etcd.yaml": yaml(pod("etcd")),
      "sosreport-n1/sos_commands/kubernetes/shop/kubectl_get_-o_json_pods": json(list("List", [pod("b")])),
      "sosreport-n1/sos_commands/logs/journalctl_--no-pager":
        "Jan 02 01:00:00 n1 crio[7]: dial tcp: lookup api-int on 10.0.0.2:53: i/o timeout\n",
    });
    const capture = await readDump([insights, sos]);
    expect(names(capture)).toEqual(["ClusterOperator/dns", "Node/n1", "Pod/a", "Pod/b"]);
    expect(capture).toMatchObject({
      listed: [],
      containerLogs: [{ lastLines: ["hello"] }],
      journal: [{ topic: "dns", node: "n1" }],
    });
  });
});

const CORPUS = "../shared/corpus/dumps";

describe.skipIf(!existsSync(CORPUS))("real dumps", () => {
  test("the must-gather of a healthy cluster gives no findings", async () => {
    const report = answer(await readDump([`${CORPUS}/must-gather-4.8-aws`]), {});
    expect(report).toMatchObject({ verdict: "healthy", findings: [], skipped: [], capturedAt: "2021-08-03T10:14:13Z" });
    expect(report.examined).toBeGreaterThan(100);
  });

  test("the support bundle gives the bad argument, and its redacted files are read", async () => {
    const capture = await readDump([`${CORPUS}/support-bundle-kurl`]);
    const { findings, skipped } = answer(capture, {});
    expect(findings.map(({ chain }) => [chain[0].object.name, chain.at(-1).reason])).toEqual([
      ["velero", "BadRevision"],
    ]);
    expect(JSON.stringify(findings[0].chain.at(-1))).toContain("server-junk");
    expect(skipped).toEqual([]);
    expect(capture.objects.map(({ kind }) => kind)).toContain("InstanceManager");
  });
});
