import { timestamp } from "../../../model/clock.ts";
import type { Field } from "../../../model/field.ts";
import { PersistentVolume, type PersistentVolumeSpec } from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsLabel, dnsSubdomain } from "../../../model/names.ts";
import { isOwnDriver } from "../../../model/storage.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { UNSET, wide } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { oneMemberOf, optional, required, withoutBacksteps } from "../rules.ts";
import { positiveAmount, validateAccessModes, VOLUME_MODES } from "./claim-spec.ts";
import { accessModesCell, classAnnotationWarnings, classCell, phaseCell } from "./persistent-volume-claim.ts";
import { validateNodeSelector } from "./pod/placement.ts";
import { validateDriver } from "./pod/volumes.ts";
import { roundAmounts } from "./resource-lists.ts";
import { defaultSharedSources, SHARED_SOURCES, validateSharedSource } from "./volume-sources.ts";

const SOURCES = [...SHARED_SOURCES, "local", "csi"] as const;
const CSI_SECRETS = [
  "controllerPublishSecretRef",
  "controllerExpandSecretRef",
  "nodePublishSecretRef",
  "nodeExpandSecretRef",
] as const;

export function validateSource(spec: PersistentVolumeSpec, at: Field): void {
  const type = oneMemberOf(at, spec, SOURCES, "volume type");
  if (type === "local") {
    required(at.child("local", "path"), spec.local?.path, withoutBacksteps);
    if (!spec.nodeAffinity) at.child("nodeAffinity").required("Local volume requires node affinity");
  } else if (type === "csi") {
    validateDriver(spec.csi?.driver, at.child("csi", "driver"));
    required(at.child("csi", "volumeHandle"), spec.csi?.volumeHandle);
    for (const name of CSI_SECRETS) {
      const secret = spec.csi?.[name];
      if (!secret) continue;
      required(at.child("csi", name, "name"), secret.name, dnsSubdomain);
      required(at.child("csi", name, "namespace"), secret.namespace, dnsLabel);
    }
  } else if (type) validateSharedSource(spec, type, at);
}

function validateSpec(spec: PersistentVolumeSpec, at: Field): void {
  const { capacity, nodeAffinity, persistentVolumeReclaimPolicy: reclaim } = spec;
  validateSource(spec, at);
  validateAccessModes(spec.accessModes, at.child("accessModes"));
  required(at.child("capacity"), capacity);
  if (Object.keys(capacity ?? {}).join() !== "storage") at.child("capacity").unsupported(capacity, ["storage"]);
  for (const [name, amount] of Object.entries(capacity ?? {}))
    at.child("capacity").index(name).check(amount, positiveAmount);
  at.child("persistentVolumeReclaimPolicy").oneOf(reclaim, ["Delete", "Recycle", "Retain"]);
  if (reclaim === "Recycle" && /^[/.]*\/[/.]*$/.test(spec.hostPath?.path ?? ""))
    at.child("persistentVolumeReclaimPolicy").forbidden("may not be 'recycle' for a hostPath mount of '/'");
  optional(at.child("storageClassName"), spec.storageClassName, dnsSubdomain);
  at.child("volumeMode").oneOf(spec.volumeMode, VOLUME_MODES);
  if (nodeAffinity?.required) validateNodeSelector(nodeAffinity.required, at.child("nodeAffinity", "required"));
  else if (nodeAffinity) at.child("nodeAffinity", "required").required("must specify required node constraints");
  if (spec.volumeAttributesClassName === undefined) return;
  required(at.child("volumeAttributesClassName"), spec.volumeAttributesClassName, dnsSubdomain);
  if (!spec.csi) at.child("csi").required("has to be specified when using volumeAttributesClassName");
}

function validateChange(spec: PersistentVolumeSpec, at: Field, old: PersistentVolumeSpec): void {
  // A volume that has no secret for expansion may be given one.
  const controllerExpandSecretRef = old.csi?.controllerExpandSecretRef ?? spec.csi?.controllerExpandSecretRef;
  const allowed = { ...old, csi: old.csi && { ...old.csi, controllerExpandSecretRef } };
  if (SOURCES.some((type) => !equal(spec[type], allowed[type])))
    at.child("spec", "persistentvolumesource").forbidden("spec.persistentvolumesource is immutable after creation");
  at.child("volumeMode").immutable(spec.volumeMode, old.volumeMode);
  if (old.nodeAffinity) at.child("nodeAffinity").immutable(spec.nodeAffinity, old.nodeAffinity);
}

function isMountable({ csi, local, hostPath, volumeMode }: PersistentVolumeSpec): boolean {
  return volumeMode !== "Block" && (!!local || !!hostPath || isOwnDriver(csi?.driver));
}

export const persistentVolumeKind: Kind<PersistentVolume> = {
  resource: PersistentVolume,
  shortNames: ["pv"],

  defaults(volume) {
    const { spec } = volume;
    spec.persistentVolumeReclaimPolicy ??= "Retain";
    spec.volumeMode ??= "Filesystem";
    roundAmounts(spec.capacity);
    defaultSharedSources(spec);
    (volume.status ??= {}).phase ??= "Pending";
  },
  prepare(volume, old, { context }) {
    if (!old) volume.status = { phase: "Pending", lastPhaseTransitionTime: timestamp(context.clock.nowMs()) };
  },
  validate({ spec }, at, old) {
    validateSpec(spec, at.child("spec"));
    if (old) validateChange(spec, at, old.spec);
  },
  warnings: (volume) => [
    ...classAnnotationWarnings(volume),
    ...(isMountable(volume.spec) ? [] : ["spec: Underway's nodes cannot mount this type of volume"]),
    ...(volume.spec.persistentVolumeReclaimPolicy === "Recycle"
      ? ["spec.persistentVolumeReclaimPolicy: Recycle is deprecated; use dynamic provisioning instead"]
      : []),
  ],

  deletion: { answersWithObject: true },
  columns: [
    { name: "Capacity", cell: ({ spec }) => spec.capacity?.storage ?? "0" },
    { name: "Access Modes", cell: ({ spec }) => accessModesCell(spec.accessModes) },
    { name: "Reclaim Policy", cell: ({ spec }) => spec.persistentVolumeReclaimPolicy },
    { name: "Status", cell: phaseCell },
    {
      name: "Claim",
      cell: ({ spec: { claimRef } }) => (claimRef ? `${claimRef.namespace ?? ""}/${claimRef.name ?? ""}` : ""),
    },
    { name: "StorageClass", cell: classCell },
    { name: "VolumeAttributesClass", cell: ({ spec }) => spec.volumeAttributesClassName ?? UNSET },
    { name: "Reason", cell: ({ status }) => status?.reason ?? "" },
    ageColumn,
    wide("VolumeMode", ({ spec }) => spec.volumeMode ?? UNSET),
  ],
  subresources: {
    status: {
      type: "part",
      merge(sent, old, call) {
        const { phase, lastPhaseTransitionTime: since } = old.status ?? {};
        const status = { ...sent.status };
        if (status.phase === phase) status.lastPhaseTransitionTime ??= since;
        else if ((status.lastPhaseTransitionTime ?? since) === since)
          status.lastPhaseTransitionTime = timestamp(call.context.clock.nowMs());
        return statusSubresource<PersistentVolume>().merge({ ...sent, status }, old, call);
      },
    },
  },
};
