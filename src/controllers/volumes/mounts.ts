// A shared volume has no attachments, so only its Nodes say where it is mounted. Deleting a Node unmounts nothing,
// so the volume keeps a note of them.
import { Node, PersistentVolume } from "../../model/generated/core-v1.ts";
import { isOwnDriver } from "../../model/storage.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { nodesSharing } from "./holders.ts";

const MOUNTED_ON = "underway.dev/mounted-on";

function deletedMountersOf({ metadata }: PersistentVolume, world: World): string[] {
  const noted = metadata.annotations?.[MOUNTED_ON]?.split(",") ?? [];
  return noted.filter((name) => name && !world.get(Node, { name }));
}

export const mountRecorder: Controller<PersistentVolume> = {
  name: "persistentvolume-controller",
  resource: PersistentVolume,
  waitCondition: "MountsWaiting",
  selects: ({ spec }) => isOwnDriver(spec.csi?.driver),
  decide(volume, world) {
    const { annotations, resourceVersion } = volume.metadata;
    const present = nodesSharing(volume, world).map(({ metadata }) => metadata.name);
    const names = [...present, ...deletedMountersOf(volume, world)].toSorted().join(",");
    if (names === (annotations?.[MOUNTED_ON] ?? "")) return {};
    const metadata = { resourceVersion, annotations: { [MOUNTED_ON]: names || null } };
    return { actions: [patch(PersistentVolume, volume, { metadata })] };
  },
};

/** Ends when the node registers again without the mount, or on an administrator's word. */
export function deletedMounterWait(volume: PersistentVolume, world: World): Wait | undefined {
  const names = world.profile === "upstream" ? [] : deletedMountersOf(volume, world);
  if (names.length === 0) return undefined;
  const message =
    `It was mounted on ${names.join(", ")} when that Node was deleted, and may still be. If the machine is off, ` +
    `run: kubectl annotate pv ${volume.metadata.name} ${MOUNTED_ON}-`;
  return { reason: "UnmountUnconfirmed", message, on: names.map((name) => awaiting(Node, { name })) };
}
