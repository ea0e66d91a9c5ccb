// What no scenario causes: states that look like trouble and are none, and evidence that a test cluster does not give.
import { expect, test } from "vitest";
import { emptyCapture } from "../capture.ts";
import { answer } from "../report.ts";

const NOW_MS = Date.parse("2026-03-01T12:00:00Z");
const ago = (seconds) => new Date(NOW_MS - seconds * 1000).toISOString();
const WEB = { apiVersion: "v1", kind: "Pod", namespace: "shop", name: "web" };

const object = (apiVersion, kind, metadata, rest = {}) => ({
  apiVersion,
  kind,
  metadata: { uid: `uid-${metadata.name}`, creationTimestamp: ago(9000), ...metadata },
  ...rest,
});

const node = (name, status, seconds) =>
  object(
    "v1",
    "Node",
    { name },
    { spec: {}, status: { conditions: [{ type: "Ready", status, lastTransitionTime: ago(seconds) }] } },
  );

const request = (name, seconds, status) =>
  object(
    "certificates.k8s.io/v1",
    "CertificateSigningRequest",
    { name, creationTimestamp: ago(seconds) },
    { spec: { signerName: "kubernetes.io/kubelet-serving", username: "system:node:a", request: "" }, status },
  );

const record = (name, reason, seconds, causedBy) => ({
  object: { ...WEB, name, uid: `uid-${name}` },
  requestedBy: "someone",
  requestedAt: ago(seconds),
  cause: { reason, message: "", causedBy },
  lastState: { metadata: {} },
});

const findingsOf = (parts, question = {}) => answer({ ...emptyCapture(NOW_MS), ...parts }, question).findings;
const causesOf = (parts, question) => findingsOf(parts, question).map(({ chain }) => chain.at(-1).reason);

test("nodes that go silent together are one finding, and one that went long before is another", () => {
  const objects = [
    node("a", "Unknown", 100),
    node("b", "Unknown", 110),
    node("c", "Unknown", 5000),
    node("d", "True", 9000),
  ];
  expect(causesOf({ objects })).toEqual(["NodesSilentTogether", "NodeSilent"]);
});

test("a journal's line explains a silence only if it is of that time", () => {
  const journal = (seconds) => [{ topic: "dns", node: "a", atMs: NOW_MS - seconds * 1000, text: "", source: "" }];
  const objects = [node("a", "Unknown", 100)];
  expect(causesOf({ objects, journal: journal(130) })).toEqual(["NodeCannotResolve"]);
  expect(causesOf({ objects, journal: journal(8000) })).toEqual(["NodeSilent"]);
});

test("two reboots are two machines only if no kubelet started between them", () => {
  const event = (reason, message, seconds) =>
    object(
      "v1",
      "Event",
      { namespace: "default", name: message },
      { involvedObject: { kind: "Node", name: "a" }, reason, message, lastTimestamp: ago(seconds) },
    );
  const objects = [node("a", "True", 50), event("Rebooted", "one", 300), event("Rebooted", "two", 60)];
  expect(causesOf({ objects })).toEqual(["NodeNameShared"]);
  expect(causesOf({ objects: [...objects, event("Starting", "kubelet", 61)] })).toEqual([]);
});

test("a node's pending request matters only while it is its newest", () => {
  expect(causesOf({ objects: [request("old", 900)] })).toEqual(["NodeRequestPending"]);
  expect(causesOf({ objects: [request("old", 900), request("new", 500, { certificate: "x" })] })).toEqual([]);
});

test("a finalizer is no fault at first, and removing it is never the first advice", () => {
  const held = (seconds, finalizer) =>
    object("v1", "ConfigMap", {
      namespace: "shop",
      name: "c",
      deletionTimestamp: ago(seconds),
      finalizers: [finalizer],
    });
  const listed = [{ group: "apps", kind: "Deployment" }];
  for (const finalizer of ["example.com/vault", "orphan"]) {
    expect(findingsOf({ objects: [held(5, finalizer)], listed })).toEqual([]);
    const [{ fixes }] = findingsOf({ objects: [held(500, finalizer)], listed });
    expect(fixes.findIndex(({ command }) => command.includes('"remove"'))).toBe(fixes.length - 1);
    expect(fixes[0].risk).toBe("none");
  }
});

test("an audit log names who asked for a deletion, and not the node that completed it", () => {
  const entry = (user, verb) => ({
    verb,
    resource: "pods",
    namespace: "shop",
    name: "web",
    user,
    atMs: NOW_MS,
    source: "audit.log:1",
  });
  const audit = [entry("admin", "evict"), entry("system:node:a", "delete")];
  expect(findingsOf({ audit }, { object: WEB })).toMatchObject([
    { verdict: "deleted", chain: [{ says: expect.stringContaining("by admin, by eviction") }] },
  ]);
});

test("events about a pod that a dump lacks do not make it deleted", () => {
  const killing = object("v1", "Event", { namespace: "shop", name: "e" }, { involvedObject: WEB, reason: "Killing" });
  expect(findingsOf({ objects: [killing] }, { object: WEB })[0].verdict).toBe("unknown");
  expect(findingsOf({ objects: [killing], listed: [{ group: "", kind: "Pod" }] }, { object: WEB })[0].verdict).toBe(
    "deleted",
  );
});

test("the overview tells of many pods lost in the last day, and not of those that were meant to go", () => {
  const many = (reason, seconds) => ({ deletions: [..."abcdef"].map((name) => record(name, reason, seconds)) });
  expect(findingsOf(many("TaintEviction", 600)).map(({ affected }) => affected.length)).toEqual([6]);
  expect(findingsOf(many("TaintEviction", 200_000))).toEqual([]);
  expect(findingsOf(many("ScaleDown", 600))).toEqual([]);
});

test("records that name each other as their cause still give an answer", () => {
  const deletions = [record("web", "OwnerDeleted", 9, { ...WEB, name: "db" }), record("db", "OwnerDeleted", 9, WEB)];
  expect(findingsOf({ deletions }, { object: WEB })[0].verdict).toBe("deleted");
});

test.for([
  ["its name cannot be looked up, because no name server answers", "RegistryUnreachable"],
  ["there is no route to it", "RegistryUnreachable"],
  ["the connection was cut", "RegistryUnreachable"],
  ["nothing arrived for 60 s", "RegistryUnreachable"],
  ["registry.test speaks plain HTTP", "RegistryNotTrusted"],
])("a pull that Underway's own node fails with %j is blamed on the registry", ([message, reason]) => {
  const spec = { nodeName: "a", containers: [{ name: "main", image: "registry.test/web:1" }] };
  const containerStatuses = [{ name: "main", state: { waiting: { reason: "ErrImagePull", message } } }];
  const status = { phase: "Pending", containerStatuses };
  const pod = object("v1", "Pod", { namespace: "shop", name: "web" }, { spec, status });
  expect(causesOf({ objects: [node("a", "True", 9000), pod] })).toEqual([reason]);
});
