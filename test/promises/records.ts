// Promise 3: the write that marks or removes an object leaves a record of who asked and why, with no secret in it.
import { type Checker, isLeaving, nameOf } from "./view.ts";

const UNRECORDED = /^(events|leases|waitreports|oauth\w+tokens)\b/;

/** `secret` is a text that the workloads hold in Secrets and in literal environment values, and nowhere else. */
export const nothingVanishes = (secret: string): Checker => ({
  promise: "3",
  changed({ collection, old, object, record }) {
    if (!old || (object && (!isLeaving(object) || isLeaving(old))) || UNRECORDED.test(collection)) return [];
    if (record?.object.uid !== old.metadata.uid) return [`${nameOf(old)} was deleted and left no record`];
    const { requestedBy, requestedAt, cause, lastState } = record;
    const isSilentController = requestedBy.startsWith("system:kube") && cause.reason === "Requested";
    if (!requestedBy || !requestedAt || !cause.message || !lastState || isSilentController)
      return [`the record of ${nameOf(old)} does not say who deleted it, when and why`];
    const text = JSON.stringify(record);
    return text.includes(secret) || text.includes(btoa(secret)) ? [`the record of ${nameOf(old)} holds a secret`] : [];
  },
});
