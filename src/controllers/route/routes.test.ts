// Routes, Ingresses and the service CA, through the API.
import { X509Certificate } from "node:crypto";
import { afterAll, expect, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { decide, NOW_MS, secondsAgo, stored } from "../../../test/support/decisions.ts";
import { until } from "../../../test/support/until.ts";
import { ValidatingWebhookConfiguration } from "../../model/generated/admissionregistration-v1.ts";
import { ConfigMap, Namespace, Secret, Service } from "../../model/generated/core-v1.ts";
import { Ingress } from "../../model/generated/networking-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { Role, RoleBinding } from "../../model/generated/rbac-v1.ts";
import { optionsOf } from "../../model/route-options.ts";
import { DEFAULT_CERTIFICATE } from "../../model/routes.ts";
import { routeController } from "./controller.ts";
import { defaultCertificateController } from "./default-certificate.ts";
import { DAY_MS, keepIssued } from "./issuing.ts";
import { startRouteControllers } from "./start.ts";

const { api, client, authority, issue, loopEnvironment, stop } = await startTestApi();
afterAll(stop);
startRouteControllers(loopEnvironment, { caCert: authority.cert, caKey: authority.key });

const named = (name, annotations?) => ({ namespace: "default", name, annotations });
const draft = (name, spec = {}) => ({ metadata: named(name), spec: { to: { name: "web" }, ...spec } });
const causes = (promise) =>
  promise.then(
    () => [],
    ({ status }) => status.details.causes.map(({ field }) => field),
  );
const dryRun = { dryRun: "All" };

test("a Route gets defaults and a host, which an update without one keeps", async () => {
  const route = await client.create(Route, draft("a.b", { tls: {} }));
  expect(route.metadata.annotations).toEqual({ "openshift.io/host.generated": "true" });
  const spec = {
    to: { kind: "Service", name: "web", weight: 100 },
    tls: { termination: "edge" },
    wildcardPolicy: "None",
  };
  expect(route.spec).toEqual({ ...spec, host: "a-b-default.apps.localhost" });
  expect((await client.patch(Route, route.metadata, { spec: { host: null } })).spec).toEqual(route.spec);
  await client.create(Route, draft("sub", { subdomain: "shop" }));
  await until(async () =>
    expect((await client.get(Route, named("sub"))).status.ingress[0].host).toBe("shop.apps.localhost"),
  );
});

const header = (name, value) => ({
  httpHeaders: { actions: { request: [{ name, action: { type: "Set", set: { value } } }] } },
});

test.for([
  [{ host: "Upper.test" }, "spec.host"],
  [{ to: undefined }, "spec.to.name"],
  [{ to: { name: "web", weight: 257 } }, "spec.to.weight"],
  [{ path: "/a", tls: { termination: "passthrough" } }, "spec.path"],
  [{ tls: { termination: "edge", destinationCACertificate: "x" } }, "spec.tls.destinationCACertificate"],
  [{ wildcardPolicy: "Subdomain" }, "spec.wildcardPolicy"],
  [header("Cookie", "a"), "spec.httpHeaders.actions.request[0].name"],
  [header("X-A", "a\r\nb: c"), "spec.httpHeaders.actions.request[0].action.set.value"],
])("%j is refused at %s", async ([spec, field]) => {
  expect(await causes(client.create(Route, draft("bad", spec), dryRun))).toEqual([field]);
});

test("a host, a certificate and a Secret each take a right", async () => {
  const rules = [{ apiGroups: [Route.group], resources: ["routes"], verbs: ["*"] }];
  await client.create(Role, { metadata: named("routes"), rules });
  const binding = { roleRef: { kind: "Role", name: "routes" }, subjects: [{ kind: "User", name: "ann" }] };
  await client.create(RoleBinding, { metadata: named("routes"), ...binding });
  const ann = api.clientFor({ name: "ann", groups: [] });
  expect(await causes(ann.create(Route, draft("ann", { host: "a.test" })))).toEqual(["spec.host"]);
  await ann.create(Route, draft("ann"));
  const change = (spec) => causes(ann.patch(Route, named("ann"), { spec }));
  expect(await change({ host: "a.test" })).toEqual(["spec.host"]);
  expect(await change({ tls: { externalCertificate: { name: "s" } } })).toEqual([
    "spec.tls",
    "spec.tls.externalCertificate",
  ]);
});

test("a node may read the Secrets that Routes are served with, and no others", async () => {
  const node = api.clientFor({ name: "system:node:n", groups: ["system:nodes"] });
  await client.create(Secret, { metadata: named("lent") });
  await expect(node.get(Secret, named("lent"))).rejects.toThrow("no relationship");
  await client.create(Route, draft("lender", { tls: { externalCertificate: { name: "lent" } } }));
  expect((await node.get(Secret, named("lent"))).metadata.name).toBe("lent");
});

test("each annotation without effect is named", () => {
  const annotations = {
    "haproxy.router.openshift.io/timeout": "soon",
    "haproxy.router.openshift.io/rate-limit-connections": "true",
    a: "b",
  };
  expect(optionsOf({ metadata: { annotations } }).warnings).toEqual([
    expect.stringMatching(/timeout.*not a duration/),
    expect.stringMatching(/rate-limit-connections.*no effect/),
  ]);
});

/** Each claim is `namespace host path`, the oldest first. A host `*.x` is a wildcard. */
test.for([
  ["a x.t.io, b x.t.io /b, a x.t.io /a, a x.t.io /a", "ok HostAlreadyClaimed ok HostAlreadyClaimed"],
  ["a *.t.io, b x.t.io, a x.t.io, b x.y.t.io", "ok HostAlreadyClaimed ok ok"],
  ["a x.t.io, b *.t.io, c y.t.io", "ok HostAlreadyClaimed ok"],
  ["a *.apps.localhost, b x.apps.localhost", "RouteNotAdmitted ok"],
])("of the claims %s the outcome is %s", ([claims, outcome]) => {
  const routes = claims.split(", ").map((claim, n) => {
    const [namespace, host, path] = claim.split(" ");
    const spec = { host: host.replace("*", "w"), path, to: {}, wildcardPolicy: host[0] === "*" ? "Subdomain" : "None" };
    return stored(Route, `r${9 - n}`, { metadata: { namespace, creationTimestamp: secondsAgo(9 - n) }, spec });
  });
  const statusOf = (route) => decide(routeController("apps.localhost"), route, routes).status;
  expect(routes.map((route) => statusOf(route).ingress[0].conditions[0].reason ?? "ok").join(" ")).toBe(outcome);
});

test("a Route with another certificate's key is not admitted", () => {
  const tls = { certificate: issue("a").cert, key: issue("b").key };
  const { wait } = decide(routeController("apps.localhost"), stored(Route, "r", { spec: { host: "a.test", tls } }));
  expect(wait).toMatchObject({ reason: "ExtendedValidationFailed", message: expect.stringContaining("not that of") });
});

test("an Ingress has a Route for each path, for as long as its class is the router's", async () => {
  await client.create(Service, { metadata: named("shop"), spec: { ports: [{ name: "http", port: 80 }] } });
  const { cert, key } = issue("shop.test");
  await client.create(Secret, {
    metadata: named("shop"),
    type: "kubernetes.io/tls",
    stringData: { "tls.crt": cert, "tls.key": key },
  });
  const backend = { service: { name: "shop", port: { number: 80 } } };
  const rules = [{ host: "shop.test", http: { paths: [{ path: "/cart/", pathType: "Prefix", backend }] } }];
  const spec = { ingressClassName: "openshift-default", rules, tls: [{ hosts: ["shop.test"], secretName: "shop" }] };
  await client.create(Ingress, { metadata: named("shop"), spec });
  const routes = async () => (await client.list(Route, { fieldSelector: "spec.host=shop.test" })).items;
  const address = async () => (await client.get(Ingress, named("shop"))).status.loadBalancer.ingress;

  await until(async () => expect(await address()).toEqual([{ hostname: "router-default.apps.localhost" }]));
  const tls = { termination: "edge", insecureEdgeTerminationPolicy: "Redirect", externalCertificate: { name: "shop" } };
  expect(await routes()).toMatchObject([{ spec: { path: "/cart", port: { targetPort: "http" }, tls } }]);
  await client.patch(Ingress, named("shop"), {
    metadata: { annotations: { "route.openshift.io/termination": "reencrypt" } },
  });
  await until(async () => expect((await routes())[0].spec.tls.termination).toBe("reencrypt"));
  await client.patch(Ingress, named("shop"), { spec: { ingressClassName: "other" } });
  await until(async () => expect([await routes(), await address()]).toEqual([[], undefined]));
});

test("the service CA signs for Services and is injected, again after it is replaced", async () => {
  const inject = { "service.beta.openshift.io/inject-cabundle": "true" };
  const asking = { "service.alpha.openshift.io/serving-cert-secret-name": "db-tls" };
  await client.create(Service, { metadata: named("db", asking), spec: { clusterIP: "None" } });
  await client.create(ConfigMap, { metadata: named("bundle", inject) });
  const clientConfig = { service: { namespace: "default", name: "db" } };
  const webhooks = [{ name: "a.b.test", clientConfig, sideEffects: "None", admissionReviewVersions: ["v1"] }];
  await client.create(ValidatingWebhookConfiguration, { metadata: { name: "hook", annotations: inject }, webhooks });

  const settled = (old?) =>
    until(async () => {
      const ca = (await client.get(ConfigMap, named("openshift-service-ca.crt"))).data["service-ca.crt"];
      expect(ca).not.toBe(old);
      expect((await client.get(ConfigMap, named("bundle"))).data).toEqual({ "service-ca.crt": ca });
      const hook = await client.get(ValidatingWebhookConfiguration, { name: "hook" });
      expect(hook.webhooks[0].clientConfig.caBundle).toBe(btoa(ca));
      const leaf = new X509Certificate(atob((await client.get(Secret, named("db-tls"))).data["tls.crt"]));
      expect(leaf.verify(new X509Certificate(ca).publicKey)).toBe(true);
      for (const host of ["db.default.svc", "db-0.db.default.svc.cluster.local"])
        expect(leaf.checkHost(host)).toBeTruthy();
      return ca;
    });
  const first = await settled();
  await client.delete(Secret, { namespace: "kube-system", name: "service-ca-signing-key" });
  await settled(first);
});

test("a certificate is renewed when half of its life is over", () => {
  const order = { authority, dnsNames: ["a.test"], metadata: {} };
  const secret = keepIssued(order, undefined, NOW_MS).actions[0].draft;
  expect(keepIssued(order, secret, NOW_MS)).toEqual({ revisitAtMs: NOW_MS + 365 * DAY_MS });
  expect(keepIssued(order, secret, NOW_MS + 365 * DAY_MS).actions).toMatchObject([{ type: "update" }]);
});

test("the router's certificate waits for the first Route, and is then kept whatever becomes of the Routes", () => {
  const controller = defaultCertificateController(authority, "apps.test");
  const namespace = stored(Namespace, DEFAULT_CERTIFICATE.namespace);
  const decideAmong = (objects, nowMs = NOW_MS) => decide(controller, namespace, objects, { nowMs });
  expect(decideAmong([]).actions).toEqual([]);
  const secret = stored(Secret, DEFAULT_CERTIFICATE.name, decideAmong([stored(Route, "first")]).actions[0].draft);
  expect(decideAmong([secret])).toMatchObject({ actions: [], revisitAtMs: NOW_MS + 365 * DAY_MS });
  expect(decideAmong([secret], NOW_MS + 365 * DAY_MS).actions).toMatchObject([{ type: "update" }]);
});
