import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { findCondition } from "../../src/model/conditions.ts";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";
import { APIService } from "../../src/model/generated/apiregistration-v1.ts";
import { ConfigMap, Namespace, Service } from "../../src/model/generated/core-v1.ts";
import { behaviour, isUnderway, refusal } from "../support/behaviour.ts";
import { define, groupOf } from "../support/custom-resources.ts";
import { startTlsServer } from "../support/webhook.ts";

const AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const availability = ({ status }) => findCondition(status?.conditions, "Available");
const because = (reason) => (apiService) => availability(apiService)?.reason === reason;

/** A small API server for Gadgets, which trusts only the cluster's front proxy. Every watch sees every change. */
function gadgetServer(group) {
  const apiVersion = `${group}/v1`;
  const gadgets = new Map();
  const watches = new Map();
  const callers = [];
  let revision = 1;
  const publish = (type, gadget) => {
    const object = {
      ...gadget,
      metadata: { uid: gadget.metadata.name, ...gadget.metadata, resourceVersion: String(++revision) },
    };
    if (type === "ADDED") gadgets.set(object.metadata.name, object);
    else gadgets.delete(object.metadata.name);
    for (const watch of watches.keys()) watch.write(`${JSON.stringify({ type, object })}\n`);
    return object;
  };
  const row = {
    name: "gadgets",
    singularName: "gadget",
    kind: "Gadget",
    namespaced: true,
    verbs: ["create", "delete", "get", "list", "watch"],
  };
  const documents = new Map([
    [`/apis/${apiVersion}`, { kind: "APIResourceList", apiVersion: "v1", groupVersion: apiVersion, resources: [row] }],
    [
      "/openapi/v3",
      { paths: { [`apis/${apiVersion}`]: { serverRelativeURL: `/openapi/v3/apis/${apiVersion}?hash=AB` } } },
    ],
    [`/openapi/v3/apis/${apiVersion}`, { openapi: "3.0.0", info: { title: "gadgets", version: "1" }, paths: {} }],
  ]);

  async function listener(request, response) {
    const { pathname, searchParams } = new URL(request.url, "https://gadgets");
    const answer = (code, value) =>
      response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(value));
    const [isGadgets, namespace, name] =
      /^\/apis\/[^/]+\/v1(?:\/namespaces\/([^/]+))?\/gadgets(?:\/([^/]+))?$/.exec(pathname) ?? [];
    if (documents.has(pathname)) return answer(200, documents.get(pathname));
    if (name === "moved") return response.writeHead(302, { location: "/version" }).end();
    if (!isGadgets || (name && !gadgets.has(name)))
      return answer(404, { kind: "Status", apiVersion: "v1", status: "Failure", reason: "NotFound", code: 404 });
    callers.push({ name, headers: request.headersDistinct });
    if (searchParams.has("watch")) {
      response.writeHead(200, { "content-type": "application/json" }).flushHeaders();
      return watches.set(
        response.on("close", () => watches.delete(response)),
        namespace,
      );
    }
    if (request.method === "POST") return answer(201, publish("ADDED", JSON.parse(await text(request))));
    if (name)
      return answer(200, request.method === "DELETE" ? publish("DELETED", gadgets.get(name)) : gadgets.get(name));
    const items = [...gadgets.values()].filter(({ metadata }) => !namespace || metadata.namespace === namespace);
    return answer(200, { kind: "GadgetList", apiVersion, metadata: { resourceVersion: String(revision) }, items });
  }
  return { listener, gadgets, callers, watches };
}

async function aggregate(t, group = groupOf(t)) {
  const { data } = await t.get(ConfigMap, { namespace: "kube-system", name: "extension-apiserver-authentication" });
  const api = gadgetServer(group);
  const ca = data["requestheader-client-ca-file"];
  // The peer has no front-proxy certificate to show.
  const tls = { dnsNames: [`api.${t.namespace}.svc`], requestCert: isUnderway || Boolean(ca), ca };
  // It outlives the APIService, so that no other test meets an API that is down.
  const serving = new AbortController();
  t.cleanUp(() => serving.abort());
  const served = await startTlsServer(serving.signal, api.listener, tls);
  await t.create(Service, { metadata: { name: "api" }, spec: { type: "ExternalName", externalName: "127.0.0.1" } });
  const service = { namespace: t.namespace, name: "api", port: served.port };
  const apiService = await t.create(APIService, {
    metadata: { name: `v1.${group}`, labels: { suite: t.namespace } },
    spec: { group, version: "v1", service, caBundle: served.caBundle, groupPriorityMinimum: 2000, versionPriority: 20 },
  });
  await t.until(APIService, apiService, because("Passed"));
  const resource = { group, version: "v1", kind: "Gadget", plural: "gadgets", namespaced: true };
  await t.eventually(() => t.client.list(resource));
  return { ...api, ...served, apiService, resource };
}

async function discovered({ client }, group) {
  const { items } = await client.request({ method: "GET", path: "/apis", headers: { accept: AGGREGATED } });
  return items.find(({ metadata }) => metadata.name === group)?.versions[0];
}

behaviour("built-in and custom group versions have Local APIServices", [], async (t) => {
  const { group, name } = await define(t);
  expect((await t.get(APIService, "v1.apps")).spec).toEqual({
    group: "apps",
    version: "v1",
    groupPriorityMinimum: 17_800,
    versionPriority: 15,
  });
  const { spec } = await t.until(APIService, `v1.${group}`, because("Local"));
  expect(spec).toMatchObject({ groupPriorityMinimum: 1000, versionPriority: 100 });
  await t.remove(CustomResourceDefinition, name);
  await t.untilGone(APIService, `v1.${group}`);
});

behaviour("an aggregated API is discovered, written, watched and taken away", [29], async (t) => {
  const { resource, apiService, watches } = await aggregate(t);
  const { group } = resource;
  // Upstream sends its OpenAPI index as plain text.
  const read = (path) =>
    t.client.request({ method: "GET", path }).then((body) => (typeof body === "string" ? JSON.parse(body) : body));
  await t.eventually(async () =>
    expect(await discovered(t, group)).toMatchObject({
      freshness: "Current",
      resources: [{ resource: "gadgets", scope: "Namespaced" }],
    }),
  );
  expect(await read(`/apis/${group}`)).toMatchObject({ preferredVersion: { version: "v1" } });
  const document = await t.eventually(async () =>
    read((await read("/openapi/v3")).paths[`apis/${group}/v1`].serverRelativeURL),
  );
  expect(document.info.title).toBe("gadgets");

  const { resourceVersion } = (await t.client.list(resource)).metadata;
  const watch = t.client.watch(resource, { namespace: t.namespace, resourceVersion, signal: t.signal });
  const seen = watch[Symbol.asyncIterator]().next();
  await t.eventually(() => expect([...watches.values()]).toContain(t.namespace));
  await t.create(resource, { metadata: { name: "g" }, size: 3 });
  expect(await t.get(resource, "g")).toMatchObject({ size: 3 });
  expect((await seen).value).toMatchObject({ type: "ADDED", object: { size: 3 } });
  expect(await t.kubectl("get", `gadgets.${group}`, "-o", "name")).toBe(`gadget.${group}/g\n`);
  expect((await refusal(t.get(resource, "moved"))).code).toBe(502);
  await t.remove(resource, "g");
  expect((await refusal(t.get(resource, "g"))).code).toBe(404);

  await t.patch(APIService, apiService, { spec: { versionPriority: 400 } });
  const noted = await t.edit(
    APIService,
    apiService,
    ({ status }) => status.conditions.push({ type: "Noted", status: "True" }),
    { subresource: "status" },
  );
  expect(noted).toMatchObject({ spec: { versionPriority: 400 }, status: { conditions: [{}, { type: "Noted" }] } });
  await t.client.deleteAll(APIService, { labelSelector: `suite=${t.namespace}` });
  await t.eventually(async () => expect(await discovered(t, group)).toBeUndefined());
  expect((await refusal(t.client.list(resource))).code).toBe(404);
});

behaviour("an aggregated server learns who asks from the front proxy alone, in upgrades too", [], async (t) => {
  const { resource, callers, server } = await aggregate(t);
  await t.create(resource, { metadata: { name: "g" } });
  const headers = {
    "impersonate-user": "ada",
    "impersonate-group": "system:masters",
    "impersonate-extra-a%2fb": "c",
    "x-remote-user": "root",
    "x-remote-extra-forged": "1",
  };
  const key = { namespace: t.namespace, name: "g" };
  await t.clientWith({ headers }).get(resource, key);
  const passed = callers.find(({ name }) => name === "g").headers;
  expect(
    Object.fromEntries(Object.entries(passed).filter(([name]) => /^(x-remote|impersonate|authorization)/.test(name))),
  ).toEqual({
    "x-remote-user": ["ada"],
    "x-remote-group": ["system:masters", "system:authenticated"],
    "x-remote-extra-a%2fb": ["c"],
  });
  expect((await refusal(t.clientWith({ headers: { "impersonate-user": "nobody" } }).get(resource, key))).code).toBe(
    403,
  );

  new WebSocketServer({ server }).on("connection", (socket, request) => socket.send(request.headers["x-remote-user"]));
  const { server: address, caCert: ca, cert, token } = t.settings;
  const socket = new WebSocket(`${address}/apis/${resource.group}/v1/namespaces/${t.namespace}/gadgets/g/console`, {
    ca,
    cert,
    key: t.settings.key,
    headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) },
  });
  t.cleanUp(() => socket.terminate());
  expect(String(await once(socket, "message").then(([message]) => message))).toBe("ada");
});

const SLOW_UPSTREAM = "upstream's controllers look for new kinds only every 30 s";

behaviour(
  "aggregated objects go with their owner and with their namespace",
  [],
  async (t) => {
    const { resource, gadgets } = await aggregate(t);
    const namespace = await t.createNamespace();
    const { metadata } = await t.create(ConfigMap, { metadata: { name: "owner" } });
    const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "owner", uid: metadata.uid }];
    await t.create(resource, { metadata: { name: "owned", ownerReferences } });
    await t.create(resource, { metadata: { name: "housed", namespace } });
    await t.remove(ConfigMap, "owner");
    await t.eventually(() => expect([...gadgets.keys()]).toEqual(["housed"]));
    await t.remove(Namespace, namespace);
    await t.untilGone(Namespace, namespace);
    expect(gadgets.size).toBe(0);
  },
  { underwayOnly: SLOW_UPSTREAM },
);

behaviour(
  "an APIService says what it lacks, and its requests get a 503",
  [],
  async (t) => {
    const group = groupOf(t);
    const spec = {
      group,
      version: "v1",
      service: { namespace: t.namespace, name: "api" },
      insecureSkipTLSVerify: true,
      groupPriorityMinimum: 1,
      versionPriority: 1,
    };
    const apiService = await t.create(APIService, { metadata: { name: `v1.${group}` }, spec });
    const missing = await t.until(APIService, apiService, because("ServiceNotFound"));
    expect(availability(missing).message).toBe(`service/api in "${t.namespace}" is not present`);
    expect(await t.kubectl("get", "apiservice", `v1.${group}`)).toContain(
      `${t.namespace}/api   False (ServiceNotFound)`,
    );
    await t.create(Service, { metadata: { name: "api" }, spec: { selector: { a: "b" }, ports: [{ port: 80 }] } });
    await t.until(APIService, apiService, because("ServicePortError"));
    await t.patch(Service, "api", { spec: { ports: [{ port: 443 }] } });
    await t.until(APIService, apiService, because("MissingEndpoints"));
    expect((await refusal(t.client.request({ method: "GET", path: `/apis/${group}/v1/things` }))).code).toBe(503);
    await t.eventually(async () => expect(await discovered(t, group)).toMatchObject({ freshness: "Stale" }));
  },
  { exclusive: true },
);

behaviour(
  "an aggregated API that goes down holds up no namespace, and is taken up when it returns",
  [],
  async (t) => {
    const { resource, apiService, server, stop, port } = await aggregate(t);
    const namespace = await t.createNamespace();
    stop();
    expect((await refusal(t.client.list(resource))).code).toBe(503);
    const down = await t.until(APIService, apiService, because("FailedDiscoveryCheck"));
    expect(availability(down).message).toContain(`api.${t.namespace}.svc`);
    expect(await discovered(t, resource.group)).toMatchObject({
      freshness: "Stale",
      resources: [{ resource: "gadgets" }],
    });
    await t.remove(Namespace, namespace);
    await t.untilGone(Namespace, namespace);
    server.listen(port, "127.0.0.1");
    await t.until(APIService, apiService, because("Passed"));
    expect((await t.client.list(resource)).items).toEqual([]);
  },
  { underwayOnly: "upstream deletes no namespace while an aggregated API is down" },
);

behaviour("an APIService takes over a group version that is served locally", [], async (t) => {
  const { apiService, resource, caBundle } = await aggregate(t);
  const widgets = { ...resource, kind: "Widget", plural: "widgets" };
  await t.patch(APIService, apiService, { spec: { service: null, caBundle: null } });
  await define(t);
  await t.patch(APIService, apiService, { spec: { service: apiService.spec.service, caBundle } });
  await t.eventually(() => t.client.list(resource));
  expect((await refusal(t.client.list(widgets))).code).toBe(404);
  await t.patch(APIService, apiService, { spec: { service: null, caBundle: null } });
  await t.eventually(() => t.client.list(widgets));
});
