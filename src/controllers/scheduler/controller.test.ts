import { describe, expect, test } from "vitest";
import { decide, NOW_MS, secondsAgo, stored, storedNode, storedPod } from "../../../test/support/decisions.ts";
import { Namespace } from "../../model/generated/core-v1.ts";
import { PodDisruptionBudget } from "../../model/generated/policy-v1.ts";
import { worldOf } from "../../reconcile/snapshot.ts";
import { scheduler } from "./controller.ts";

const ZONE = "topology.kubernetes.io/zone";
const chosen = (pod, others) => decide(scheduler, pod, others).of("post")[0]?.body.target.name;
const on = (nodeName, name, { spec, ...rest } = {}) => storedPod(name, { spec: { nodeName, ...spec }, ...rest });
const zones = ["a", "b"].map((name) => storedNode(name, { labels: { [ZONE]: name } }));
const web = { labels: { app: "web" } };
const webTerm = { topologyKey: ZONE, labelSelector: { matchLabels: web.labels } };
const required = (kind, term) => ({ affinity: { [kind]: { requiredDuringSchedulingIgnoredDuringExecution: [term] } } });

describe("filters", () => {
  test("a pod that fits nowhere is told so once, in upstream's words", () => {
    const nodes = [
      storedNode("small"),
      storedNode("cordoned", { spec: { unschedulable: true } }),
      storedNode("tainted", { spec: { taints: [{ key: "a", effect: "NoSchedule" }] } }),
    ];
    const pod = storedPod("big", { cpu: "3" });
    const { wait, status, actions } = decide(scheduler, pod, nodes);
    expect(wait.message).toBe(
      "0/3 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable. " +
        "no new claims to deallocate, preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling.",
    );
    expect(actions).toMatchObject([{ notice: { reason: "FailedScheduling" } }]);
    expect(decide(scheduler, { ...pod, status }, nodes)).toMatchObject({ actions: [], status });
  });

  test("a finished pod holds no room, but a terminating one and one that is shrinking do", () => {
    const fitsBeside = (other) => chosen(storedPod("new", { cpu: "1" }), [storedNode("n"), on("n", "other", other)]);
    expect(fitsBeside({ cpu: "2", status: { phase: "Succeeded" } })).toBe("n");
    expect(fitsBeside({ cpu: "2", metadata: { deletionTimestamp: secondsAgo(0) } })).toBeUndefined();
    expect(
      fitsBeside({ cpu: "1", status: { containerStatuses: [{ allocatedResources: { cpu: "2" } }] } }),
    ).toBeUndefined();
  });

  test("of pods that want only each other, the first goes anywhere and the next follows", () => {
    const pod = storedPod("new", { metadata: web, spec: required("podAffinity", webTerm) });
    expect(chosen(pod, zones)).toBe("a");
    expect(chosen(pod, [...zones, on("b", "first", { metadata: web })])).toBe("b");
  });

  test("a term reaches other namespaces only by naming or selecting them", () => {
    const others = [
      ...zones,
      stored(Namespace, "far", { metadata: { labels: { team: "x" } } }),
      on("b", "there", { metadata: { ...web, namespace: "far" } }),
    ];
    const withTerm = (more) =>
      chosen(storedPod("new", { spec: required("podAffinity", { ...webTerm, ...more }) }), others);
    expect(withTerm({})).toBeUndefined();
    expect(withTerm({ namespaceSelector: { matchLabels: { team: "y" } } })).toBeUndefined();
    expect(withTerm({ namespaceSelector: { matchLabels: { team: "x" } } })).toBe("b");
    expect(withTerm({ namespaceSelector: {} })).toBe("b");
    expect(withTerm({ namespaces: ["far"] })).toBe("b");
  });

  test("minDomains counts the domains that do not exist as empty", () => {
    const others = [...zones, on("a", "one", { metadata: web }), on("b", "two", { metadata: web })];
    const withMinimum = (minDomains) => {
      const constraint = { ...webTerm, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", minDomains };
      return chosen(storedPod("new", { metadata: web, spec: { topologySpreadConstraints: [constraint] } }), others);
    };
    expect(withMinimum(2)).toBe("a");
    expect(withMinimum(3)).toBeUndefined();
  });
});

describe("scores", () => {
  const preferred = [{ weight: 1, podAffinityTerm: webTerm }];
  const soft = { ...webTerm, maxSkew: 1, whenUnsatisfiable: "ScheduleAnyway" };

  test.each([
    ["the emptier node", {}, [on("a", "load", { cpu: "1" })]],
    [
      "the node with preferred company",
      { affinity: { podAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferred } } },
      [on("b", "web", { metadata: web })],
    ],
    [
      "the node without disliked company",
      { affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferred } } },
      [on("a", "web", { metadata: web }), on("b", "load", { cpu: "1" })],
    ],
    [
      "the zone with fewer of its kind",
      { topologySpreadConstraints: [soft] },
      [on("a", "web", { metadata: web }), on("b", "load", { cpu: "1" })],
    ],
  ])("a pod takes %s", (_title, spec, pods) => {
    expect(chosen(storedPod("new", { spec }), [...zones, ...pods])).toBe("b");
  });

  test("a PreferNoSchedule taint makes a node the last resort", () => {
    const discouraged = storedNode("a", { spec: { taints: [{ key: "k", effect: "PreferNoSchedule" }] } });
    expect(chosen(storedPod("new"), [discouraged, storedNode("b")])).toBe("b");
    expect(chosen(storedPod("new"), [discouraged])).toBe("a");
  });
});

describe("preemption", () => {
  const urgent = storedPod("urgent", { cpu: "1", spec: { priority: 10 } });
  const lesser = (node, name, priority, metadata) => on(node, name, { cpu: "1", spec: { priority }, metadata });

  test("takes the fewest and least important pods, and records for whom", () => {
    const pods = [lesser("a", "a5", 5), lesser("a", "a6", 6), lesser("b", "b1", 1), lesser("b", "b9", 9)];
    const decision = decide(scheduler, urgent, [...zones, ...pods]);
    expect(decision.deleted).toEqual(["b1"]);
    expect(decision.of("delete")[0].options.cause).toMatchObject({ reason: "Preempted", causedBy: { name: "urgent" } });
    expect(decision).toMatchObject({ status: { nominatedNodeName: "b" }, wait: { reason: "Preempting" } });
  });

  test("spares a pod that a budget protects, unless there is no other way", () => {
    const budget = stored(PodDisruptionBudget, "web", {
      spec: { selector: webTerm.labelSelector },
      status: { disruptionsAllowed: 0 },
    });
    const victimsBeside = (other) =>
      decide(scheduler, urgent, [storedNode("a"), budget, lesser("a", "guarded", 1, web), other]).deleted;
    expect(victimsBeside(lesser("a", "other", 5))).toEqual(["other"]);
    expect(victimsBeside(lesser("a", "other", 10))).toEqual(["guarded"]);
  });

  test("takes no more pods while its victims are leaving, and the room is kept", () => {
    const nominated = { ...urgent, status: { nominatedNodeName: "a" } };
    const others = [storedNode("a"), lesser("a", "stays", 2)];
    const waiting = decide(scheduler, nominated, [
      ...others,
      lesser("a", "leaving", 1, { deletionTimestamp: secondsAgo(0) }),
    ]);
    expect(waiting).toMatchObject({ deleted: [], status: { nominatedNodeName: "a" } });
    expect(waiting.wait.message).toBe("Waiting for pods of lower priority to leave node a: ns/leaving");
    expect(chosen(storedPod("opportunist", { cpu: "1" }), [...others, nominated])).toBeUndefined();
  });

  test("removes a pod that is in the way only by anti-affinity", () => {
    const aloof = storedPod("aloof", { spec: { priority: 10, ...required("podAntiAffinity", webTerm) } });
    expect(decide(scheduler, aloof, [zones[0], lesser("a", "web", 5, web), lesser("a", "other", 1)]).deleted).toEqual([
      "web",
    ]);
  });
});

test("a pod whose binding is in flight counts as placed, and only once", () => {
  const beside = (first, second, { isShown = false } = {}) => {
    const { outcome } = decide(scheduler, storedPod("first", first), zones);
    expect(outcome.spec.nodeName).toBe("a");
    const others = [isShown ? outcome : storedPod("first", first), ...zones.slice(0, 1)];
    return !!decide(scheduler, storedPod("second", second), others, { foreseen: [outcome] }).outcome;
  };
  const shuns = { spec: required("podAntiAffinity", webTerm) };
  expect(beside({ cpu: "1" }, { cpu: "2" })).toBe(false);
  expect(beside({ cpu: "1" }, { cpu: "1" }, { isShown: true })).toBe(true);
  expect(beside({ metadata: web }, shuns)).toBe(false);
  expect(beside(shuns, { metadata: web })).toBe(false);
});

describe("a large cluster", () => {
  const many = (count, more = () => ({})) => Array.from({ length: count }, (_, n) => storedNode(`n-${n}`, more(n)));

  test("the one node that fits is found, wherever it is", () => {
    const nodes = many(300);
    for (const { metadata } of nodes.filter((_, n) => n % 23 === 0))
      expect(chosen(storedPod("new", { spec: { nodeSelector: metadata.labels } }), nodes)).toBe(metadata.name);
  });

  test("placing a pod reads as much of 2,000 nodes as of 200, and a daemon's reads only its own", () => {
    const readsOf = (pod, count) => {
      const world = worldOf([pod, ...many(count)], NOW_MS);
      expect(scheduler.decide(pod, world).actions[0].type).toBe("post");
      return world.reads.length;
    };
    expect(readsOf(storedPod("new"), 2000)).toBe(readsOf(storedPod("new"), 200));
    const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["n-0"] }] }];
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
    expect(readsOf(storedPod("daemon", { spec: { affinity } }), 2000)).toBe(readsOf(storedPod("new"), 1));
  });

  test("replicas are spread over zones whose nodes registered one zone after another", () => {
    const nodes = many(900, (n) => ({ labels: { [ZONE]: `zone-${Math.floor(n / 300)}` } }));
    const metadata = { ownerReferences: [{ uid: "set", controller: true }] };
    const placed = [];
    for (let n = 0; n < 6; n++)
      placed.push(on(chosen(storedPod(`new-${n}`, { metadata }), [...nodes, ...placed]), `old-${n}`, { metadata }));
    const zonesTaken = placed.map(({ spec }) => Math.floor(Number(spec.nodeName.slice(2)) / 300));
    expect(zonesTaken.toSorted()).toEqual([0, 0, 1, 1, 2, 2]);
  });
});
