// The findings that none of the simulator's bugs brings about.
import { expect, test } from "vitest";
import { everyStepHasADeadline } from "./deadlines.ts";
import { acknowledgedWritesSurvive } from "./durability.ts";
import { everyWaitIsExplained } from "./explained.ts";
import { nodesAreUnharmed } from "./nodes.ts";
import { oneWriter } from "./one-writer.ts";
import { workloadsOutliveOutages } from "./outages.ts";
import { nothingVanishes } from "./records.ts";
import { whatIsNotAtRest } from "./rest.ts";

const NOTHING = { containers: [], writers: [], strayHostPaths: [], holdings: [], watches: [] };
const viewOf = (objects, more = {}) => ({
  ...NOTHING,
  nowMs: 0,
  calmMs: () => Infinity,
  hasImage: () => true,
  list: (collection) => objects[collection] ?? [],
  ...more,
});
const object = (kind, uid, metadata = {}, rest = {}) => ({ kind, metadata: { name: "a", uid, ...metadata }, ...rest });
const pod = (uid, metadata = {}, conditions = []) =>
  object("Pod", uid, metadata, { spec: { containers: [] }, status: { conditions } });
const waiting = (message) => [{ type: "Waiting", status: "True", reason: "Missing", message }];

test("a wait may be silent for 5 s of calm, and no longer", () => {
  const { look } = everyWaitIsExplained();
  const objects = { pods: [pod("1"), pod("2", { name: "explained" }, waiting("for something"))] };
  expect([0, 5000].flatMap((nowMs) => look(viewOf(objects, { nowMs })))).toEqual([]);
  expect(look(viewOf(objects, { nowMs: 5001, calmMs: () => 100 }))).toEqual([]);
  expect(look(viewOf(objects, { nowMs: 5001 }))).toEqual(["Pod a has waited without saying for what, for over 5 s"]);
});

test("a Lease that stands still is a missed heartbeat", () => {
  const { look } = everyStepHasADeadline();
  const lease = (renewTime) => object("Lease", "1", { namespace: "kube-node-lease" }, { spec: { renewTime } });
  const at = (nowMs, renewTime) => look(viewOf({ "leases.coordination.k8s.io": [lease(renewTime)] }, { nowMs }));
  expect([at(0, "early"), at(13_000, "late"), at(26_000, "late")].map(({ length }) => length)).toEqual([0, 0, 1]);
});

test("a record must not hold the secret", () => {
  const record = { object: { uid: "1" }, requestedBy: "admin", requestedAt: "now", cause: { message: "asked" } };
  const deleted = (lastState) =>
    nothingVanishes("hush").changed({ collection: "pods", old: pod("1"), record: { ...record, lastState } });
  expect([deleted({}), deleted({ data: btoa("hush") })]).toEqual([[], ["the record of Pod a holds a secret"]]);
});

test("a member's container counts after its pod has gone", () => {
  const { look } = oneWriter();
  const member = (uid) => pod(uid, { ownerReferences: [{ kind: "StatefulSet", controller: true }] });
  const containers = ["1", "2"].map((podUid) => ({ podUid, node: `node-${podUid}` }));
  expect(look(viewOf({ pods: [member("1")] }, { containers: containers.slice(0, 1) }))).toEqual([]);
  expect(look(viewOf({ pods: [member("2")] }, { containers }))).toEqual([
    "Pod a runs as both 1 on node-1 and 2 on node-2",
  ]);
});

test("only a pod that is being deleted may have a container stopped", () => {
  const pods = [pod("1"), pod("2", { deletionTimestamp: "now" })];
  expect(workloadsOutliveOutages().look(viewOf({ pods }, { signalled: ["1", "2"] }))).toHaveLength(1);
});

test("two nodes may not share a host name", () => {
  const nodes = ["a", "b"].map((name) =>
    object("Node", name, { name, labels: { "kubernetes.io/hostname": "localhost" } }),
  );
  expect(nodesAreUnharmed().look(viewOf({ nodes }))).toEqual(["the host name localhost is that of both a and b"]);
});

test("an acknowledged version may be overwritten, but not undone", () => {
  const [older, newer] = ["9", "10"].map((resourceVersion) => object("ConfigMap", "1", { resourceVersion }));
  const look = (stored, written) =>
    acknowledgedWritesSurvive().look(viewOf({ configmaps: stored }, { acknowledged: [written] }));
  expect([look([newer], older), look([older], newer), look([], older)].map(({ length }) => length)).toEqual([0, 1, 1]);
});

test("a blocker has to exist, and what a node holds has to be for a pod", () => {
  const stuck = pod("1", { namespace: "n" }, waiting("settings not found"));
  stuck.spec.volumes = [{ configMap: { name: "settings" } }];
  const objects = { pods: [stuck], namespaces: [object("Namespace", "2", { name: "n" })] };
  expect(whatIsNotAtRest(viewOf(objects))).toEqual([]);
  const configmaps = [object("ConfigMap", "3", { namespace: "n", name: "settings" })];
  const holdings = [{ what: "the address", podUid: "gone" }];
  expect(whatIsNotAtRest(viewOf({ ...objects, configmaps }, { holdings }))).toEqual([
    expect.stringContaining("names no true blocker"),
    "the address of gone is left over",
  ]);
});
