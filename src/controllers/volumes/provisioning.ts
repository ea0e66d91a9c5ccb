// Making a volume for a claim. It is made reserved, and then bound like any other.
import {
  type Node,
  type NodeSelectorTerm,
  PersistentVolume,
  PersistentVolumeClaim,
} from "../../model/generated/core-v1.ts";
import { StorageClass } from "../../model/generated/storage-v1.ts";
import { isNodeReady } from "../../model/nodes.ts";
import { type Draft, referenceTo } from "../../model/object.ts";
import { formatQuantity, unitsOf } from "../../model/quantity.ts";
import { NO_PROVISIONER, PROVISIONED_BY } from "../../model/storage.ts";
import { create, patch } from "../../reconcile/actions.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import type { Driver, DriverVolume } from "../../storage/driver.ts";
import { by, first } from "../lists.ts";
import { realNodes } from "../node-health.ts";
import { attempt, type Call, type Storage } from "./calls.ts";
import type { ClaimDecision } from "./claims.ts";
import { isInTopology, requestOf } from "./matching.ts";

/** Keeps a volume that is deleted before its claim, until its reclaim policy has been carried out. */
export const RECLAIM_FINALIZER = "underway.dev/reclaim";
/** The attribute that names the node of a volume whose driver is `boundToNode`. */
export const HOME_NODE = "node";

const PROVISIONER_MARKS = ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];

export function provision(
  claim: PersistentVolumeClaim,
  storageClass: StorageClass,
  selected: Node | undefined,
  world: World,
  storage: Storage,
): ClaimDecision {
  const { provisioner, metadata, parameters = {} } = storageClass;
  const waitFor = (reason: string, message: string): ClaimDecision => ({
    wait: { reason, message: `StorageClass ${metadata.name} ${message}.`, on: [awaiting(StorageClass, metadata)] },
  });
  if (provisioner === NO_PROVISIONER)
    return waitFor("NoMatchingVolume", "makes no volumes, and has no available PersistentVolume that suits the claim");
  const driver = storage.drivers.named(provisioner);
  if (!driver) {
    if (PROVISIONER_MARKS.every((mark) => claim.metadata.annotations?.[mark] === provisioner))
      return waitFor(
        "ExternalProvisioning",
        `leaves it to ${provisioner}, which is not part of Underway, to make a volume`,
      );
    const annotations = Object.fromEntries(PROVISIONER_MARKS.map((mark) => [mark, provisioner]));
    return { actions: [patch(PersistentVolumeClaim, claim, { metadata: { annotations } })] };
  }
  const refusal = refusalOf(claim, driver);
  if (refusal) return waitFor("ProvisioningFailed", `cannot make this volume: ${refusal}`);
  const home = driver.capabilities.boundToNode ? (selected ?? anyNode(claim, storageClass, world)) : undefined;
  if (driver.capabilities.boundToNode && !home)
    return waitFor("NoNodeForVolume", "keeps its volumes on a node, and none that it allows is ready");

  const name = `pvc-${claim.metadata.uid}`;
  if (world.get(PersistentVolume, { name }))
    return waitFor("VolumeTaken", `has made PersistentVolume ${name} for this claim, which it no longer suits`);
  const request = {
    name,
    capacityBytes: unitsOf(requestOf(claim)),
    accessModes: claim.spec.accessModes ?? [],
    parameters,
  };
  const call: Call = {
    driver,
    volumeName: name,
    reasons: ["Provisioning", "ProvisioningFailed"],
    doing: `Creating volume ${name} with ${driver.name}`,
    async work(controller, signal) {
      const draft = volumeFor(name, await controller.create(request, signal), claim, storageClass, home);
      const message = `Successfully provisioned volume ${name}`;
      return [create(PersistentVolume, draft, () => ({ type: "Normal", reason: "ProvisioningSucceeded", message }))];
    },
  };
  return attempt(call, claim, world, storage);
}

function refusalOf({ spec }: PersistentVolumeClaim, { name, capabilities }: Driver): string | undefined {
  const mode = spec.accessModes?.find((wanted) => !capabilities.accessModes.includes(wanted));
  if (mode) return `${name} has no ${mode} volumes, only ${capabilities.accessModes.join(", ")}`;
  if (spec.volumeMode === "Block") return `${name} has no raw block volumes`;
  if (spec.selector) return "a claim with a selector takes only an existing volume";
  if (spec.dataSourceRef) return `${name} cannot fill a volume from a data source`;
  return spec.volumeAttributesClassName ? `${name} has no attributes classes` : undefined;
}

/** For a class that does not wait for a pod. The claim's UID spreads such volumes over the nodes. */
function anyNode({ metadata }: PersistentVolumeClaim, storageClass: StorageClass, world: World): Node | undefined {
  const nodes = realNodes(world).filter((node) => isNodeReady(node) && isInTopology(storageClass, node));
  const draw = (node: Node): number =>
    parseInt(metadata.uid.slice(0, 6), 16) ^ parseInt(node.metadata.uid.slice(0, 6), 16);
  return first(
    nodes,
    by((node) => !!node.spec.unschedulable, draw),
  );
}

export function sizeOf(bytes: number, claim: PersistentVolumeClaim): string {
  const asked = requestOf(claim);
  if (asked && unitsOf(asked) === bytes) return asked;
  return formatQuantity({ nanos: BigInt(bytes) * 1_000_000_000n, notation: "binary" });
}

function volumeFor(
  name: string,
  { handle, attributes, capacityBytes }: Omit<DriverVolume, "mountOptions">,
  claim: PersistentVolumeClaim,
  { metadata, provisioner, reclaimPolicy, mountOptions, allowedTopologies = [] }: StorageClass,
  home: Node | undefined,
): Draft<PersistentVolume> {
  // By the node's name, since its host name label can change or collide.
  const nodeSelectorTerms: NodeSelectorTerm[] = home
    ? [{ matchFields: [{ key: "metadata.name", operator: "In", values: [home.metadata.name] }] }]
    : allowedTopologies.map(({ matchLabelExpressions = [] }) => ({
        matchExpressions: matchLabelExpressions.map((term) => ({ ...term, operator: "In" })),
      }));
  const volumeAttributes = home ? { ...attributes, [HOME_NODE]: home.metadata.name } : attributes;
  return {
    metadata: { name, annotations: { [PROVISIONED_BY]: provisioner }, finalizers: [RECLAIM_FINALIZER] },
    spec: {
      capacity: { storage: sizeOf(capacityBytes, claim) },
      accessModes: claim.spec.accessModes,
      claimRef: referenceTo(claim),
      storageClassName: metadata.name,
      persistentVolumeReclaimPolicy: reclaimPolicy ?? "Delete",
      mountOptions,
      csi: { driver: provisioner, volumeHandle: handle, volumeAttributes },
      nodeAffinity: nodeSelectorTerms.length > 0 ? { required: { nodeSelectorTerms } } : undefined,
    },
  };
}
