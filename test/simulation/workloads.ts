// What a seed's user does. Each deed draws all its choices first, so a seed's plan does not depend on how the run goes.
import { timestamp } from "../../src/model/clock.ts";
import { Deployment, StatefulSet } from "../../src/model/generated/apps-v1.ts";
import { Job } from "../../src/model/generated/batch-v1.ts";
import { ConfigMap, Namespace, Node, PersistentVolumeClaim, Pod, Secret } from "../../src/model/generated/core-v1.ts";
import { VolumeAttachment } from "../../src/model/generated/storage-v1.ts";
import { Fence, fencePatch, NOT_READY, UNREACHABLE } from "../../src/model/nodes.ts";
import { isStatus } from "../../src/model/status.ts";
import { find } from "../promises/view.ts";
import type { Random } from "./random.ts";
import type { Stage } from "./stage.ts";

/** A plan is a list of these. `act` runs in the user's process. */
export interface Deed {
  readonly title: string;
  act(stage: Stage): unknown;
}

export const NAMESPACES = ["red", "blue"];
export const SECRET = "not-for-the-record";
export const HOST_PATH = "/etc/hostname";
const SERVES = "trap 'exit 0' TERM; sleep 86400 & wait";
const IGNORES_TERM = "sleep 86400";

const claimSpec = (random: Random) => {
  const storageClassName = random.pick(["block", "block", "gluster", "gluster", "local"]);
  const isShared = storageClassName === "gluster" && random.chance(0.3);
  const accessModes = [isShared ? "ReadWriteMany" : "ReadWriteOnce"];
  return { storageClassName, accessModes, resources: { requests: { storage: "1Gi" } } };
};

function podSpec(random: Random, volumes, script = random.pick([SERVES, SERVES, IGNORES_TERM])) {
  const container = {
    name: "main",
    image: `registry.test/${random.chance(0.04) ? "missing" : "app"}:1`,
    command: ["sh", "-c", script],
    env: [{ name: "PASSWORD", value: SECRET }],
    volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/${name}`, readOnly: name === "host" })),
  };
  const tolerationSeconds = random.pick([0, 5, 15]);
  return {
    containers: [container],
    volumes: volumes.filter((volume) => Object.keys(volume).length > 1),
    automountServiceAccountToken: random.chance(0.2),
    terminationGracePeriodSeconds: random.pick([1, 5, 10]),
    tolerations: [UNREACHABLE, NOT_READY].map((key) => ({
      key,
      operator: "Exists",
      effect: "NoExecute",
      tolerationSeconds,
    })),
  };
}

const ignoreExisting = (error) => isStatus(error, "AlreadyExists") || Promise.reject(error);

export class Workloads {
  readonly #random: Random;
  /** What the plan has made so far. */
  readonly #made = [];

  constructor(random: Random) {
    this.#random = random;
  }

  create(): Deed {
    const random = this.#random;
    const resource = random.pick([Deployment, Deployment, StatefulSet, StatefulSet, Job, Pod, Pod]);
    const name = `${resource.kind.toLowerCase()}-${this.#made.length + 1}`;
    const metadata = { namespace: random.pick(NAMESPACES), name };
    const made = { resource, metadata, volumes: [] };
    const inputs = [];
    if (random.chance(0.4)) {
      made.volumes.push({ name: "settings", configMap: { name } });
      inputs.push([ConfigMap, { metadata }, random.pick([0, 0, 4000, 20_000, Infinity])]);
    }
    if (random.chance(0.15)) {
      made.volumes.push({ name: "secret", secret: { secretName: name } });
      inputs.push([Secret, { metadata, data: { key: btoa(SECRET) } }, 0]);
    }
    if (resource !== StatefulSet && random.chance(0.55)) {
      const sharers = this.#made.filter((other) => other.hasClaim && other.metadata.namespace === metadata.namespace);
      const shared = sharers.length > 0 && random.chance(0.3) && random.pick(sharers).metadata.name;
      made.volumes.push({ name: "data", persistentVolumeClaim: { claimName: shared || name } });
      made.hasClaim = !shared;
      if (!shared)
        inputs.push([PersistentVolumeClaim, { metadata, spec: claimSpec(random) }, random.pick([0, 0, 3000])]);
    }
    if (resource === Pod && random.chance(0.25)) made.volumes.push({ name: "host", hostPath: { path: HOST_PATH } });
    this.#made.push(made);
    const spec = this.#specOf(made);
    return {
      title: `create ${metadata.namespace}/${name} with [${made.volumes.map((volume) => volume.name)}]`,
      act(stage) {
        for (const [kind, draft, afterMs] of [...inputs, [resource, { metadata, spec }, 0]])
          stage.insist(afterMs, () => stage.client.create(kind, draft).catch(ignoreExisting));
      },
    };
  }

  #specOf({ resource, metadata, volumes }) {
    const random = this.#random;
    if (resource === Pod) return podSpec(random, volumes);
    const labels = { app: metadata.name };
    if (resource === Job) {
      const script = `sleep ${random.between(1, 15)}; exit ${random.pick([0, 0, 0, 1])}`;
      const spec = { ...podSpec(random, volumes, script), restartPolicy: random.pick(["Never", "OnFailure"]) };
      return { completions: random.between(1, 2), backoffLimit: 1, template: { spec } };
    }
    const hasClaims = resource === StatefulSet && random.chance(0.7);
    const template = {
      metadata: { labels },
      spec: podSpec(random, hasClaims ? [...volumes, { name: "data" }] : volumes),
    };
    const common = { replicas: random.between(1, 2), selector: { matchLabels: labels }, template };
    if (resource === Deployment) return { ...common, strategy: { type: random.pick(["RollingUpdate", "Recreate"]) } };
    return {
      ...common,
      podManagementPolicy: random.pick(["OrderedReady", "Parallel"]),
      volumeClaimTemplates: hasClaims ? [{ metadata: { name: "data" }, spec: claimSpec(random) }] : [],
    };
  }

  next(): Deed {
    const random = this.#random;
    const { resource, metadata, hasClaim } = random.pick(this.#made);
    const [name, draw] = [`${metadata.namespace}/${metadata.name}`, random.next()];
    const change = (title, spec) => ({ title, act: ({ client }) => client.patch(resource, metadata, { spec }) });
    const remove = (kind, key, options = {}) => ({
      title: `delete ${kind.kind} ${key.name} ${JSON.stringify(options)}`,
      act: ({ client }) => client.delete(kind, key, options),
    });
    const replicas = random.between(0, 3);
    const ofSets = [
      () => change(`scale ${name} to ${replicas}`, { replicas }),
      () => change(`roll ${name} out`, { template: { metadata: { annotations: { draw: String(draw) } } } }),
    ];
    return random.pick([
      () => this.create(),
      () => deletePod(draw, random.chance(0.4)),
      () => deletePod(draw, false),
      () => remove(resource, metadata, { propagationPolicy: random.pick(["Background", "Foreground", "Orphan"]) }),
      () => remove(Namespace, { name: metadata.namespace }),
      () => deleteAttachment(draw),
      () => drain(draw, random.between(2000, 20_000)),
      () => ({ title: "write to the ledger", act: (stage) => writeLedger(stage, String(draw)) }),
      ...(hasClaim ? [() => remove(PersistentVolumeClaim, metadata)] : []),
      ...([Deployment, StatefulSet].includes(resource) ? [...ofSets, ...ofSets] : []),
    ])();
  }
}

/** The one of the items that a draw from 0 up to 1 falls on. */
export const drawn = (items, draw: number) => items[Math.floor(draw * items.length)];

function deletePod(draw: number, wantsForce: boolean): Deed {
  return {
    title: `delete a pod${wantsForce ? " with force" : ""}`,
    act({ client, view }) {
      const { metadata } = drawn(view.list("pods"), draw) ?? {};
      // To force a StatefulSet's member is to assert that it has stopped.
      const isForced = wantsForce && !metadata?.name.startsWith("statefulset");
      return metadata && client.delete(Pod, metadata, isForced ? { gracePeriodSeconds: 0 } : {});
    },
  };
}

function deleteAttachment(draw: number): Deed {
  return {
    title: "delete an attachment",
    act({ client, view }) {
      const { metadata, spec } = drawn(view.list("volumeattachments.storage.k8s.io"), draw) ?? {};
      // To delete that of a deleted Node is to assert that the node is off.
      return metadata && find(view, "nodes", spec.nodeName) && client.delete(VolumeAttachment, metadata);
    },
  };
}

function drain(draw: number, forMs: number): Deed {
  return {
    title: `drain a node for ${forMs} ms`,
    async act(stage) {
      const { name } = drawn(stage.cluster.nodes, draw);
      const cordon = (unschedulable) => stage.client.patch(Node, { name }, { spec: { unschedulable } });
      await cordon(true).finally(() => stage.insist(forMs, () => cordon(null)));
      for (const { metadata } of stage.view.list("pods").filter(({ spec }) => spec.nodeName === name)) {
        const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: metadata.name } };
        await stage.client.post(Pod, metadata, "eviction", eviction);
      }
    },
  };
}

export async function writeLedger({ client, view }: Stage, entry: string): Promise<void> {
  const key = { namespace: "default", name: "ledger" };
  const body = { apiVersion: "v1", kind: "ConfigMap", metadata: key, data: { entry } };
  view.acknowledged.push(await client.patch(ConfigMap, key, body, { type: "apply", fieldManager: "user" }));
}

export async function assertFence({ client, cluster }: Stage, name: string): Promise<void> {
  const node = await client.get(Node, { name });
  await client.patch(Node, { name }, fencePatch(node, Fence.asserted, timestamp(cluster.timeline.nowMs)));
}
