// Promise 4: a ReadWriteOnce volume has one node, and a StatefulSet member one pod.
import { type Checker, nameOf, ownerOf } from "./view.ts";

export function oneWriter(): Checker {
  // Both are remembered, since a container or a mount can outlive its object.
  const members = new Map<string, string>();
  const exclusive = new Set<string>();
  return {
    promise: "4",
    look(view) {
      for (const pod of view.list("pods"))
        if (ownerOf(pod)?.kind === "StatefulSet") members.set(pod.metadata.uid, nameOf(pod));
      for (const { spec } of view.list("persistentvolumes"))
        if (spec.accessModes.every((mode) => mode.startsWith("ReadWriteOnce"))) exclusive.add(spec.csi?.volumeHandle);
      const writers = view.writers.filter(({ handle }) => exclusive.has(handle));
      const running = view.containers.filter(({ podUid }) => members.has(podUid));
      return [
        ...clashes(writers.map(({ handle, node }) => [`volume ${handle} is written from`, node])),
        ...clashes(running.map(({ podUid, node }) => [`${members.get(podUid)} runs as`, `${podUid} on ${node}`])),
      ];
    },
  };
}

/** Of pairs of a thing and its holder, those in which a thing has a second holder. */
export function clashes(pairs: readonly [string, string][]): string[] {
  const last = new Map(pairs);
  return pairs
    .filter(([thing, holder]) => last.get(thing) !== holder)
    .map(([thing, holder]) => `${thing} both ${holder} and ${last.get(thing)}`);
}
