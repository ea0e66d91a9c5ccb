// Underway's controllers and scheduler against upstream's API server, with a Node that has no agent.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { Informers } from "../../src/client/informers.ts";
import { startControllers } from "../../src/controllers/index.ts";
import { systemClock as clock } from "../../src/model/clock.ts";
import { Deployment, ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import { ConfigMap, Namespace, Node, Pod, Service } from "../../src/model/generated/core-v1.ts";
import { EndpointSlice } from "../../src/model/generated/discovery-v1.ts";
import { createAuthority, issueCertificate } from "../../src/model/x509.ts";
import { eventually, webDeployment } from "../support/host.ts";
import { startProgram } from "../support/programs.ts";

/** A loopback address that no other test listens on. */
const HOST = "127.0.34.1";
const SERVICE_CIDR = "172.30.0.0/16";

async function startUpstreamServer() {
  const cwd = mkdtempSync(join(tmpdir(), "underway-upstream-"));
  const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 3_600_000 };
  const ca = createAuthority("test-ca", validity);
  const identity = { commonName: "admin", organizations: ["system:masters"], ipAddresses: [HOST] };
  const { cert, key } = issueCertificate(ca, identity, ["client auth", "server auth"], validity);
  const files = { "ca.crt": ca.cert, "server.crt": cert, "server.key": key };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);

  const start = (program, flags) =>
    startProgram([program, ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)], { cwd });
  const etcd = `http://${HOST}:12379`;
  const programs = [
    start("etcd", {
      "listen-client-urls": etcd,
      "advertise-client-urls": etcd,
      "listen-peer-urls": `http://${HOST}:12380`,
      "election-timeout": 500,
    }),
    start("kube-apiserver", {
      "etcd-servers": etcd,
      "bind-address": HOST,
      "secure-port": 16443,
      "advertise-address": HOST,
      "endpoint-reconciler-type": "none",
      "service-cluster-ip-range": SERVICE_CIDR,
      "authorization-mode": "RBAC",
      "tls-cert-file": "server.crt",
      "tls-private-key-file": "server.key",
      "client-ca-file": "ca.crt",
      "service-account-issuer": "https://kubernetes.default.svc",
      "service-account-key-file": "server.crt",
      "service-account-signing-key-file": "server.key",
    }),
  ];
  const client = new Client(httpTransport({ server: `https://${HOST}:16443`, caCert: ca.cert, cert, key }));
  onTestFinished(async ({ task }) => {
    client.close();
    await Promise.all(programs.map(({ stop }) => stop()));
    if (task.result?.state === "fail") console.error(programs.map(({ output }) => output.slice(-2000)).join("\n"));
    rmSync(cwd, { recursive: true });
  });
  await eventually(() => client.request({ method: "GET", path: "/readyz" })).toBe("ok");
  return { client, ca };
}

test("Underway's controllers and scheduler run a Deployment's life on upstream's API server", async () => {
  const { client, ca } = await startUpstreamServer();
  const stopped = new AbortController();
  onTestFinished(() => stopped.abort());
  const { signal } = stopped;
  const errors = [];
  const log = { info() {}, warn: console.warn, error: (message, fields) => errors.push({ message, ...fields }) };
  startControllers(
    { client, informers: new Informers({ client, clock, signal }), clock, log, profile: "upstream", signal },
    { caCert: ca.cert, caKey: ca.key, serviceCidr: SERVICE_CIDR },
  );
  const namespace = "shop";
  const web = { namespace, name: "web" };
  const items = async (resource) => (await client.list(resource, { namespace })).items;
  const ready = [{ type: "Ready", status: "True" }];

  await client.create(Node, { metadata: { name: "paper" }, status: { capacity: { pods: "10" }, conditions: ready } });
  await client.create(Namespace, { metadata: { name: namespace } });
  const deployment = { ...webDeployment("web", 2, ""), metadata: web };
  // With no grace period, a pod's deletion needs no agent.
  deployment.spec.template.spec.terminationGracePeriodSeconds = 0;
  await client.create(Deployment, deployment);
  await client.create(Service, { metadata: web, spec: { selector: { app: "web" }, ports: [{ port: 8080 }] } });
  await eventually(async () => (await items(Pod)).map(({ spec }) => spec.nodeName)).toEqual(["paper", "paper"]);
  await eventually(() => items(ConfigMap)).toMatchObject([{ data: { "ca.crt": ca.cert } }]);

  const addresses = ["10.128.0.2", "10.128.0.3"];
  for (const [index, { metadata }] of (await items(Pod)).entries()) {
    const status = { phase: "Running", podIP: addresses[index], conditions: ready };
    await client.patch(Pod, metadata, { status }, { subresource: "status" });
  }
  await eventually(async () => (await client.get(Deployment, web)).status.availableReplicas).toBe(2);
  const endpoints = async () => (await items(EndpointSlice)).flatMap((slice) => slice.endpoints ?? []);
  await eventually(async () => (await endpoints()).flatMap((each) => each.addresses).toSorted()).toEqual(addresses);

  await client.delete(Deployment, web);
  await eventually(async () => [...(await items(ReplicaSet)), ...(await items(Pod)), ...(await endpoints())]).toEqual(
    [],
  );
  await client.delete(Namespace, { name: namespace });
  await eventually(() => client.find(Namespace, { name: namespace })).toBeUndefined();
  expect(await items(Service)).toEqual([]);
  expect(errors).toEqual([]);
});
