import { expect, test } from "vitest";
import { PUBLISHED_PORTS } from "../../model/load-balancer.ts";
import { worldOf } from "../../reconcile/snapshot.ts";
import { loadBalancerController } from "./controller.ts";

const service = ({ spec = {}, annotation = undefined as string | undefined, status = {} } = {}) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { namespace: "shop", name: "web", uid: "u", annotations: { [PUBLISHED_PORTS]: annotation } },
  spec: { type: "LoadBalancer", ports: [{ port: 80, protocol: "TCP" }], ...spec },
  status,
});
const node = (name: string, report: string, ready = "True") => ({
  apiVersion: "v1",
  kind: "Node",
  metadata: { name, annotations: { [PUBLISHED_PORTS]: report } },
  spec: {},
  status: { conditions: [{ type: "Ready", status: ready }] },
});
const decide = (subject: any, ...nodes: any[]) => loadBalancerController.decide(subject, worldOf(nodes, 0));
const announced = { loadBalancer: { ingress: [{ ip: "127.0.0.1", ipMode: "Proxy" }] } };
const annotating = (value: string | null) => ({
  actions: [expect.objectContaining({ patch: { metadata: { annotations: { [PUBLISHED_PORTS]: value } } } })],
});

test("a Service that no node reports waits, whatever else is written on the Nodes", () => {
  const nodes = ["{", "[]", '{"u":{"80":"x"}}', '{"u":{"81":81}}', '{"v":{"80":80}}'].map((each, n) =>
    node(`n${n}`, each),
  );
  const { wait, status } = decide(service({ status: announced }), ...nodes);
  expect([wait?.reason, status]).toEqual(["NotPublished", { loadBalancer: {} }]);
});

test("a port that differs is written down before the address is announced", () => {
  const publisher = node("a", '{"u":{"80":4000}}');
  expect(decide(service(), publisher)).toEqual(annotating('{"80":4000}'));
  expect(decide(service({ annotation: '{"80":4000}' }), publisher)).toMatchObject({ status: announced });
});

test("the node with the Service's own port is announced while it is ready", () => {
  const other = node("a", '{"u":{"80":4000}}');
  expect(decide(service(), other, node("b", '{"u":{"80":80}}'))).toMatchObject({ status: announced });
  expect(decide(service(), other, node("b", '{"u":{"80":80}}', "Unknown"))).toEqual(annotating('{"80":4000}'));
});

test("another balancer's Service is left alone, and one of another type loses the annotation", () => {
  const publisher = node("a", '{"u":{"80":4000}}');
  expect(loadBalancerController.selects!(service({ spec: { loadBalancerClass: "other" } }) as any)).toBe(false);
  const foreign = service({ status: { loadBalancer: { ingress: [{ ip: "192.0.2.1" }] } } });
  expect(decide(foreign, publisher)).toEqual({ actions: [] });
  expect(decide(service({ spec: { type: "NodePort" }, annotation: "{}" }), publisher)).toEqual(annotating(null));
});
