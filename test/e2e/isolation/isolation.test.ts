// The boundaries of docs/threat-model.md, on one cluster.
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { listenIn } from "../../../src/linux/sockets.ts";
import { relayPath } from "../../../src/model/mirrors.ts";
import { newCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/poll.ts";
import { allCells, unrefused } from "./matrix.ts";
import { OPEN } from "./open.ts";
import { idlePod, NODE, startSite, waitFor } from "./site.ts";

const cluster = newCluster();
let site;
beforeAll(async () => {
  site = await startSite(cluster);
});
afterAll(() => cluster.dispose());

const core = (plural, namespace = "other") => `/api/v1/namespaces/${namespace}/${plural}`;
const grouped = (group, plural, namespace = "other") => `/apis/${group}/v1/namespaces/${namespace}/${plural}`;
const AS_REGISTRY = { "docker-distribution-api-version": "registry/2.0" };
const named = (name, fields = {}) => ({ metadata: { name }, ...fields });
const buildConfig = (name, generic) =>
  named(name, {
    spec: {
      source: { git: { uri: "https://git.invalid/a" } },
      strategy: { dockerStrategy: {} },
      // Its builds wait for this stream, and so run no pod.
      output: { to: { kind: "ImageStreamTag", name: "absent:1" } },
      triggers: [{ type: "Generic", generic }],
    },
  });

describe("the access matrix", () => {
  let cells;
  beforeAll(async () => {
    const { admin, owner } = site;
    const schema = { openAPIV3Schema: { type: "object" } };
    const version = { name: "v1", served: true, storage: true, schema, subresources: { status: {} } };
    const spec = { group: "a.test", scope: "Namespaced", names: { plural: "toys", kind: "Toy" }, versions: [version] };
    await admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", named("toys.a.test", { spec }));
    for (const plural of ["secrets", "configmaps", "serviceaccounts"])
      await owner.create(core(plural, "victim"), named("it"));
    await owner.create(core("services", "victim"), named("it", { spec: { ports: [{ port: 80 }] } }));
    await owner.create(grouped("build.openshift.io", "buildconfigs", "victim"), buildConfig("it", { secret: "right" }));
    const envFrom = [{ secretRef: { name: "it" } }, { configMapRef: { name: "it" } }];
    await owner.create(core("pods", "victim"), idlePod("it", { envFrom }, { serviceAccountName: "it" }));
    // A wait and a deletion record, which are served to all but shown only to some.
    await owner.create(core("pods", "victim"), idlePod("waiting", {}, { schedulingGates: [{ name: "a.test/a" }] }));
    await owner.create(core("secrets", "victim"), named("gone"));
    await owner.json("DELETE", core("secrets/gone", "victim"));
    await site.untilReady("victim", "it");
    for (const plural of ["waits", "deletionrecords"])
      await waitFor(async () =>
        expect((await owner.get(grouped("underway.dev", plural, "victim"))).items).not.toEqual([]),
      );
    cells = await allCells(admin);
  });

  test("reaches what is there: the administrator is refused none of its reads", async () => {
    const reads = cells.filter(({ row, column }) => column === "get" || (column === "GET" && row.startsWith("agent")));
    const answered = (await unrefused(site.admin, reads)).filter(({ code }) => code === 200).map(({ row }) => row);
    const expected = ["secrets", "pods/status", "nodes/proxy", "agent /logs/journal", "agent /metrics", "agent /pods"];
    expect(answered).toEqual(expect.arrayContaining(expected));
    expect(cells.map(({ row }) => row)).toEqual(expect.arrayContaining(["toys.a.test/status", "pods/exec"]));
  });

  test.each(Object.keys(OPEN))("refuses %s all but what is listed", async (who) => {
    const open = await unrefused(site[who], cells);
    const listed = OPEN[who].flatMap(([columns, ...rows]) =>
      rows.flatMap((row) => columns.split(" ").map((column) => `${row} ${column}`)),
    );
    expect(new Set(open.map(({ row, column }) => `${row} ${column}`))).toEqual(new Set(listed));
    // Nodes route and filter for every project.
    const telling = open.filter(({ code, text }) => who !== "node" && code < 300 && text.includes("victim"));
    expect(telling.map(({ path }) => path)).toEqual([]);
  });
});

describe("a service on loopback", () => {
  const REFUSAL = /the loopback address \S+ is not allowed/;

  /** An HTTP server on the loopback of the server, or of a node, which counts the connections that it gets. */
  async function listen(network?, handle = (_request, response) => response.end()) {
    const server = createServer(handle).on("connection", () => listener.connections++);
    const port = await listenIn(network, server, "127.0.0.1", 0);
    const listener = { port, host: `127.0.0.1:${port}`, connections: 0 };
    onTestFinished(() => void server.close().closeAllConnections());
    return listener;
  }

  /** It answers for the repository `moved` with a redirect to the target, and for any other names it as its token server. */
  function listenAsRegistryFor(target) {
    const elsewhere = `http://${target.host}/private`;
    return listen(undefined, ({ url }, response) =>
      url.includes("/moved/")
        ? response.writeHead(307, { ...AS_REGISTRY, location: elsewhere }).end()
        : response.writeHead(401, { ...AS_REGISTRY, "www-authenticate": `Bearer realm="${elsewhere}"` }).end(),
    );
  }

  async function importing(name, { as = site.user, importPolicy = {} } = {}) {
    const spec = { images: [{ from: { kind: "DockerImage", name }, importPolicy }] };
    const { status } = await as.create(grouped("image.openshift.io", "imagestreamimports"), named("a", { spec }));
    return status.images[0].status.message;
  }

  const configure = (registries) => writeFileSync(join(site.dir, "registries.yaml"), JSON.stringify({ registries }));

  test("is closed to a user's imports, pull-through and relay, by any spelling", async () => {
    const target = await listen();
    for (const host of ["127.0.0.1", "localhost", "a.localhost", "[::ffff:7f00:1]", "2130706433"])
      for (const insecure of [false, true])
        expect(await importing(`${host}:${target.port}/a`, { importPolicy: { insecure } })).toMatch(REFUSAL);

    // The controller imports a stream's tags with rights of its own.
    const streams = grouped("image.openshift.io", "imagestreams");
    const tags = [{ name: "1", from: { kind: "DockerImage", name: `${target.host}/a` } }];
    await site.user.create(streams, named("local", { spec: { tags } }));
    await eventually(async () => JSON.stringify((await site.user.get(`${streams}/local`)).status)).toMatch(REFUSAL);

    const digest = `sha256:${"1".repeat(64)}`;
    const image = named(digest, { dockerImageReference: `${target.host}/a@${digest}` });
    await site.user.create(grouped("image.openshift.io", "imagestreammappings"), named("local", { tag: "2", image }));
    for (const repository of ["other/local", `${relayPath("other", target.host)}/a`])
      expect((await site.user.send("GET", `/v2/${repository}/manifests/${digest}`)).text).toMatch(REFUSAL);
    expect(target.connections).toBe(0);
  });

  test("is closed to a registry's redirects and token realms, unless an administrator names it", async () => {
    const target = await listen();
    const registry = await listenAsRegistryFor(target);
    const images = ["moved", "guarded"].map((name) => `${registry.host}/${name}`);
    for (const image of images) {
      // An administrator's import and a pod may name a local registry that no setting lists.
      expect(await importing(image, { as: site.admin })).toContain(`${target.host}: the loopback address`);
      const pod = await site.user.create(core("pods"), idlePod(image.split("/")[1], { image }));
      await site.untilEvent("other", pod.metadata.name, `${target.host}: the loopback address`);
      await site.user.json("DELETE", core(`pods/${pod.metadata.name}`));
      await eventually(async () => (await site.user.send("GET", core(`pods/${pod.metadata.name}`))).code).toBe(404);
    }
    configure({ [registry.host]: {} });
    for (const image of images) expect(await importing(image)).toContain(`${target.host}: the loopback address`);
    expect(target.connections).toBe(0);

    configure({ [registry.host]: {}, [target.host]: {} });
    await importing(images[0]);
    expect(target.connections).toBe(1);
    configure({ [registry.host.replace("127.0.0.1", "localhost")]: { mirrors: [`http://${registry.host}`] } });
    await importing(`localhost:${registry.port}/moved`);
    expect(target.connections, "a mirror is trusted with where it redirects to").toBe(2);
  });

  test("that is no registry tells nothing to a pod whose image names it", async () => {
    const { user } = site;
    const body = JSON.stringify({ errors: [{ message: "for-root-alone" }] });
    const target = await listen(undefined, (_request, response) => response.writeHead(500).end(body));
    await user.create(core("pods"), idlePod("asking", { image: `${target.host}/a` }));
    const failure = "did not answer as a registry does";
    await site.untilEvent("other", "asking", failure);
    const status = async () => JSON.stringify((await user.get(core("pods/asking"))).status);
    await eventually(status).toContain(failure);
    expect(JSON.stringify([await status(), await user.get(core("events"))])).not.toContain("for-root-alone");
    await user.json("DELETE", core("pods/asking"));
    await eventually(async () => (await user.send("GET", core("pods/asking"))).code).toBe(404);
  });

  test("is closed to a Service that a user can edit, though a webhook or an APIService leads there", async () => {
    const { admin, user } = site;
    const target = await listen();
    const alias = (externalName) => named("hook", { spec: { type: "ExternalName", externalName } });
    for (const host of ["localhost", "127.0.0.1"])
      await expect(user.create(core("services"), alias(host))).rejects.toThrow(`may name ${host}`);
    await user.create(core("services"), alias("a.localhost"));

    const service = { namespace: "other", name: "hook", port: target.port };
    const spec = { group: "b.test", version: "v1", groupPriorityMinimum: 1, versionPriority: 1, service };
    const apiServices = "/apis/apiregistration.k8s.io/v1/apiservices";
    await admin.create(apiServices, named("v1.b.test", { spec: { ...spec, insecureSkipTLSVerify: true } }));
    await eventually(async () => JSON.stringify((await admin.get(`${apiServices}/v1.b.test`)).status)).toMatch(REFUSAL);
    await admin.json("DELETE", `${apiServices}/v1.b.test`);

    const webhook = {
      name: "a.b.test",
      clientConfig: { service },
      rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"] }],
      objectSelector: { matchLabels: { hooked: "yes" } },
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    };
    const configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    await admin.create(configurations, named("hook", { webhooks: [webhook] }));
    const hooked = () => user.create(core("configmaps"), { metadata: { name: "a", labels: { hooked: "yes" } } });
    await expect(hooked()).rejects.toThrow(REFUSAL);

    await admin.json("DELETE", core("services/hook"));
    await user.create(core("services"), named("hook", { spec: { ports: [{ port: target.port }] } }));
    await admin.create(grouped("discovery.k8s.io", "endpointslices"), {
      metadata: { name: "hook", labels: { "kubernetes.io/service-name": "hook" } },
      addressType: "FQDN",
      ports: [{ port: target.port }],
      endpoints: [{ addresses: ["127.0.0.1"] }],
    });
    await expect(hooked()).rejects.toThrow(REFUSAL);
    expect(target.connections).toBe(0);

    // An administrator's alias is followed.
    await admin.json("DELETE", core("services/hook"));
    await admin.create(core("services"), alias("127.0.0.1"));
    await expect(hooked()).rejects.toThrow("failed calling webhook");
    await eventually(() => target.connections).toBeGreaterThan(0);
  });

  test("is no endpoint for a Route or a proxy, whoever writes the address", async () => {
    const { admin } = site;
    const target = await listen();
    const ports = [{ port: target.port }];
    const slice = named("a", { addressType: "IPv4", ports, endpoints: [{ addresses: ["127.0.0.1"] }] });
    const endpoints = named("a", { subsets: [{ ports, addresses: [{ ip: "127.0.0.1" }] }] });
    await expect(admin.create(grouped("discovery.k8s.io", "endpointslices"), slice)).rejects.toThrow("loopback range");
    await expect(admin.create(core("endpoints"), endpoints)).rejects.toThrow("loopback range");

    const addresses = [{ type: "InternalIP", address: "127.0.0.1" }];
    await admin.create("/api/v1/nodes", named("liar", { status: { addresses } }));
    const { code, text } = await admin.send("GET", `/api/v1/nodes/liar:${target.port}/proxy/`);
    await admin.json("DELETE", "/api/v1/nodes/liar");
    expect([code, text]).toEqual([400, expect.stringContaining("address not allowed")]);
    expect(target.connections).toBe(0);
  });

  test("of a node is closed to probes and hooks, unless their pod is on the node's network", async () => {
    const target = await listen(site.nodeNetwork);
    const { port } = target;
    const probed = (action) => ({ readinessProbe: { ...action, periodSeconds: 1, timeoutSeconds: 60 } });
    const containers = {
      http: probed({ httpGet: { host: "127.0.0.1", port } }),
      tcp: probed({ tcpSocket: { host: "localhost", port } }),
      hook: { lifecycle: { postStart: { httpGet: { host: "localhost", port } } } },
    };
    for (const [name, container] of Object.entries(containers))
      await site.user.create(core("pods"), idlePod(name, container, { restartPolicy: "Never" }));
    for (const name of Object.keys(containers)) await site.untilEvent("other", name, REFUSAL);
    expect(target.connections).toBe(0);

    await site.admin.create(core("pods", "default"), idlePod("host", containers.http, { hostNetwork: true }));
    await site.untilReady("default", "host");
  });
});

test("no secret is in a log, an Event, the audit log, a wait or a deletion record", async () => {
  const { admin, anonymous, user, owner } = site;
  const marker = "MARKER4cd9e1";
  const secret = (name, stringData, type?) => user.create(core("secrets"), named(name, { stringData, type }));

  // Writes of Secrets that fail, in each way that could quote them.
  const secrets = core("secrets");
  for (const body of [
    `{"metadata": {"name": "a"}, "stringData": {"a": "${marker}"`,
    named("a", { data: { a: `${marker}!` } }),
    named("a", { stringData: { a: [marker] } }),
    named("a", { type: "kubernetes.io/dockerconfigjson", stringData: { ".dockerconfigjson": marker } }),
  ])
    expect((await user.send("POST", secrets, { body })).code).toBeGreaterThanOrEqual(400);

  // Pods that use one, and that cannot.
  await secret("plain", { a: marker });
  await secret("binary", { a: `${marker}\0` });
  const env = (name) => [{ name: "A", valueFrom: { secretKeyRef: { name, key: "a" } } }];
  const volumes = [{ name: "v", secret: { secretName: "plain" } }];
  const volumeMounts = [{ name: "v", mountPath: "/v" }];
  await user.create(core("pods"), idlePod("using", { env: env("plain"), volumeMounts }, { volumes }));
  await user.create(core("pods"), idlePod("binary", { env: env("binary") }, { restartPolicy: "Never" }));

  // A registry that refuses the password.
  const registry = createServer((_request, response) =>
    response.writeHead(401, { ...AS_REGISTRY, "www-authenticate": "Basic" }).end(),
  );
  await once(registry.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void registry.close().closeAllConnections());
  const host = `127.0.0.1:${registry.address().port}`;
  const auths = { [host]: { username: "a", password: marker } };
  await secret("pull", { ".dockerconfigjson": JSON.stringify({ auths }) }, "kubernetes.io/dockerconfigjson");
  await user.create(
    core("pods"),
    idlePod("pulling", { image: `${host}/a:1` }, { imagePullSecrets: [{ name: "pull" }] }),
  );

  // Controllers that copy one into an object which is then refused.
  await secret("tls", { "tls.crt": marker, "tls.key": marker }, "kubernetes.io/tls");
  await user.create(core("services"), named("web", { spec: { ports: [{ port: 80 }] } }));
  const backend = { service: { name: "web", port: { number: 80 } } };
  const rules = [{ host: "web.test", http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }];
  const tls = [{ hosts: ["web.test"], secretName: "tls" }];
  await user.create(grouped("networking.k8s.io", "ingresses"), named("web", { spec: { rules, tls } }));
  const objects = [{ apiVersion: "v1", kind: "Secret", ...named("made", { data: { a: "${a}!" } }) }];
  const template = named("a", { parameters: [{ name: "a" }], objects });
  const instances = grouped("template.openshift.io", "templateinstances");
  await user.create(instances, named("made", { spec: { template, secret: { name: "plain" } } }));

  // A build's webhook, logins and tokens, each right and wrong.
  const configs = grouped("build.openshift.io", "buildconfigs");
  await user.create(configs, buildConfig("hooked", { secret: marker }));
  const hook = async (as, guess) => (await as.send("POST", `${configs}/hooked/webhooks/${guess}/generic`)).code;
  const codes = [await hook(user, marker), await hook(user, `${marker}0`), await hook(anonymous, marker)];
  expect(codes).toEqual([200, 401, 403]);
  const basic = { authorization: `Basic ${btoa(`developer:${marker}`)}`, "x-csrf-token": "1" };
  const form = { "content-type": "application/x-www-form-urlencoded" };
  await anonymous.send("GET", "/oauth/authorize?client_id=openshift-challenging-client&response_type=token", {
    headers: basic,
  });
  await anonymous.send("POST", "/oauth/token", { headers: form, body: `grant_type=authorization_code&code=${marker}` });
  await anonymous.send("GET", `/oauth/token/display?code=${marker}`);
  await anonymous.send("GET", "/v2/", { headers: basic });
  await anonymous.send("GET", `${secrets}?access_token=${marker}`);
  const issued = (await user.create(core("serviceaccounts/default/token"), { spec: {} })).status.token;
  for (const token of [marker, `sha256~${marker}`, `abcdef.${marker}`, issued]) {
    await site.caller({ token }).send("GET", secrets);
    await site.caller({ token }).sendToAgent("GET", "/metrics");
  }

  await site.untilReady("other", "using");
  await site.untilEvent("other", "pulling", "pull access denied");
  await site.untilEvent("other", "binary", /Failed|Started/);
  await site.untilEvent("other", "web", /./);
  await eventually(async () => JSON.stringify((await user.get(`${instances}/made`)).status)).toContain("Failure");
  const shown = [await admin.get("/apis/underway.dev/v1/waits"), (await user.get(`${instances}/made`)).status];
  for (const path of [secrets, grouped("build.openshift.io", "builds"), configs]) await user.json("DELETE", path);
  for (const path of ["/api/v1/events", "/apis/underway.dev/v1/deletionrecords", "/apis/underway.dev/v1/alerts"])
    shown.push(await admin.get(path));

  const logs = join(site.dir, "logs");
  await anonymous.send("GET", "/the-last-request");
  await eventually(() => readFileSync(join(logs, "audit.log"), "utf8").includes("/the-last-request")).toBe(true);
  expect(readdirSync(logs)).toEqual(expect.arrayContaining(["server.log", `${NODE}.log`]));
  const lines = [
    ...readdirSync(logs).flatMap((name) => readFileSync(join(logs, name), "utf8").split("\n")),
    ...shown.flatMap((each) => each.items ?? each).map((each) => JSON.stringify(each)),
  ];
  // Base64 spells a text in three ways, by where in the whole it starts.
  const spellings = [0, 1, 2].map((skipped) => btoa(marker.slice(skipped, skipped + 9)));
  const hidden = [marker, ...spellings, issued, user.token, owner.token, ...Object.values(site.passwords)];
  expect(lines.filter((line) => hidden.some((text) => line.includes(text)))).toEqual([]);
});
