// Two API servers on one etcd: what one has acknowledged binds the other.
import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { startEtcd } from "../../test/support/etcd.ts";
import { CustomResourceDefinition } from "../model/generated/apiextensions-v1.ts";
import { ConfigMap, Endpoints, Namespace, ResourceQuota, Service } from "../model/generated/core-v1.ts";
import { openEtcdStore } from "../store/etcd/store.ts";

let etcd, servers;
beforeAll(async () => {
  etcd = await startEtcd();
  const openStore = (_path, environment) =>
    openEtcdStore(etcd.settings, { ...environment, onLost: expect.unreachable });
  servers = await Promise.all(["10.255.0.1", "10.255.0.2"].map((address) => startTestApi({ openStore, address })));
});
afterAll(async () => {
  for (const server of servers) await server.stop();
  await etcd.stop();
});

const on = (n) => servers[n % 2].client;
const key = (name, namespace = "default") => ({ namespace, name });
/** Sends the requests at once, to the servers in turn. */
async function race(count, send) {
  const results = await Promise.allSettled(Array.from({ length: count }, (_, n) => send(on(n), n)));
  return {
    won: results.flatMap(({ value }) => value ?? []),
    refusals: results.flatMap(({ reason }) => reason?.message ?? []),
  };
}

test("each server reads, changes and watches from what the other has just written", async () => {
  let map = await on(1).create(ConfigMap, { metadata: key("relay") });
  for (let n = 0; n < 20; n++) {
    const { resourceVersion } = map.metadata;
    const watch = on(n).watch(ConfigMap, { resourceVersion, fieldSelector: "metadata.name=relay" });
    const next = watch.next();
    expect(await on(n).get(ConfigMap, key("relay"))).toEqual(map);
    map = await on(n).update(ConfigMap, { ...map, data: { n: `${n}` } });
    expect((await next).value.object).toEqual(map);
    await watch.return();
  }
});

test("patches of one object through both servers all count", async () => {
  await on(0).create(ConfigMap, { metadata: key("shared") });
  await race(12, (client, n) => client.patch(ConfigMap, key("shared"), { data: { [`k${n}`]: "" } }));
  expect(Object.keys((await on(1).get(ConfigMap, key("shared"))).data)).toHaveLength(12);
});

test.each([
  ["address", { clusterIP: "172.30.0.50", ports: [{ port: 80 }] }],
  ["port", { type: "NodePort", ports: [{ port: 80, nodePort: 30_050 }] }],
])("only one Service gets the %s that several ask for", async (name, spec) => {
  const { won, refusals } = await race(4, (client, n) => client.create(Service, { metadata: key(name + n), spec }));
  expect(won).toHaveLength(1);
  expect(refusals).toEqual(Array(3).fill(expect.stringContaining("already allocated")));
});

test("a quota is never exceeded, and refuses by name", async () => {
  await on(0).create(Namespace, { metadata: { name: "tight" } });
  await on(1).create(ResourceQuota, { metadata: key("maps", "tight"), spec: { hard: { configmaps: "5" } } });
  const { won, refusals } = await race(16, (client, n) =>
    client.create(ConfigMap, { metadata: key(`m${n}`, "tight") }),
  );
  expect(won).toHaveLength(5);
  expect(refusals).toEqual(Array(11).fill(expect.stringContaining("exceeded quota")));
});

test("only one definition gets the kind that several ask for, and both servers serve it", async () => {
  const group = "example.com";
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
  const { won } = await race(4, (client, n) =>
    client.create(CustomResourceDefinition, {
      metadata: { name: `things${n}.${group}` },
      spec: { group, scope: "Cluster", versions, names: { plural: `things${n}`, kind: "Thing" } },
    }),
  );
  const holders = won.filter(({ status }) => status.acceptedNames.kind === "Thing");
  expect([won.length, holders.length]).toEqual([4, 1]);
  const path = `/apis/${group}/v1/${holders[0].spec.names.plural}`;
  expect((await race(2, (client) => client.request({ method: "GET", path }))).refusals).toEqual([]);
});

test("one server keeps the registry, and the other says which", async () => {
  const { subsets } = await on(0).get(Endpoints, key("image-registry", "openshift-image-registry"));
  const [{ ip }] = subsets[0].addresses;
  const [keeper, other] = ip === "10.255.0.1" ? servers : servers.toReversed();
  const ping = (server) => server.overHttp().request({ method: "GET", path: "/v2/" });
  await expect(ping(keeper)).rejects.toThrow("authentication required");
  await expect(ping(other)).rejects.toThrow(`registry is on the server ${ip}`);
});
