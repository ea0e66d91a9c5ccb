import type { Field } from "../../../model/field.ts";
import {
  type PersistentVolume,
  PersistentVolumeClaim,
  type PersistentVolumeClaimSpec,
} from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { qualifiedKey } from "../../../model/names.ts";
import { isBeingDeleted, type KubeObject } from "../../../model/object.ts";
import { compareQuantities } from "../../../model/quantity.ts";
import { CLASS_ANNOTATION, classNameOf } from "../../../model/storage.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { UNSET, wide } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { passes } from "../rules.ts";
import { defaultClaimSpec, validateClaimSpec } from "./claim-spec.ts";
import { roundAmounts, validateAmount } from "./resource-lists.ts";

const RESIZE_STATES = [
  "ControllerResizeInProgress",
  "ControllerResizeInfeasible",
  "NodeResizeInProgress",
  "NodeResizeInfeasible",
  "NodeResizePending",
];
const MODE_ABBREVIATIONS = {
  ReadWriteOnce: "RWO",
  ReadOnlyMany: "ROX",
  ReadWriteMany: "RWX",
  ReadWriteOncePod: "RWOP",
};

export function accessModesCell(modes: readonly string[] = []): string {
  return Object.entries(MODE_ABBREVIATIONS)
    .flatMap(([mode, short]) => (modes.includes(mode) ? short : []))
    .join(",");
}

export function phaseCell(object: KubeObject & { status?: { phase?: string } }): string {
  return isBeingDeleted(object) ? "Terminating" : (object.status?.phase ?? "");
}

export function classCell(object: PersistentVolume | PersistentVolumeClaim): string {
  return classNameOf(object) ?? "";
}

export function classAnnotationWarnings({ metadata }: KubeObject): string[] {
  if (metadata.annotations?.[CLASS_ANNOTATION] === undefined) return [];
  return [`metadata.annotations[${CLASS_ANNOTATION}]: deprecated since v1.8; use "storageClassName" attribute instead`];
}

/** Each of these has a row in docs/compatibility.md. */
function provisioningWarnings({
  dataSource,
  volumeAttributesClassName,
  volumeMode,
}: PersistentVolumeClaimSpec): string[] {
  return Object.entries({ dataSource, volumeAttributesClassName, volumeMode: volumeMode === "Block" })
    .filter(([, isSet]) => isSet)
    .map(([field]) => `spec.${field}: Underway's drivers make no such volume`);
}

export function defaultClaim(claim: PersistentVolumeClaim): void {
  defaultClaimSpec(claim.spec);
  (claim.status ??= {}).phase ??= "Pending";
  roundAmounts(claim.status.capacity, claim.status.allocatedResources);
}

/** Each of the two source fields fills in the other. The older one alone can name only a claim or a snapshot. */
function alignSources(spec: PersistentVolumeClaimSpec): void {
  if (spec.dataSourceRef?.namespace) delete spec.dataSourceRef; // Its feature gate is off by default upstream.
  const type = `${spec.dataSource?.apiGroup ?? ""}/${spec.dataSource?.kind}`;
  const isKnown = type === "/PersistentVolumeClaim" || type === "snapshot.storage.k8s.io/VolumeSnapshot";
  if (!spec.dataSourceRef && !isKnown) delete spec.dataSource;
  spec.dataSource ??= spec.dataSourceRef && { ...spec.dataSourceRef };
  spec.dataSourceRef ??= spec.dataSource && { ...spec.dataSource };
}

function validateChange({ metadata, spec }: PersistentVolumeClaim, root: Field, old: PersistentVolumeClaim): void {
  const at = root.child("spec");
  const [size, oldSize] = [spec.resources?.requests?.storage, old.spec.resources?.requests?.storage];
  const resized = { ...old.spec.resources, requests: { ...old.spec.resources?.requests, storage: size } };
  const allowed = {
    ...old.spec,
    volumeName: old.spec.volumeName ?? spec.volumeName,
    storageClassName: old.spec.storageClassName ?? spec.storageClassName,
    ...(old.status?.phase === "Bound" && {
      resources: resized,
      volumeAttributesClassName: spec.volumeAttributesClassName,
    }),
  };
  if (!equal(spec, allowed))
    at.forbidden(
      "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims",
    );
  if (compareQuantities(size, oldSize) < 0 && compareQuantities(size, old.status?.capacity?.storage) <= 0)
    at.child("resources", "requests", "storage").forbidden("field can not be less than status.capacity");
  root.child("volumeMode").immutable(spec.volumeMode, old.spec.volumeMode);
  const [named, oldNamed] = [metadata, old.metadata].map(({ annotations }) => annotations?.[CLASS_ANNOTATION]);
  if (named !== undefined || spec.storageClassName !== oldNamed)
    root.child("metadata", "annotations", CLASS_ANNOTATION).immutable(named, oldNamed);
}

function validateAllocatedName(name: string, at: Field): void {
  if (qualifiedKey(name).length > 0) at.check(name, qualifiedKey);
  else if (!name.includes("/") || name.includes("kubernetes.io/")) at.oneOf(name, ["storage"]);
}

function validateStatus({ status = {} }: PersistentVolumeClaim, root: Field): void {
  const at = root.child("status");
  for (const [name, amount] of Object.entries(status.capacity ?? {}))
    validateAmount("storage", amount, at.child("capacity").index(name));
  const allocated = at.child("allocatedResources");
  for (const [name, amount] of Object.entries(status.allocatedResources ?? {}))
    if (passes(at, () => validateAllocatedName(name, allocated)))
      validateAmount("storage", amount, allocated.index(name));
  for (const [name, state] of Object.entries(status.allocatedResourceStatuses ?? {})) {
    validateAllocatedName(name, at.child("allocatedResourceStatuses"));
    at.child("allocatedResourceStatuses").oneOf(state, RESIZE_STATES);
  }
}

export const persistentVolumeClaimKind: Kind<PersistentVolumeClaim> = {
  resource: PersistentVolumeClaim,
  shortNames: ["pvc"],

  defaults: defaultClaim,
  prepare(claim, old) {
    alignSources(claim.spec);
    if (!old) claim.status = { phase: "Pending" };
  },
  validate(claim, at, old) {
    validateClaimSpec(claim.spec, at.child("spec"));
    if (old) validateChange(claim, at, old);
  },
  warnings: (claim, old) => [...classAnnotationWarnings(claim), ...(old ? [] : provisioningWarnings(claim.spec))],

  deletion: { answersWithObject: true },
  columns: [
    { name: "Status", cell: phaseCell },
    { name: "Volume", cell: ({ spec }) => spec.volumeName ?? "" },
    { name: "Capacity", cell: ({ spec, status }) => (spec.volumeName ? (status?.capacity?.storage ?? "0") : "") },
    { name: "Access Modes", cell: ({ spec, status }) => (spec.volumeName ? accessModesCell(status?.accessModes) : "") },
    { name: "StorageClass", cell: classCell },
    { name: "VolumeAttributesClass", cell: ({ spec }) => spec.volumeAttributesClassName ?? UNSET },
    ageColumn,
    wide("VolumeMode", ({ spec }) => spec.volumeMode ?? UNSET),
  ],
  subresources: {
    status: statusSubresource(validateStatus),
  },
};
