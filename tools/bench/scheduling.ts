// How fast the scheduler binds pods when little else needs the server.
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { FAKE_NODES } from "../../src/cluster/settings.ts";
import { ValidatingWebhookConfiguration } from "../../src/model/generated/admissionregistration-v1.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Namespace, Pod } from "../../src/model/generated/core-v1.ts";
import { createDeployment, createProject, ON_FAKE_NODES } from "./apps.ts";
import { timed } from "./measures.ts";
import { inParallel, type Rig } from "./rig.ts";

const MOST_DEPLOYMENTS = 60;
const REPLICAS = 30;
/** With a heartbeat's period, this stays below the time after which a node counts as silent. */
const LONGEST_PAUSE_MS = 5000;
const namespace = "backlog";

/** Pods a second. The fake nodes are paused meanwhile, or each binding would bring a pod's status with it. */
export async function schedulingRate(rig: Rig, nodes: number): Promise<number> {
  const { client, signal } = rig;
  await createProject(rig, namespace);
  const release = await holdBindings(rig);
  await inParallel([0, Math.min(nodes, MOST_DEPLOYMENTS)], 16, async (n) => {
    const metadata = { namespace, name: `app-${n}` };
    await createDeployment(rig, metadata, REPLICAS, ON_FAKE_NODES);
    await rig.until(Deployment, (table) => table.get(`${namespace}/app-${n}`)?.status?.replicas === REPLICAS);
  });
  const pending = async (limit?: number): Promise<number> =>
    (await client.list(Pod, { namespace, fieldSelector: "spec.nodeName=", limit })).items.length;
  const backlog = await pending();

  const { pid } = rig.footprint(FAKE_NODES);
  const resume = (): void => void process.kill(pid, "SIGCONT");
  const pause = setTimeout(resume, LONGEST_PAUSE_MS);
  process.kill(pid, "SIGSTOP");
  const tookMs = await timed(async () => {
    await release();
    while ((await pending(1)) > 0) await delay(100, undefined, { signal });
  }).finally(() => {
    clearTimeout(pause);
    resume();
  });

  await client.delete(Namespace, { name: namespace });
  await rig.until(Namespace, (table) => !table.get(namespace));
  return (backlog * 1000) / tookMs;
}

/** The scheduler has few bindings in flight, so a webhook that does not answer stops it. Resolves to what ends that. */
async function holdBindings({ client, signal }: Rig): Promise<() => Promise<void>> {
  const calls: Socket[] = [];
  const webhook = createServer((call) => calls.push(call.on("error", () => {}).unref()));
  await once(webhook.listen({ host: "127.0.0.1", port: 0, signal }), "listening");
  const { metadata } = await client.create(ValidatingWebhookConfiguration, {
    metadata: { name: "hold-bindings" },
    webhooks: [
      {
        name: "bindings.bench.example",
        clientConfig: { url: `https://127.0.0.1:${(webhook.address() as AddressInfo).port}` },
        rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods/binding"] }],
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        failurePolicy: "Ignore",
        timeoutSeconds: 30,
      },
    ],
  });
  return async () => {
    await client.delete(ValidatingWebhookConfiguration, metadata);
    webhook.close();
    for (const call of calls) call.destroy();
  };
}
