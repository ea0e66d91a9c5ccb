import { afterEach, beforeEach, expect, test } from "vitest";
import { startTestApi } from "../../../../../test/support/api.ts";
import { Endpoints, Service } from "../../../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../../../model/generated/discovery-v1.ts";

let server;
beforeEach(async () => {
  server = await startTestApi();
});
afterEach(() => server.stop());

const key = (name) => ({ namespace: "default", name });
const create = (name, spec, options) =>
  server.client.create(Service, { metadata: key(name), spec: { ports: [{ port: 80 }], ...spec } }, options);
const fixed = { type: "NodePort", clusterIP: "172.30.0.50", ports: [{ port: 80, nodePort: 30_050 }] };
const manyPorts = (count) => Array.from({ length: count }, (_, index) => ({ name: `p${index}`, port: index + 1 }));

test("Services created at once share out every node port, and then the range is full", async () => {
  const services = await Promise.all(
    Array.from({ length: 173 }, (_, index) => create(`s${index}`, { type: "NodePort", ports: manyPorts(16) })),
  );
  const ports = new Set(services.flatMap(({ spec }) => spec.ports.map(({ nodePort }) => nodePort)));
  expect([ports.size, Math.min(...ports), Math.max(...ports)]).toEqual([2768, 30_000, 32_767]);
  expect(new Set(services.map(({ spec }) => spec.clusterIP)).size).toBe(173);
  await expect(create("late", { type: "NodePort" })).rejects.toThrow("range is full");
});

test("of several Services that ask for one address at once, one gets it", async () => {
  const outcomes = await Promise.allSettled(
    ["a", "b", "c"].map((name) => create(name, { clusterIP: fixed.clusterIP })),
  );
  expect(outcomes.filter(({ status }) => status === "fulfilled")).toHaveLength(1);
  expect(outcomes.find(({ reason }) => reason).reason.message).toContain("provided IP is already allocated");
});

test("a dry run, a refused write, a change of type and a deletion leave nothing taken", async () => {
  await create("dry", fixed, { dryRun: "All" });
  await expect(create("bad", { ...fixed, sessionAffinity: "Sticky" })).rejects.toThrow("spec.sessionAffinity");
  await create("a", fixed);
  await expect(create("b", { ...fixed, clusterIP: undefined })).rejects.toThrow("provided port is already allocated");
  await server.client.patch(Service, key("a"), { spec: { type: "ExternalName", externalName: "example.com" } });
  await create("b", fixed);
  await server.client.delete(Service, key("b"));
  expect((await create("c", fixed)).spec).toMatchObject(fixed);
});

test("replacing a Service with its manifest keeps what was allocated", async () => {
  const ports = ["TCP", "UDP"].map((protocol) => ({ name: protocol.toLowerCase(), port: 53, protocol }));
  const spec = { type: "LoadBalancer", externalTrafficPolicy: "Local", ports };
  const created = await create("dns", spec);
  expect(created.spec.ports[1].nodePort).toBe(created.spec.ports[0].nodePort);
  const replaced = await server.client.update(Service, {
    apiVersion: "v1",
    kind: "Service",
    metadata: key("dns"),
    spec,
  });
  expect(replaced.spec).toEqual(created.spec);
});

test("the kubernetes Service and its endpoints come back when they are deleted or changed", async () => {
  const { client } = server;
  const kubernetes = key("kubernetes");
  await client.delete(Service, kubernetes);
  await client.delete(EndpointSlice, kubernetes);
  await client.patch(Endpoints, kubernetes, { subsets: [{ addresses: [{ ip: "192.0.2.1" }] }] });
  const addresses = async () => [
    (await client.find(Service, kubernetes))?.spec.clusterIP,
    (await client.find(EndpointSlice, kubernetes))?.endpoints[0].addresses[0],
    (await client.get(Endpoints, kubernetes)).subsets[0].addresses[0].ip,
  ];
  await expect.poll(addresses, { timeout: 60_000 }).toEqual(["172.30.0.1", "10.255.0.1", "10.255.0.1"]);
});
