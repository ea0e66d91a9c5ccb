import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { ManualClock } from "../../model/clock.ts";
import { Namespace, Node, Pod, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import { ClusterRole, RoleBinding } from "../../model/generated/rbac-v1.ts";
import { createAuthority, issueCertificate } from "../../model/x509.ts";
import { clusterRoleKind } from "../resources/rbac/roles.ts";
import { reviewToken } from "./tokens.ts";

const ACCOUNT = { namespace: "default", name: "app" };
const MINUTE = 60_000;

async function start(options) {
  const server = await startTestApi(options);
  onTestFinished(() => server.stop());
  await server.client.create(ServiceAccount, { metadata: ACCOUNT });
  const tokenFor = async (spec = {}) =>
    (
      await server.client.post(ServiceAccount, ACCOUNT, "token", {
        apiVersion: "authentication.k8s.io/v1",
        kind: "TokenRequest",
        spec,
      })
    ).status.token;
  return { ...server, context: server.api.context, tokenFor };
}

test("a token expires even after it has been verified, except the one mounted into a pod", async () => {
  const clock = new ManualClock();
  const { client, context, tokenFor } = await start({ clock });
  const spec = { serviceAccountName: "app", containers: [{ name: "a", image: "a" }] };
  const pod = await client.create(Pod, { metadata: { ...ACCOUNT, finalizers: ["example.com/hold"] }, spec });
  const short = await tokenFor({ expirationSeconds: 600 });
  const mounted = await tokenFor({
    expirationSeconds: 3607,
    boundObjectRef: { apiVersion: "v1", kind: "Pod", name: "app" },
  });
  expect(reviewToken(short, context)).toHaveProperty("user");
  clock.advance(120 * MINUTE);
  expect(reviewToken(short, context).error).toContain("has expired");
  expect(reviewToken(mounted, context)).toHaveProperty("user");

  await client.delete(Pod, pod.metadata);
  expect(reviewToken(mounted, context)).toHaveProperty("user");
  clock.advance(2 * MINUTE);
  expect(reviewToken(mounted, context).error).toContain('Pod "app" was deleted');
});

test("a token does not pass to a later object of the same name", async () => {
  const { client, context, tokenFor } = await start();
  await client.create(Node, { metadata: { name: "a" } });
  const [ofNode, plain] = [
    await tokenFor({ boundObjectRef: { apiVersion: "v1", kind: "Node", name: "a" } }),
    await tokenFor(),
  ];
  for (const [resource, metadata, token] of [
    [Node, { name: "a" }, ofNode],
    [ServiceAccount, ACCOUNT, plain],
  ]) {
    expect(reviewToken(token, context)).toHaveProperty("user");
    await client.delete(resource, metadata);
    await client.create(resource, { metadata });
    expect(reviewToken(token, context).error).toContain("invalidated");
  }
});

test("credentials that this cluster did not issue are refused", async () => {
  const [ours, theirs] = [await start(), await start()];
  const [, payload] = (await ours.tokenFor()).split(".");
  const unsigned = `${Buffer.from('{"alg":"none"}').toString("base64url")}.${payload}.`;
  const validity = { notBeforeMs: Date.now() - MINUTE, notAfterMs: Date.now() + 60 * MINUTE };
  const identity = { commonName: "admin", organizations: ["system:masters"] };
  const credentials = [
    ...[await theirs.tokenFor(), unsigned, "a.b.c"].map((token) => ({ cert: undefined, key: undefined, token })),
    issueCertificate(createAuthority("test-ca", validity), identity, ["client auth"], validity),
    issueCertificate(ours.authority, identity, ["client auth"], { notBeforeMs: 0, notAfterMs: validity.notBeforeMs }),
    issueCertificate(ours.authority, identity, ["server auth"], validity),
  ];
  for (const credential of credentials)
    await expect(ours.overHttp(credential).list(Namespace)).rejects.toMatchObject({ status: { code: 401 } });
});

test("a WebSocket may carry its token as a subprotocol", async () => {
  const { context, tokenFor } = await start();
  const offered = `v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.${Buffer.from(await tokenFor()).toString("base64url")}`;
  const user = await context.auth.authenticate({ rawHeaders: ["Sec-WebSocket-Protocol", offered] });
  expect(user.name).toBe("system:serviceaccount:default:app");
});

test("admin includes view before any controller has run, and a start restores a standard role", async () => {
  const { client, context } = await start();
  const subjects = [{ kind: "User", name: "ann" }];
  await client.create(RoleBinding, { metadata: ACCOUNT, roleRef: { kind: "ClusterRole", name: "admin" }, subjects });
  const ann = { name: "ann", groups: ["system:authenticated"] };
  const may = (access) => context.auth.authorize(ann, access).allowed;
  expect(may({ verb: "list", group: "", version: "v1", resource: "pods", namespace: "default" })).toBe(true);

  await client.patch(ClusterRole, { name: "system:discovery" }, { rules: null });
  expect(may({ verb: "get", path: "/openapi/v3" })).toBe(false);
  await clusterRoleKind.start(context);
  expect(may({ verb: "get", path: "/openapi/v3" })).toBe(true);
});

test("a bootstrap token counts until it expires, and only if its Secret is meant for signing in", async () => {
  const clock = new ManualClock();
  const { client, context } = await start({ clock });
  const store = async (id, fields) => {
    const usual = { "token-id": id, "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true" };
    const metadata = { namespace: "kube-system", name: `bootstrap-token-${id}` };
    await client.create(Secret, {
      metadata,
      type: "bootstrap.kubernetes.io/token",
      stringData: { ...usual, ...fields },
    });
    return () => reviewToken(`${id}.0123456789abcdef`, context).user;
  };
  const brief = await store("aaaaaa", { expiration: new Date(clock.nowMs() + MINUTE).toISOString() });
  expect(brief()).toEqual({
    name: "system:bootstrap:aaaaaa",
    groups: ["system:bootstrappers", "system:authenticated"],
  });
  clock.advance(MINUTE);
  expect(brief()).toBeUndefined();
  expect((await store("bbbbbb", { expiration: "soon" }))()).toBeUndefined();
  expect((await store("cccccc", { "usage-bootstrap-authentication": "false" }))()).toBeUndefined();
  expect((await store("dddddd", { "auth-extra-groups": "system:masters" }))()).toBeUndefined();
});
