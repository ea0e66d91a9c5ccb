// The node's own Node object: registering it, and keeping its status true.
import { Informer } from "../../client/informer.ts";
import { backOffMs, sleep, timestamp } from "../../model/clock.ts";
import { findCondition, withCondition } from "../../model/conditions.ts";
import { type ContainerImage, Node, type NodeCondition, type NodeStatus } from "../../model/generated/core-v1.ts";
import { HOSTNAME_LABEL } from "../../model/hostnames.ts";
import { messageOf } from "../../model/log.ts";
import { hasLabels, type Labels } from "../../model/selectors.ts";
import { isStatus } from "../../model/status.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import { patch } from "../../reconcile/actions.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import type { NodeStorage } from "../claims/index.ts";
import type { Images } from "../images/images.ts";
import type { Pressures } from "../pressure/gauge.ts";
import type { NodeSettings } from "../settings.ts";
import type { Machine } from "./machine.ts";

const MOST_IMAGES_LISTED = 50;
const IMAGES = "images";

export interface NodeDescription {
  readonly settings: Pick<NodeSettings, "name" | "address" | "port" | "podCidr">;
  readonly machine: Omit<Machine, "names">;
  readonly runtimeVersion: string;
  readonly storage?: Pick<NodeStorage, "volumesInUse">;
  readonly images: Pick<Images, "list" | "subscribe">;
  /** Beyond those that every node has. */
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly pressures: Pressures;
}

const CONDITIONS = [
  {
    type: "MemoryPressure",
    status: "False",
    reason: "KubeletHasSufficientMemory",
    message: "The node has enough memory",
  },
  {
    type: "DiskPressure",
    status: "False",
    reason: "KubeletHasNoDiskPressure",
    message: "The node has enough disk space",
  },
  {
    type: "PIDPressure",
    status: "False",
    reason: "KubeletHasSufficientPID",
    message: "The node has enough process ids",
  },
  { type: "Ready", status: "True", reason: "KubeletReady", message: "The agent is running pods" },
];

/** By the type of a condition that is normally false, its reason when it holds. */
const UNDER_PRESSURE: Readonly<Record<string, string>> = {
  MemoryPressure: "KubeletHasInsufficientMemory",
  DiskPressure: "KubeletHasDiskPressure",
};

function conditionsOf({ pressures }: NodeDescription): NodeCondition[] {
  return CONDITIONS.map((usual) => {
    const message = pressures.get(usual.type);
    return message ? { type: usual.type, status: "True", reason: UNDER_PRESSURE[usual.type], message } : usual;
  });
}

/** Registers the node, already Ready, for as long as that takes. Resolves to its object, unless the agent stops first. */
export async function registerNode(
  description: NodeDescription,
  environment: LoopEnvironment,
): Promise<Node | undefined> {
  const { client, clock, log, signal } = environment;
  const { name, podCidr } = description.settings;
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      const draft = {
        metadata: { name, labels: labelsOf(description), annotations: description.annotations },
        spec: { podCIDR: podCidr, podCIDRs: [podCidr] },
        status: statusOf(description, undefined, listed(description.images), clock.nowMs()),
      };
      return await client.create(Node, draft, { signal }).catch((error: unknown) => {
        if (!isStatus(error, "AlreadyExists")) throw error;
        return client.get(Node, { name });
      });
    } catch (error) {
      if (failures % 60 === 10) log.warn("cannot register the node yet", { error: messageOf(error) });
      await sleep(clock, backOffMs(failures, 10, 500), signal);
    }
  }
  return undefined;
}

export function followOwnNode(name: string, environment: LoopEnvironment): Informer<Node> {
  return new Informer(Node, environment, { fieldSelector: `metadata.name=${name}` });
}

/** Puts the status right whenever it differs, as after the control plane has taken the node for lost. */
export function keepNodeStatus(
  description: NodeDescription,
  subjects: ReadonlyTable<Node>,
  environment: LoopEnvironment,
): void {
  const { settings, images } = description;
  const labels = labelsOf(description);
  const present = new Table<ContainerImage[]>();
  const listImages = (): void => present.set(IMAGES, listed(images));
  listImages();
  environment.signal.addEventListener("abort", images.subscribe(listImages));
  runController<Node, never>(
    {
      name: "kubelet",
      resource: Node,
      subjects,
      waitCondition: "AgentWaiting",
      decide(node, world) {
        // An administrator may have given it another host name.
        const missing = {
          ...labels,
          ...(node.metadata.labels?.[HOSTNAME_LABEL] && { [HOSTNAME_LABEL]: node.metadata.labels[HOSTNAME_LABEL] }),
        };
        if (!hasLabels(missing, node.metadata.labels))
          return { actions: [patch(Node, node, { metadata: { labels: missing } })] };
        for (const type of Object.keys(UNDER_PRESSURE)) world.read(description.pressures, type);
        // A Node that someone else made has no range yet.
        if (!node.spec.podCIDR)
          return {
            actions: [patch(Node, node, { spec: { podCIDR: settings.podCidr, podCIDRs: [settings.podCidr] } })],
          };
        return { status: statusOf(description, node.status, world.read(present, IMAGES) ?? [], world.nowMs) };
      },
    },
    environment,
  );
}

/** The host name label is the node's name, whatever the machine calls itself. */
function labelsOf({ settings, machine, labels }: NodeDescription): Labels {
  const { operatingSystem: os, architecture: arch } = machine.info;
  return {
    ...labels,
    [HOSTNAME_LABEL]: settings.name,
    "kubernetes.io/os": os,
    "kubernetes.io/arch": arch,
    "beta.kubernetes.io/os": os,
    "beta.kubernetes.io/arch": arch,
  };
}

function listed(images: NodeDescription["images"]): ContainerImage[] {
  const largest = images
    .list()
    .toSorted((a, b) => b.sizeBytes - a.sizeBytes)
    .slice(0, MOST_IMAGES_LISTED);
  return largest.map(({ names, repoDigest, sizeBytes }) => ({
    names: [...new Set([repoDigest, ...names])],
    sizeBytes,
  }));
}

function statusOf(
  description: NodeDescription,
  current: NodeStatus | undefined,
  images: ContainerImage[],
  nowMs: number,
): NodeStatus {
  const { settings, machine, runtimeVersion } = description;
  // Whoever offers an extended resource writes its capacity, and the node makes all of it allocatable.
  const extended = Object.fromEntries(Object.entries(current?.capacity ?? {}).filter(([name]) => name.includes("/")));
  const stamp = (conditions: NodeCondition[], condition: NodeCondition): NodeCondition[] => {
    const last = findCondition(conditions, condition.type);
    const lastHeartbeatTime = last?.status === condition.status ? last.lastHeartbeatTime : timestamp(nowMs);
    return withCondition(conditions, { ...condition, lastHeartbeatTime }, nowMs);
  };
  return {
    ...(current ?? { volumesInUse: description.storage?.volumesInUse() }),
    capacity: { ...extended, ...machine.capacity },
    allocatable: { ...extended, ...machine.allocatable },
    conditions: conditionsOf(description).reduce(stamp, current?.conditions ?? []),
    addresses: [
      { type: "InternalIP", address: settings.address },
      { type: "Hostname", address: settings.name },
    ],
    daemonEndpoints: { kubeletEndpoint: { Port: settings.port } },
    nodeInfo: { ...machine.info, containerRuntimeVersion: runtimeVersion },
    images: images.length > 0 ? images : undefined,
  };
}
