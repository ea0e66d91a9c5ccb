import { expect } from "vitest";
import { Endpoints, Pod, Service } from "../../src/model/generated/core-v1.ts";
import { EndpointSlice } from "../../src/model/generated/discovery-v1.ts";
import { equal } from "../../src/model/json.ts";
import { behaviour, podSpec } from "../support/behaviour.ts";

/** Waits until a Service's slices list exactly these `address:port` pairs, each with the conditions that are true. */
function untilListed(t, service, expected) {
  const linesOf = ({ endpoints, ports }) =>
    (endpoints ?? []).flatMap(({ addresses, conditions }) => {
      const states = ["ready", "serving", "terminating"].filter((state) => conditions[state]);
      return (ports ?? []).map(({ port }) => [`${addresses}:${port}`, ...states].join(" "));
    });
  const selection = { labelSelector: `kubernetes.io/service-name=${service}` };
  return t.untilList(EndpointSlice, selection, (slices) =>
    equal(slices.flatMap(linesOf).toSorted(), expected.toSorted()),
  );
}

const service = (name, spec) => ({
  metadata: { name },
  spec: { selector: { app: "web" }, ports: [{ port: 80 }], ...spec },
});

behaviour("a Service with a selector has Endpoints and a slice, even empty, until it is deleted", [197], async (t) => {
  await t.create(Service, service("web"));
  await t.until(Endpoints, "web");
  const [slice] = await t.untilList(EndpointSlice, {}, (slices) => slices.length === 1);
  expect(slice.metadata).toMatchObject({
    labels: {
      "kubernetes.io/service-name": "web",
      "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    },
    ownerReferences: [{ kind: "Service", name: "web" }],
  });

  await t.remove(Service, "web");
  await t.untilGone(Endpoints, "web");
  await t.untilList(EndpointSlice, {}, (slices) => slices.length === 0);
});

behaviour("endpoints follow their pods' named ports, readiness, hostnames and termination", [196], async (t) => {
  const start = async (name, containerPort, spec, container) => {
    const ports = [{ name: "http", containerPort }];
    await t.create(Pod, { metadata: { name, labels: { app: "web" } }, spec: podSpec({ ports, ...container }, spec) });
    return (await t.until(Pod, name, ({ status }) => status.phase === "Running" && status.podIP)).status.podIP;
  };
  await t.create(Service, service("web", { ports: [{ port: 80, targetPort: "http" }] }));
  await t.create(Service, service("all", { clusterIP: "None", publishNotReadyAddresses: true }));
  const [ready, unready] = await Promise.all([
    // This one ignores SIGTERM, and so goes on serving while it terminates.
    start("ready", 3000, { terminationGracePeriodSeconds: 600 }, { command: ["sleep", "3600"] }),
    start("unready", 3001, {
      hostname: "second",
      subdomain: "all",
      readinessGates: [{ conditionType: "example.com/never" }],
    }),
  ]);
  t.cleanUp(() => t.remove(Pod, "ready", { gracePeriodSeconds: 1 }));

  await untilListed(t, "web", [`${ready}:3000 ready serving`, `${unready}:3001`]);
  const [all] = await untilListed(t, "all", [`${ready}:80 ready serving`, `${unready}:80 ready`]);
  expect(all.endpoints).toContainEqual(
    expect.objectContaining({ hostname: "second", targetRef: expect.objectContaining({ name: "unready" }) }),
  );
  const { subsets } = await t.until(
    Endpoints,
    "web",
    (it) => it.subsets?.length === 2 && it.subsets.some(({ addresses }) => addresses),
  );
  expect(subsets.toSorted((a, b) => a.ports[0].port - b.ports[0].port)).toMatchObject([
    { addresses: [{ ip: ready, targetRef: { kind: "Pod", name: "ready" } }], ports: [{ port: 3000 }] },
    { notReadyAddresses: [{ ip: unready }], ports: [{ port: 3001 }] },
  ]);

  await t.remove(Pod, "ready");
  await untilListed(t, "web", [`${ready}:3000 serving terminating`, `${unready}:3001`]);
  await t.until(Endpoints, "web", (it) => it.subsets.length === 1);
});

behaviour("Endpoints written by hand are mirrored into slices", [202], async (t) => {
  await t.create(Service, service("outside", { selector: undefined }));
  const subsets = (ip) => [{ addresses: [{ ip }], notReadyAddresses: [{ ip: "192.0.2.9" }], ports: [{ port: 80 }] }];
  await t.create(Endpoints, { metadata: { name: "outside" }, subsets: subsets("192.0.2.1") });
  await untilListed(t, "outside", ["192.0.2.1:80 ready", "192.0.2.9:80"]);

  await t.patch(Endpoints, "outside", { subsets: subsets("192.0.2.2") });
  await untilListed(t, "outside", ["192.0.2.2:80 ready", "192.0.2.9:80"]);
  await t.remove(Endpoints, "outside");
  await t.untilList(EndpointSlice, {}, (slices) => slices.length === 0);
});

behaviour("the API's own Service has Endpoints and a slice that agree", [198], async (t) => {
  const key = { namespace: "default", name: "kubernetes" };
  const [{ addresses, ports }] = (await t.until(Endpoints, key)).subsets;
  expect(await t.until(EndpointSlice, key)).toMatchObject({
    metadata: { labels: { "kubernetes.io/service-name": "kubernetes" } },
    endpoints: addresses.map(({ ip }) => ({ addresses: [ip] })),
    ports,
  });
});
