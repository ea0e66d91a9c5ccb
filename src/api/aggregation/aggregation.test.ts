import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { startTlsServer } from "../../../test/support/webhook.ts";
import { discover } from "../../client/discovery.ts";
import { systemClock } from "../../model/clock.ts";
import { ValidatingWebhookConfiguration } from "../../model/generated/admissionregistration-v1.ts";
import { APIService } from "../../model/generated/apiregistration-v1.ts";
import { ConfigMap, Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { ServiceCIDR } from "../../model/generated/networking-v1.ts";
import { silentLog } from "../../model/log.ts";
import { startApi } from "../server.ts";

const SERVICE = { namespace: "default", name: "metrics" };

async function started() {
  const server = await startTestApi();
  onTestFinished(() => server.stop());
  return server;
}

test("a chart's APIService takes over the metrics API once its Service has a ready endpoint", async () => {
  const { client, api } = await started();
  const resources = [{ name: "pods", kind: "Theirs", namespaced: true, verbs: ["list", 7], shortNames: "wrong" }, null];
  const { port } = await startTlsServer(api.context.signal, (request, response) =>
    response.end(JSON.stringify(request.url.endsWith("/pods") ? { items: [{ by: "them" }] } : { resources })),
  );
  const name = "v1beta1.metrics.k8s.io";
  const pods = { group: "metrics.k8s.io", version: "v1beta1", plural: "pods", namespaced: true };
  const spec = {
    ...pods,
    service: SERVICE,
    insecureSkipTLSVerify: true,
    groupPriorityMinimum: 100,
    versionPriority: 100,
  };
  const reason = async () => (await client.get(APIService, { name })).status.conditions?.[0].reason;
  const until = (expected) => expect.poll(reason, { timeout: 30_000 }).toBe(expected);

  await client.create(APIService, { metadata: { name }, spec });
  await client.create(Service, { metadata: SERVICE, spec: { ports: [{ name: "tls", port: 443 }] } });
  await until("EndpointsNotFound");
  const slice = await client.create(EndpointSlice, {
    metadata: { ...SERVICE, labels: { "kubernetes.io/service-name": SERVICE.name } },
    addressType: "IPv4",
    ports: [
      { name: "other", port: 1 },
      { name: "tls", port },
    ],
    endpoints: [{ addresses: ["192.0.2.1"], conditions: { ready: false } }],
  });
  await until("MissingEndpoints");
  await expect(client.list(pods)).rejects.toThrow('have no addresses with port name "tls"');

  // Validation lets no client put a loopback address there.
  await api.context.change(EndpointSlice, slice.metadata, (it) => (it.endpoints = [{ addresses: ["127.0.0.1"] }]));
  await until("Passed");
  expect((await client.list(pods)).items).toMatchObject([{ by: "them" }]);
  expect((await discover(client)).filter(({ group }) => group === pods.group)).toMatchObject([
    { kind: "Theirs", verbs: ["list"] },
  ]);
});

test("a server starts, and restores what it needs, under a webhook that matches everything and is down", async () => {
  const { client, api, store } = await started();
  const all = ["*"];
  await client.delete(ServiceCIDR, { name: "kubernetes" });
  await client.create(ValidatingWebhookConfiguration, {
    metadata: { name: "all" },
    webhooks: [
      {
        name: "all.example.com",
        clientConfig: { service: SERVICE },
        rules: [{ operations: all, apiGroups: all, apiVersions: all, resources: all }],
        sideEffects: "None",
        admissionReviewVersions: ["v1"],
      },
    ],
  });
  const { settings, dial, signal } = api.context;
  const { context } = await startApi({ store, settings, dial, signal, clock: systemClock, log: silentLog });
  expect(context.table(ServiceCIDR).size).toBe(1);
  await expect(context.client.create(ConfigMap, { metadata: SERVICE })).rejects.toThrow(
    'service/metrics in "default" is not present',
  );
});
