import { expect } from "vitest";
import { CustomResourceDefinition as Definition } from "../../src/model/generated/apiextensions-v1.ts";
import { ConfigMap, Namespace } from "../../src/model/generated/core-v1.ts";
import { controlledBy } from "../../src/model/object.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { define, OPEN, STRING, struct, version } from "../support/custom-resources.ts";
import { startWebhook } from "../support/webhook.ts";

const selectable = (...names) => ({ selectableFields: names.map((name) => ({ jsonPath: `.${name}` })) });

/** Version 1 has an `address` that version 2 splits in two. */
const versions = (storage) => [
  version("v1", struct({ address: STRING }), { storage: storage === "v1", ...selectable("address") }),
  version("v2", struct({ host: STRING, port: STRING }), { storage: storage === "v2", ...selectable("host", "port") }),
];

function convert({ objects, desiredAPIVersion: apiVersion }) {
  const convertedObjects = objects.map(({ address, host, port, ...rest }) => {
    const [first, second] = address?.split(":") ?? [];
    return {
      ...rest,
      apiVersion,
      ...(address ? { host: first, port: second, stray: true } : { address: `${host}:${port}` }),
    };
  });
  return { result: { status: "Success" }, convertedObjects };
}

async function defineConverted(tools, answer = convert) {
  const webhook = await startWebhook(tools.signal, answer);
  const conversion = {
    strategy: "Webhook",
    webhook: { clientConfig: webhook.clientConfig, conversionReviewVersions: ["v1"] },
  };
  const V1 = await define(tools, { versions: versions("v1"), conversion });
  // Without its webhook, which ends with the test, upstream could not delete the definition.
  tools.cleanUp(() =>
    tools.patch(Definition, V1.name, { spec: { conversion: { strategy: "None", webhook: null } } }).catch(() => {}),
  );
  return { V1, V2: { ...V1, version: "v2" }, webhook };
}

behaviour("a webhook converts objects, and lists that are stored in several versions", [30, 31], async (tools) => {
  const { client, create, eventually, get, patch } = tools;
  const { V1, V2, webhook } = await defineConverted(tools);
  await create(V1, { metadata: { name: "a" }, address: "alpha:1" });
  const converted = await get(V2, "a");
  expect(converted).toEqual({
    apiVersion: `${V1.group}/v2`,
    kind: "Widget",
    metadata: expect.anything(),
    host: "alpha",
    port: "1",
  });

  const { status } = await patch(Definition, V1.name, { spec: { versions: versions("v2") } });
  expect(status.storedVersions).toEqual(["v1", "v2"]);
  await eventually(async () => {
    await client.delete(V1, { namespace: tools.namespace, name: "b" }).catch(() => {});
    const { metadata } = await create(V1, { metadata: { name: "b" }, address: "beta:2" });
    await get(V1, "b");
    const fromStorage = webhook.requests
      .flatMap(({ objects }) => objects)
      .filter((it) => it.host && it.metadata.uid === metadata.uid);
    expect(fromStorage).not.toEqual([]);
  });
  await eventually(async () => {
    expect((await client.list(V1)).items).toMatchObject([{ address: "alpha:1" }, { address: "beta:2" }]);
    expect((await client.list(V2)).items).toMatchObject([{ host: "alpha" }, { host: "beta" }]);
  });
});

behaviour("each version's selectable fields filter its lists, watches and deletions", [38], async (tools) => {
  const { client, create, namespace, patch, signal } = tools;
  const { V1, V2 } = await defineConverted(tools);
  const { resourceVersion } = (await client.list(V2)).metadata;
  for (const [name, host, port] of [
    ["a", "alpha", "1"],
    ["b", "alpha", "2"],
    ["c", "beta", "1"],
  ])
    await create(V2, { metadata: { name }, host, port });
  const names = async (resource, fieldSelector) =>
    (await client.list(resource, { namespace, fieldSelector })).items.map(({ metadata }) => metadata.name);
  expect(await names(V2, "host=alpha")).toEqual(["a", "b"]);
  expect(await names(V2, "host=alpha,port!=1")).toEqual(["b"]);
  expect(await names(V1, "address=beta:1")).toEqual(["c"]);
  expect((await refusal(names(V1, "host=alpha"))).message).toBe("field label not supported: host");

  await client.deleteAll(V2, { namespace, fieldSelector: "host=alpha,port=1" });
  await patch(V2, "b", { host: "gamma" });
  const seen = [];
  for await (const { type, object } of client.watch(V2, { resourceVersion, fieldSelector: "host=alpha", signal }))
    if (seen.push(`${type} ${object.metadata.name}`) === 4) break;
  expect(seen).toEqual(["ADDED a", "ADDED b", "DELETED a", "DELETED b"]);
});

behaviour("an update that changes nothing moves an object to the storage version", [], async (tools) => {
  const Widget = await define(tools, { versions: [version("v1"), version("v2")] });
  const created = await tools.create(Widget, { metadata: { name: "one" }, size: 1 });
  const rewrite = async () => (await tools.edit(Widget, "one", () => {})).metadata.resourceVersion;
  expect(await rewrite()).toBe(created.metadata.resourceVersion);
  const moved = [version("v1", OPEN, { storage: false }), version("v2", OPEN, { storage: true })];
  await tools.patch(Definition, Widget.name, { spec: { versions: moved } });
  await tools.eventually(async () => expect(await rewrite()).not.toBe(created.metadata.resourceVersion));
  expect(await rewrite()).toBe(await rewrite());
  expect(await tools.get({ ...Widget, version: "v2" }, "one")).toMatchObject({
    apiVersion: `${Widget.group}/v2`,
    size: 1,
  });
});

behaviour("a conversion webhook may change labels, but not who the object is", [], async (tools) => {
  const { V1, V2 } = await defineConverted(tools, (request) => {
    const response = convert(request);
    for (const { metadata, host } of response.convertedObjects)
      Object.assign(metadata, host === "rename" ? { name: "other" } : { labels: { seen: "yes" }, generation: 9 });
    return response;
  });
  await tools.create(V1, { metadata: { name: "a" }, address: "label:1" });
  expect((await tools.get(V2, "a")).metadata).toMatchObject({ labels: { seen: "yes" }, generation: 1 });
  await tools.create(V1, { metadata: { name: "b" }, address: "rename:1" });
  expect((await refusal(tools.get(V2, "b"))).message).toContain(`conversion webhook for ${V1.group}/v1, Kind=Widget`);
});

behaviour("a dead conversion webhook fails only the requests that need it", [], async (tools) => {
  const { create, get, remove, untilGone } = tools;
  const { V1, V2, webhook } = await defineConverted(tools);
  const namespace = await tools.createNamespace();
  webhook.stop();
  await create(V1, { metadata: { name: "a" }, address: "alpha:1" });
  expect(await refusal(get(V2, "a"))).toMatchObject({
    code: 500,
    message: expect.stringContaining("conversion webhook for"),
  });
  expect((await get(V1, "a")).address).toBe("alpha:1");

  const Gadget = await define(tools, { kind: "Gadget" });
  const owner = await create(Gadget, { metadata: { name: "owner" } });
  const owned = await create(ConfigMap, { metadata: { name: "owned", ownerReferences: [controlledBy(owner)] } });
  await remove(Gadget, owner);
  await untilGone(ConfigMap, owned);
  await remove(Namespace, namespace);
  await untilGone(Namespace, namespace);
  await remove(Definition, V1.name);
  await untilGone(Definition, V1.name);
});
