import type { Field } from "../../../model/field.ts";
import {
  CSIDriver,
  CSINode,
  CSIStorageCapacity,
  type CSINodeDriver,
  type TokenRequest,
} from "../../../model/generated/storage-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsSubdomain, qualifiedKey } from "../../../model/names.ts";
import { compareQuantities } from "../../../model/quantity.ts";
import { isOwnDriver } from "../../../model/storage.ts";
import type { Column, Kind } from "../../kind.ts";
import { count, NONE, UNSET } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { validateDriver } from "../core/pod/volumes.ts";
import { validateLabelSelector } from "../metadata.ts";
import { between, optional, required, requiredAndValid, uniqueness } from "../rules.ts";

const MAX_NODE_ID_BYTES = 256;

function validateTokenRequests(requests: readonly TokenRequest[] | undefined, at: Field): void {
  const unique = uniqueness();
  at.each(requests, ({ audience, expirationSeconds }, request) => {
    unique(request.child("audience"), audience);
    optional(request.child("expirationSeconds"), expirationSeconds, between(600, 2 ** 32));
  });
}

const flag = (name: string, of: (spec: CSIDriver["spec"]) => boolean | undefined): Column<CSIDriver> => ({
  name,
  type: "boolean",
  cell: ({ spec }) => of(spec) ?? false,
});

export const csiDriverKind: Kind<CSIDriver> = {
  resource: CSIDriver,
  warnings: ({ metadata }, old) => (old || isOwnDriver(metadata.name) ? [] : ["Underway's nodes call no CSI plugin"]),
  needsResourceVersion: true,
  defaults({ spec }) {
    spec.attachRequired ??= true;
    spec.podInfoOnMount ??= false;
    spec.storageCapacity ??= false;
    spec.fsGroupPolicy ??= "ReadWriteOnceWithFSType";
    spec.requiresRepublish ??= false;
    spec.seLinuxMount ??= false;
    if (!spec.volumeLifecycleModes?.length) spec.volumeLifecycleModes = ["Persistent"];
  },
  prepare({ metadata, spec }, old) {
    delete spec.nodeAllocatableUpdatePeriodSeconds; // Its feature gate is off.
    // Unlike other kinds, it has no generation until it first changes.
    if (old && !equal(spec, old.spec)) metadata.generation = (old.metadata.generation ?? 0) + 1;
  },
  validate({ spec }, root, old) {
    const at = root.child("spec");
    at.child("fsGroupPolicy").oneOf(spec.fsGroupPolicy, ["File", "None", "ReadWriteOnceWithFSType"]);
    for (const mode of spec.volumeLifecycleModes ?? [])
      at.child("volumeLifecycleModes").oneOf(mode, ["Persistent", "Ephemeral"]);
    validateTokenRequests(spec.tokenRequests, at.child("tokenRequests"));
    if (!old) return;
    at.child("attachedRequired").immutable(spec.attachRequired, old.spec.attachRequired); // Upstream's spelling.
    at.child("volumeLifecycleModes").immutable(spec.volumeLifecycleModes, old.spec.volumeLifecycleModes);
  },
  deletion: { answersWithObject: true },
  columns: [
    flag("AttachRequired", (spec) => spec.attachRequired),
    flag("PodInfoOnMount", (spec) => spec.podInfoOnMount),
    flag("StorageCapacity", (spec) => spec.storageCapacity),
    {
      name: "TokenRequests",
      cell: ({ spec }) => spec.tokenRequests?.map(({ audience }) => audience).join(",") ?? UNSET,
    },
    flag("RequiresRepublish", (spec) => spec.requiresRepublish),
    { name: "Modes", cell: ({ spec }) => spec.volumeLifecycleModes?.join(",") || NONE },
    ageColumn,
  ],
};

function validateNodeDriver({ name, nodeID, allocatable, topologyKeys }: CSINodeDriver, at: Field): void {
  validateDriver(name, at.child("name"));
  required(at.child("nodeID"), nodeID);
  if (nodeID.length > MAX_NODE_ID_BYTES)
    at.child("nodeID").invalid(nodeID, `must be ${MAX_NODE_ID_BYTES} characters or less`);
  at.child("allocatable", "count").nonNegative(allocatable?.count);
  const unique = uniqueness();
  for (const key of topologyKeys ?? []) {
    requiredAndValid(at, key, qualifiedKey);
    unique(at, key);
  }
}

export const csiNodeKind: Kind<CSINode> = {
  resource: CSINode,
  needsResourceVersion: true,
  validate({ spec: { drivers } }, at, old) {
    const unique = uniqueness();
    at.child("spec", "drivers").each(drivers, (driver, field) => {
      validateNodeDriver(driver, field);
      unique(field.child("name"), driver.name);
      const before = old?.spec.drivers?.find(({ name }) => name === driver.name);
      if (before) at.child("spec", "drivers").immutable(driver, before);
    });
  },
  deletion: { answersWithObject: true },
  columns: [count("Drivers", ({ spec }) => spec.drivers?.length), ageColumn],
};

export const csiStorageCapacityKind: Kind<CSIStorageCapacity> = {
  resource: CSIStorageCapacity,
  needsResourceVersion: true,
  validate({ nodeTopology, storageClassName, capacity }, at, old) {
    validateLabelSelector(nodeTopology, at.child("nodeTopology"));
    at.child("storageClassName").check(storageClassName, dnsSubdomain);
    if (compareQuantities(capacity, "0") < 0)
      at.child("capacity").invalid(capacity, "must be greater than or equal to 0");
    if (!old) return;
    at.child("nodeTopology").immutable(nodeTopology, old.nodeTopology);
    at.child("storageClassName").immutable(storageClassName, old.storageClassName);
  },
};
