import { createPublicKey, verify } from "node:crypto";
import { expect } from "vitest";
import { SelfSubjectReview, TokenReview } from "../../src/model/generated/authentication-v1.ts";
import { ConfigMap, Pod, Secret, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { behaviour, BUSYBOX, podSpec, refusal } from "../support/behaviour.ts";
import { expectPlainLifecycle } from "../support/lifecycle.ts";

const MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const decode = (part) => JSON.parse(Buffer.from(part, "base64url"));
const claimsOf = (token) => decode(token.split(".")[1]);
const review = async ({ client }, token, audiences) =>
  (await client.create(TokenReview, { metadata: {}, spec: { token, audiences } })).status;

async function tokenFor({ client, namespace }, name, spec = {}) {
  const request = { apiVersion: "authentication.k8s.io/v1", kind: "TokenRequest", spec };
  return (await client.post(ServiceAccount, { namespace, name }, "token", request)).status.token;
}

behaviour("service accounts are created, changed, watched and deleted", [164, 165], async (tools) => {
  await expectPlainLifecycle(tools, ServiceAccount, {});
  const account = await tools.create(ServiceAccount, {
    metadata: { name: "app" },
    automountServiceAccountToken: false,
  });
  await tools.edit(ServiceAccount, account, (object) => (object.automountServiceAccountToken = true));
  expect((await tools.get(ServiceAccount, account)).automountServiceAccountToken).toBe(true);
});

behaviour(
  "the root CA's ConfigMap comes back when it is deleted or changed",
  [161],
  async ({ get, remove, patch, until }) => {
    const { data, metadata } = await get(ConfigMap, "kube-root-ca.crt");
    expect(data["ca.crt"]).toContain("BEGIN CERTIFICATE");
    await remove(ConfigMap, metadata.name);
    await until(ConfigMap, metadata.name, (map) => map.metadata.uid !== metadata.uid);
    await patch(ConfigMap, metadata.name, { data: { "ca.crt": "" } });
    await until(ConfigMap, metadata.name, (map) => map.data["ca.crt"] === data["ca.crt"]);
  },
);

behaviour("a token identifies its account, to its own audience only, and cannot be altered", [160], async (tools) => {
  const { namespace, create, clientWith } = tools;
  const account = await create(ServiceAccount, { metadata: { name: "app" } });
  const token = await tokenFor(tools, "app");
  const user = {
    username: `system:serviceaccount:${namespace}:app`,
    uid: account.metadata.uid,
    groups: ["system:serviceaccounts", `system:serviceaccounts:${namespace}`, "system:authenticated"],
    extra: { "authentication.kubernetes.io/credential-id": [`JTI=${claimsOf(token).jti}`] },
  };
  expect(await review(tools, token)).toMatchObject({ authenticated: true, user });
  expect((await clientWith({ token }).create(SelfSubjectReview, { metadata: {} })).status.userInfo).toEqual(user);
  expect(claimsOf(token).exp - claimsOf(token).iat).toBe(3600);

  const forVault = await tokenFor(tools, "app", { audiences: ["vault"], expirationSeconds: 600 });
  expect(await review(tools, forVault, ["other", "vault"])).toMatchObject({
    authenticated: true,
    audiences: ["vault"],
  });
  const [header, , signature] = token.split(".");
  const altered = [
    header,
    Buffer.from(JSON.stringify({ ...claimsOf(token), exp: 4e9 })).toString("base64url"),
    signature,
  ].join(".");
  for (const bad of [forVault, altered]) {
    expect(await review(tools, bad)).toEqual({ user: {}, error: expect.stringContaining("invalid bearer token") });
    expect((await refusal(clientWith({ token: bad }).create(SelfSubjectReview, { metadata: {} }))).code).toBe(401);
  }
  expect((await refusal(tokenFor(tools, "app", { expirationSeconds: 599 }))).code).toBe(422);
  expect((await refusal(tokenFor(tools, "nobody"))).code).toBe(404);
});

behaviour("a token dies with its pod, its Secret or its account", [], async (tools) => {
  const { create, remove } = tools;
  const account = await create(ServiceAccount, { metadata: { name: "app" } });
  const secret = await create(Secret, { metadata: { name: "anchor" } });
  const spec = podSpec({}, { serviceAccountName: "app", schedulingGates: [{ name: "hold" }] });
  const pod = await tools.eventually(() => create(Pod, { metadata: { name: "anchor" }, spec }));
  const boundTo = (kind) => ({ boundObjectRef: { apiVersion: "v1", kind, name: "anchor" } });
  expect((await refusal(tokenFor(tools, "default", boundTo("Pod")))).code).toBe(400);
  expect((await refusal(tokenFor(tools, "app", boundTo("ConfigMap")))).code).toBe(400);

  const anchors = [
    [Pod, pod, boundTo("Pod")],
    [Secret, secret, boundTo("Secret")],
    [ServiceAccount, account, {}],
  ];
  for (const [resource, object, request] of anchors) {
    // Upstream remembers a review for ten seconds, so each of the two tokens is shown only once.
    const [before, after] = [await tokenFor(tools, "app", request), await tokenFor(tools, "app", request)];
    expect((await review(tools, before)).authenticated).toBe(true);
    await remove(resource, object);
    await tools.untilGone(resource, object);
    await tools.eventually(async () => expect((await review(tools, after)).authenticated).toBeUndefined());
  }
});

behaviour("a token Secret is filled in, works, and goes with its account", [], async (tools) => {
  const { create, until, namespace } = tools;
  const account = await create(ServiceAccount, { metadata: { name: "app" } });
  const metadata = { name: "app-token", annotations: { "kubernetes.io/service-account.name": "app" } };
  const created = await create(Secret, { metadata, type: "kubernetes.io/service-account-token" });
  expect(created.data).toBeUndefined();
  const filled = await until(Secret, created, ({ data }) => data?.token);
  expect(atob(filled.data.namespace)).toBe(namespace);
  expect(atob(filled.data["ca.crt"])).toContain("BEGIN CERTIFICATE");
  expect(filled.metadata.annotations["kubernetes.io/service-account.uid"]).toBe(account.metadata.uid);
  const token = atob(filled.data.token);
  await tools.eventually(async () =>
    expect((await review(tools, token)).user.username).toBe(`system:serviceaccount:${namespace}:app`),
  );
  await tools.remove(ServiceAccount, account);
  await tools.untilGone(Secret, created);
});

behaviour("an account can verify a token with the issuer's published keys", [158], async (tools) => {
  const token = await tokenFor(tools, "default", { audiences: ["outside"] });
  const account = tools.clientWith({ token: await tokenFor(tools, "default") });
  const read = async (path) => {
    const answer = await account.request({ method: "GET", path });
    return typeof answer === "string" ? JSON.parse(answer) : answer;
  };
  const configuration = await read("/.well-known/openid-configuration");
  const [header, payload, signature] = token.split(".");
  expect(configuration.issuer).toBe(decode(payload).iss);
  expect(configuration.id_token_signing_alg_values_supported).toContain(decode(header).alg);
  const { keys } = await read(new URL(configuration.jwks_uri).pathname);
  const key = createPublicKey({ format: "jwk", key: keys.find(({ kid }) => kid === decode(header).kid) });
  expect(
    verify(
      "sha256",
      Buffer.from(`${header}.${payload}`),
      { key, dsaEncoding: "ieee-p1363" },
      Buffer.from(signature, "base64url"),
    ),
  ).toBe(true);
});

behaviour(
  "a pod gets its account's token and pull secrets, unless it or the account opts out",
  [159],
  async ({ create, eventually }) => {
    const admitted = async (spec) =>
      (await create(Pod, { metadata: { name: "p" }, spec: podSpec({}, spec) }, { dryRun: "All" })).spec;
    const { imagePullSecrets } = await create(ServiceAccount, {
      metadata: { name: "on" },
      automountServiceAccountToken: true,
      imagePullSecrets: [{ name: "registry" }],
    });
    await create(ServiceAccount, { metadata: { name: "off" }, automountServiceAccountToken: false });
    // In an OpenShift project, the account's own registry Secret follows.
    expect(imagePullSecrets.filter(({ name }) => !name.startsWith("on-dockercfg-"))).toEqual([{ name: "registry" }]);
    expect((await eventually(() => admitted({ serviceAccountName: "on" }))).imagePullSecrets).toEqual(imagePullSecrets);
    for (const serviceAccountName of [undefined, "on", "off"]) {
      for (const automountServiceAccountToken of [undefined, true, false]) {
        const spec = await admitted({ serviceAccountName, automountServiceAccountToken });
        const expected = automountServiceAccountToken ?? serviceAccountName !== "off";
        expect(spec.containers[0].volumeMounts?.map(({ mountPath }) => mountPath)).toEqual(
          expected ? [MOUNT] : undefined,
        );
        expect(spec.serviceAccountName).toBe(serviceAccountName ?? "default");
      }
    }
    expect((await refusal(admitted({ serviceAccountName: "nobody" }))).message).toMatch(
      /error looking up service account .*"nobody" not found/,
    );
  },
);

behaviour(
  "a container finds its own token, the CA and its namespace, and a projected token",
  [162, 163],
  async (tools) => {
    const cat = (name, path, more) => ({ name, image: BUSYBOX, command: ["cat", path], ...more });
    const containers = [
      cat("token", `${MOUNT}/token`),
      cat("ca", `${MOUNT}/ca.crt`),
      cat("namespace", `${MOUNT}/namespace`),
      cat("projected", "/vault/token", { volumeMounts: [{ name: "vault", mountPath: "/vault" }] }),
    ];
    const volumes = [
      {
        name: "vault",
        projected: { sources: [{ serviceAccountToken: { path: "token", audience: "vault", expirationSeconds: 700 } }] },
      },
    ];
    const output = await tools.runToEnd({ metadata: { name: "reader" }, spec: { containers, volumes } });
    const pod = await tools.get(Pod, "reader");
    expect(output.namespace.trim()).toBe(tools.namespace);
    expect(output.ca.trim()).toBe((await tools.get(ConfigMap, "kube-root-ca.crt")).data["ca.crt"].trim());
    expect((await review(tools, output.token.trim())).user.extra).toMatchObject({
      "authentication.kubernetes.io/pod-name": ["reader"],
      "authentication.kubernetes.io/pod-uid": [pod.metadata.uid],
      "authentication.kubernetes.io/node-name": [pod.spec.nodeName],
    });
    expect((await review(tools, output.projected.trim(), ["vault"])).authenticated).toBe(true);
  },
);
