import { expect, test } from "vitest";
import {
  decide,
  NOW_MS,
  readyFor,
  secondsAgo,
  stored,
  storedNode,
  storedPod,
} from "../../../test/support/decisions.ts";
import { Deployment, ReplicaSet, StatefulSet } from "../../model/generated/apps-v1.ts";
import { Event, Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import {
  IDLE_AFTER,
  IDLED_AT,
  idlingWarnings,
  isIdled,
  PREVIOUS_SCALE,
  QUIET_SERVICES,
  quietToken,
  UNIDLE_TARGETS,
  WOKEN_AT,
} from "../../model/idling.ts";
import { controlledBy, referenceTo } from "../../model/object.ts";
import { idlingController } from "./controller.ts";

const MARK = secondsAgo(5);
const labels = { app: "web" };
const WEB = { kind: "Deployment", name: "web", group: "apps", replicas: 3 };

const service = (annotations, name = "web") =>
  stored(Service, name, { metadata: { annotations }, spec: { selector: labels } });
const marked = (target = WEB) => service({ [IDLED_AT]: MARK, [UNIDLE_TARGETS]: JSON.stringify([target]) });
const workload = (resource, replicas, metadata = {}) =>
  stored(resource, resource === ReplicaSet ? "web-1" : "web", {
    metadata,
    spec: { replicas },
    status: { observedGeneration: 1 },
  });
const deployment = (replicas, generation = 1) => workload(Deployment, replicas, { generation });
const set = (generation = 1) => workload(ReplicaSet, 3, { generation, ownerReferences: [controlledBy(deployment(3))] });
const pod = ({ owner = set(), metadata, ...rest } = {}) =>
  storedPod("web-1-a", {
    metadata: { labels, ownerReferences: [controlledBy(owner)], ...metadata },
    status: readyFor(60),
    ...rest,
  });
const slice = stored(EndpointSlice, "web", {
  metadata: { labels: { "kubernetes.io/service-name": "web" } },
  endpoints: [{ conditions: { ready: true }, targetRef: referenceTo(pod()) }],
});
const needPods = (fields = { metadata: { annotations: { [IDLED_AT]: MARK } } }) =>
  stored(Event, "need", { reason: "NeedPods", involvedObject: referenceTo(service()), ...fields });

/** Decides until the Service's annotations stay as they are, in a world that does not otherwise change. */
function settle(subject, others, options?) {
  const actions = [];
  for (;;) {
    const decision = idlingController.selects(subject) ? decide(idlingController, subject, others, options) : {};
    actions.push(...(decision.actions ?? []));
    const own = decision.actions?.find(({ object }) => object === subject);
    const entries = Object.entries({ ...subject.metadata.annotations, ...own?.patch.metadata.annotations });
    subject = service(Object.fromEntries(entries.filter(([, value]) => value !== null)));
    const scales = actions.filter((each) => each.options?.subresource).map(({ patch }) => patch.spec.replicas);
    if (!own || scales.length > 0) return { service: subject, wait: decision.wait, scales, actions };
  }
}

const asleep = () => settle(marked(), [deployment(0)]).service;
const waking = () => settle(asleep(), [deployment(0), needPods()]).service;

test("a Service sleeps until an Event asks for pods after its mark", () => {
  const scalesAfter = (...events) => settle(marked(), [deployment(0), ...events]).scales;
  expect(scalesAfter()).toEqual([]);
  expect(scalesAfter(needPods({ lastTimestamp: secondsAgo(6) }))).toEqual([]);
  expect(scalesAfter(needPods({ metadata: { annotations: { [IDLED_AT]: secondsAgo(6) } } }))).toEqual([]);
  expect(scalesAfter(needPods({ lastTimestamp: MARK }))).toEqual([3]);
  expect(scalesAfter(needPods())).toEqual([3]);
});

test("traffic between the mark and the scale to zero leaves the mark, and wakes afterwards", () => {
  const early = settle(marked(), [deployment(3), set(), pod(), slice, needPods()]);
  expect(early).toMatchObject({ scales: [], wait: { reason: "ScaleDownPending", deadlineMs: NOW_MS + 30_000 } });
  expect(settle(early.service, [deployment(0, 2), needPods()]).scales).toEqual([3]);
  const abandoned = settle(early.service, [deployment(3), set(), pod(), slice], { nowMs: NOW_MS + 30_000 });
  expect(isIdled(abandoned.service)).toBe(false);
});

test("the mark stays until a pod is ready that no controller is about to delete", () => {
  const waitWith = (...others) => settle(waking(), [deployment(3), ...others]).wait?.message;
  expect(waitWith()).toBe(`Idled at ${MARK}, woken at ${secondsAgo(0)}. Deployment web has no pod yet`);
  expect(waitWith(set(), pod())).toMatch(/Pod web-1-a is not ready/);
  expect(waitWith(set(2), pod(), slice)).toBeDefined();
  expect(waitWith(set(), pod({ metadata: { deletionTimestamp: MARK } }), slice)).toBeDefined();
  const { annotations } = settle(waking(), [deployment(3), set(), pod(), slice]).service.metadata;
  expect(annotations).toEqual({ [WOKEN_AT]: secondsAgo(0) });
});

test("a target that someone has scaled up keeps that scale, and leaves no mark behind", () => {
  const { scales, service: after } = settle(asleep(), [deployment(1), set(), pod(), slice]);
  expect([scales, isIdled(after)]).toEqual([[], false]);
});

test("a DeploymentConfig loses the marks that oc gave it", () => {
  const config = (replicas) => workload(DeploymentConfig, replicas, { annotations: { [IDLED_AT]: MARK } });
  const target = { ...WEB, kind: "DeploymentConfig", group: "apps.openshift.io" };
  const woken = settle(marked(target), [config(0), needPods()]).service;
  expect(settle(woken, [config(3)]).actions).toMatchObject([
    { resource: DeploymentConfig, patch: { metadata: { annotations: { [IDLED_AT]: null, [PREVIOUS_SCALE]: null } } } },
  ]);
});

test("a pod with a claim has stopped before its successor is asked for", () => {
  const writer = pod({ spec: { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] } });
  const others = [deployment(0), set(), needPods()];
  expect(settle(asleep(), [...others, writer])).toMatchObject({ scales: [], wait: { reason: "PodStopping" } });
  expect(settle(asleep(), [...others, pod()]).scales).toEqual([3]);
});

test("a mark with nothing to wake is removed, with a warning", () => {
  const garbled = ["{", "null", '[{"kind":"Deployment"}]'].map((text) =>
    service({ [IDLED_AT]: MARK, [UNIDLE_TARGETS]: text }),
  );
  for (const subject of [...garbled, service({ [IDLED_AT]: MARK }), asleep(), waking()]) {
    const { service: after, actions } = settle(subject, [needPods()]);
    expect([isIdled(after), actions.at(-1).notice.reason]).toEqual([false, "NothingToWake"]);
  }
  for (const each of [...garbled, service({ [IDLE_AFTER]: "30" })]) expect(idlingWarnings(each)).toHaveLength(1);
});

const watched = service({ [IDLE_AFTER]: "30m" });
function node(name, report, status = "True") {
  const base = storedNode(name, { status: { conditions: [{ type: "Ready", status }] } });
  return { ...base, metadata: { ...base.metadata, annotations: { [QUIET_SERVICES]: report } } };
}

test("a Service is idled, with its siblings, once every node that counts has found it quiet", () => {
  const running = [deployment(3), set(), pod({ spec: { nodeName: "a" } }), service({}, "sibling")];
  const token = quietToken(watched);
  const earlier = quietToken(service({ [IDLE_AFTER]: "30m", [WOKEN_AT]: MARK }));
  const among = (...nodes) => settle(watched, [...running, ...nodes]);
  expect(among(node("a", token), node("b", "")).actions).toEqual([]);
  expect(among(node("a", token), node("b", earlier)).actions).toEqual([]);
  expect(among(node("a", token, "Unknown"), node("b", token)).actions).toEqual([]);
  const { actions, scales, service: after } = among(node("a", `other,${token}`), node("b", "", "Unknown"));
  expect(actions.map(({ object }) => object?.metadata.name)).toEqual(["web", "sibling", "web", undefined]);
  expect([scales, JSON.parse(after.metadata.annotations[UNIDLE_TARGETS])]).toEqual([[0], [WEB]]);
});

test("a quiet Service says why its pods cannot be idled", () => {
  const { wait } = settle(watched, [pod({ owner: workload(StatefulSet, 1) }), node("a", quietToken(watched))]);
  expect(wait).toMatchObject({ reason: "CannotIdle", message: expect.stringContaining("belongs to a StatefulSet") });
});
