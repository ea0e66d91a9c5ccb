import { CLEANUP_FINALIZER } from "../../model/custom-resources.ts";
import { CustomResourceDefinition } from "../../model/generated/apiextensions-v1.ts";
import { Namespace } from "../../model/generated/core-v1.ts";
import { isKind, type KubeObject } from "../../model/object.ts";
import { ATTRIBUTES_CLASS_PROTECTION, CLAIM_PROTECTION, VOLUME_PROTECTION } from "../../model/storage-protection.ts";
import { INSTANCE_FINALIZER } from "../../model/templates/instances.ts";
import type { Wait } from "../../reconcile/wait.ts";
import { HELD_BY_FINALIZER } from "../deletion-wait.ts";
import { TRACKING_FINALIZER } from "../job/pods.ts";

/** The controller of each says for itself why it has not let go. */
const OWN = new Set([
  ATTRIBUTES_CLASS_PROTECTION,
  CLAIM_PROTECTION,
  CLEANUP_FINALIZER,
  INSTANCE_FINALIZER,
  TRACKING_FINALIZER,
  VOLUME_PROTECTION,
]);

/** The wait of a deleted object that another party's finalizer keeps. */
export function waitForOtherParties(object: KubeObject): Wait | undefined {
  const { finalizers = [], deletionGracePeriodSeconds } = object.metadata;
  const foreign = finalizers.filter((name) => !OWN.has(name) && !name.startsWith("underway.dev/"));
  const saysSoItself = isKind(object, Namespace) || isKind(object, CustomResourceDefinition);
  if (foreign.length === 0 || deletionGracePeriodSeconds || saysSoItself) return undefined;
  const message = `It is deleted once the finalizer ${foreign.join(", ")} is removed by whoever added it`;
  return { reason: HELD_BY_FINALIZER, message, on: [], isRoutine: true };
}
