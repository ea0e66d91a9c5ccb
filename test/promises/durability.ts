// Promise 7: what the API has acknowledged is there, at that version or a later one, until someone deletes it.
import { type Checker, find, nameOf, type View } from "./view.ts";

export interface LedgerView extends View {
  /** The answers to writes of ConfigMaps that nobody deletes. */
  readonly acknowledged: readonly object[];
}

export const acknowledgedWritesSurvive = (): Checker => ({
  promise: "7",
  look: (view: LedgerView) =>
    view.acknowledged.flatMap((written) => {
      const { name, namespace, uid, resourceVersion } = written.metadata;
      const stored = find(view, "configmaps", name, namespace)?.metadata;
      const isKept = stored?.uid === uid && Number(stored.resourceVersion) >= Number(resourceVersion);
      return isKept ? [] : [`${nameOf(written)} has lost its acknowledged version ${resourceVersion}`];
    }),
});
