import { expect, test } from "vitest";
import { decide, readyFor, stored, storedNode, storedPod } from "../../../test/support/decisions.ts";
import { systemClock } from "../../model/clock.ts";
import { Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { endpointsController } from "../endpoints/controller.ts";
import { endpointSliceController } from "./controller.ts";

const controller = endpointSliceController(systemClock);
const labels = { app: "web" };
const serviceOf = (spec) =>
  stored(Service, "web", { spec: { selector: labels, ports: [{ port: 80, protocol: "TCP" }], ...spec } });
const podsOf = (count) =>
  Array.from({ length: count }, (_, n) =>
    storedPod(`web-${n}`, {
      metadata: { labels },
      spec: { nodeName: "n" },
      status: { ...readyFor(1), podIP: `10.0.${n >> 8}.${n & 255}` },
    }),
  );
const slicesFor = (service, others) =>
  decide(controller, service, others)
    .of("create")
    .map(({ draft }, n) => stored(EndpointSlice, `web-${n}`, draft));

test("a slice holds a hundred endpoints, and one pod's change rewrites one slice", () => {
  const pods = podsOf(250);
  const slices = slicesFor(serviceOf(), pods);
  expect(slices.map(({ endpoints }) => endpoints.length)).toEqual([100, 100, 50]);
  expect(decide(controller, serviceOf(), [...pods, ...slices]).actions).toEqual([]);
  expect(decide(controller, serviceOf(), [...pods.slice(1), ...slices]).actions).toMatchObject([
    { type: "update" },
    { step: { forMs: expect.any(Number) } },
  ]);
  expect(decide(controller, serviceOf(), [...podsOf(251), ...slices]).actions).toMatchObject([
    { type: "update" },
    { step: { forMs: expect.any(Number) } },
  ]);
});

test("with no pods one empty slice is kept, and with no selector none", () => {
  const slices = slicesFor(serviceOf(), podsOf(150));
  expect(decide(controller, serviceOf(), slices).actions).toMatchObject([
    { type: "update", object: { endpoints: [], ports: [] } },
    { type: "delete" },
  ]);
  expect(decide(controller, serviceOf({ selector: undefined }), slices).deleted).toEqual(["web-0", "web-1"]);
});

test("an endpoint has its node's zone, and hints if the Service prefers close ones", () => {
  const node = storedNode("n", { labels: { "topology.kubernetes.io/zone": "east" } });
  const [{ endpoints }] = slicesFor(serviceOf({ trafficDistribution: "PreferClose" }), [node, ...podsOf(1)]);
  expect(endpoints).toMatchObject([{ zone: "east", hints: { forZones: [{ name: "east" }] } }]);
});

test("an Endpoints object stops at a thousand addresses, and says so", () => {
  const [{ draft }] = decide(endpointsController(systemClock), serviceOf(), podsOf(1001)).of("create");
  expect(draft.subsets[0].addresses).toHaveLength(1000);
  expect(draft.metadata.annotations).toEqual({ "endpoints.kubernetes.io/over-capacity": "truncated" });
});
