import "reflect-metadata";
import { Pkcs10CertificateRequestGenerator } from "@peculiar/x509";
import { KeyObject, X509Certificate } from "node:crypto";
import { expect } from "vitest";
import { findCondition } from "../../src/model/conditions.ts";
import { SelfSubjectReview } from "../../src/model/generated/authentication-v1.ts";
import { CertificateSigningRequest as Csr } from "../../src/model/generated/certificates-v1.ts";
import { ClusterRole, ClusterRoleBinding } from "../../src/model/generated/rbac-v1.ts";
import { actingAs, grant, rule } from "../support/access.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { expectPlainLifecycle } from "../support/lifecycle.ts";

const CLIENT = "kubernetes.io/kube-apiserver-client";
const APPROVED = { status: { conditions: [{ type: "Approved", status: "True", reason: "Test" }] } };

async function requestFor(name, signerName) {
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const request = await Pkcs10CertificateRequestGenerator.create({ name, keys, signingAlgorithm: algorithm }, crypto);
  return {
    key: KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }),
    spec: {
      request: btoa(request.toString("pem")),
      signerName,
      usages: ["digital signature", "client auth"],
      expirationSeconds: 3600,
    },
  };
}

behaviour(
  "a certificate request's spec is fixed, and its verdict and certificate have their own doors",
  [157],
  async (tools) => {
    const { namespace: name, create, patch, edit, client, settings } = tools;
    const { spec } = await requestFor("CN=someone", `example.com/${name}`);
    await expectPlainLifecycle(tools, Csr, { spec });
    const created = await create(Csr, { metadata: { name }, spec: { ...spec, username: "forged" }, ...APPROVED });
    expect(created.spec.username).not.toBe("forged");
    expect(created.status).toEqual({});
    expect((await patch(Csr, name, { spec: { usages: ["any"] } })).spec).toEqual(created.spec);
    expect((await client.list(Csr, { fieldSelector: `spec.signerName=${spec.signerName}` })).items).toHaveLength(1);

    expect((await refusal(patch(Csr, name, APPROVED, { subresource: "status" }))).code).toBe(422);
    const approved = await patch(Csr, name, APPROVED, { subresource: "approval" });
    expect(approved.status.conditions).toMatchObject([{ type: "Approved", lastUpdateTime: expect.any(String) }]);
    const deny = ({ status }) => status.conditions.push({ type: "Denied", status: "True" });
    expect((await refusal(edit(Csr, name, deny, { subresource: "approval" }))).code).toBe(422);
    expect((await refusal(patch(Csr, name, { status: { conditions: null } }, { subresource: "approval" }))).code).toBe(
      422,
    );

    const issue = (pem) => edit(Csr, name, ({ status }) => (status.certificate = btoa(pem)), { subresource: "status" });
    expect((await refusal(issue("nonsense"))).code).toBe(422);
    expect(atob((await issue(settings.caCert)).status.certificate)).toBe(settings.caCert);
    expect((await refusal(issue(settings.caCert.repeat(2)))).code).toBe(422);
    expect(await tools.kubectl("get", "csr", name)).toMatch(/60m +Approved,Issued/);
    expect(
      (await refusal(create(Csr, { metadata: { name: `${name}-bad` }, spec: { ...spec, request: btoa("nonsense") } })))
        .code,
    ).toBe(422);
  },
);

behaviour("an approved client request yields a certificate that logs in", [], async (tools) => {
  const { namespace: name, create, until, kubectl } = tools;
  const { key, spec } = await requestFor("O=team, CN=dana", CLIENT);
  await create(Csr, { metadata: { name }, spec });
  await kubectl("certificate", "approve", name);
  const cert = atob((await until(Csr, name, ({ status }) => status.certificate)).status.certificate);
  const { validFrom, validTo } = new X509Certificate(cert);
  expect(Date.parse(validTo) - Date.parse(validFrom)).toBe(65 * 60_000);
  const { status } = await tools.clientWith({ cert, key }).create(SelfSubjectReview, { metadata: {} });
  expect(status.userInfo).toMatchObject({ username: "dana", groups: ["team", "system:authenticated"] });
});

behaviour(
  "the cluster's signers refuse what they are not for",
  [],
  async ({ namespace: name, create, patch, until }) => {
    const masters = await requestFor("O=system:masters, CN=eve", CLIENT);
    expect((await refusal(create(Csr, { metadata: { name }, spec: masters.spec }))).message).toContain(
      "system:masters group is not allowed",
    );
    const notANode = await requestFor("O=team, CN=eve", `${CLIENT}-kubelet`);
    await create(Csr, { metadata: { name }, spec: notANode.spec });
    await patch(Csr, name, APPROVED, { subresource: "approval" });
    const failed = await until(Csr, name, ({ status }) => findCondition(status.conditions, "Failed"));
    expect(findCondition(failed.status.conditions, "Failed").reason).toBe("SignerValidationFailure");
    expect(failed.status.certificate).toBeUndefined();
  },
);

behaviour("approving takes a right to the request's signer", [], async (tools) => {
  const { namespace: name } = tools;
  const allow = (verbs, resources, more) =>
    grant(
      tools,
      name,
      [rule(verbs, resources, { apiGroups: [Csr.group], ...more })],
      [ClusterRole, ClusterRoleBinding],
    );
  await tools.create(Csr, { metadata: { name }, spec: (await requestFor("CN=someone", "example.com/signer")).spec });
  await allow(["patch"], ["certificatesigningrequests/approval"]);
  const approve = () => actingAs(tools, name).patch(Csr, { name }, APPROVED, { subresource: "approval" });
  expect((await refusal(approve())).message).toContain(
    'user not permitted to approve requests with signerName "example.com/signer"',
  );
  await allow(["approve"], ["signers"], { resourceNames: ["example.com/*"] });
  expect((await approve()).status.conditions).toHaveLength(1);
});
