import type { Kind } from "../kind.ts";

/**
 * The kinds that are stored and validated but that no controller acts on, with what follows from that. A kind leaves
 * this table, and its row in docs/compatibility.md, when it gets a controller.
 */
const CONSEQUENCES: Readonly<Record<string, string>> = {
  CSIStorageCapacity: "the scheduler does not read it",
  DeviceClass: "no device is allocated",
  FlowSchema: "every user has the same fixed share of the server",
  PriorityLevelConfiguration: "every user has the same fixed share of the server",
  ResourceClaim: "no device is allocated",
  ResourceClaimTemplate: "no claim is made from it",
  ResourceSlice: "no device is allocated",
  VolumeAttributesClass: "no volume is changed",
};

/** Makes the creation of such an object answer with a warning. Any other kind is returned as it is. */
export function warningIfUnreconciled(kind: Kind): Kind {
  const consequence = CONSEQUENCES[kind.resource.kind];
  if (!consequence) return kind;
  const warning = `Underway has no controller for ${/^[AEIO]/.test(kind.resource.kind) ? "an" : "a"} ${kind.resource.kind}: ${consequence}`;
  return { ...kind, warnings: (object, old) => [...(old ? [] : [warning]), ...(kind.warnings?.(object, old) ?? [])] };
}
