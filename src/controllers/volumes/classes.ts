// The StorageClasses and CSIDrivers that every cluster has, and which class is the default.
import { Namespace } from "../../model/generated/core-v1.ts";
import { CSIDriver, StorageClass } from "../../model/generated/storage-v1.ts";
import { DEFAULT_CLASS, DEFAULT_CLASS_MARKS, defaultAmong } from "../../model/storage.ts";
import { create, patch } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import type { Driver } from "../../storage/driver.ts";
import { realNodes } from "../node-health.ts";

/** What this controller last wrote as the class's default mark. A mark that differs is an administrator's. */
const AUTOMATIC = "underway.dev/automatic-default";

/** Its one subject is the namespace kube-system, which always exists. */
export function classController(drivers: readonly Driver[]): Controller<Namespace> {
  return {
    name: "storage-class-controller",
    resource: Namespace,
    waitCondition: "StorageClassWaiting",
    selects: ({ metadata }) => metadata.name === "kube-system" && drivers.length > 0,
    decide: (_subject, world) => ({
      actions: [...keepClasses(drivers, world), ...drivers.flatMap((driver) => keepDriver(driver, world))],
    }),
  };
}

function keepClasses(drivers: readonly Driver[], world: World): Action[] {
  const classes = world.list(StorageClass);
  const isChosen = classes.some((each) => {
    const { [AUTOMATIC]: automatic, [DEFAULT_CLASS]: mark } = each.metadata.annotations ?? {};
    return automatic === undefined ? !!defaultAmong([each], DEFAULT_CLASS_MARKS) : automatic !== mark;
  });
  const seeded = drivers.filter(({ className }) => className);
  const isOneNode = realNodes(world).length <= 1;
  const fitting = seeded.find(({ capabilities }) => capabilities.boundToNode === isOneNode) ?? seeded[0];
  return seeded.flatMap((driver) => {
    const { name: provisioner, className: name, capabilities } = driver;
    const mark = String(driver === fitting && !isChosen);
    const annotations = { [DEFAULT_CLASS]: mark, [AUTOMATIC]: mark };
    const existing = classes.find(({ metadata }) => metadata.name === name);
    if (!existing) {
      const volumeBindingMode = capabilities.boundToNode ? "WaitForFirstConsumer" : "Immediate";
      const metadata = { name, annotations };
      return create(StorageClass, { metadata, provisioner, volumeBindingMode, allowVolumeExpansion: true });
    }
    const { resourceVersion, annotations: { [AUTOMATIC]: automatic, [DEFAULT_CLASS]: current } = {} } =
      existing.metadata;
    if (automatic === undefined || automatic !== current || current === mark) return [];
    return patch(StorageClass, existing, { metadata: { resourceVersion, annotations } });
  });
}

function keepDriver({ name, capabilities }: Driver, world: World): Action[] {
  if (world.get(CSIDriver, { name })) return [];
  const spec = { attachRequired: capabilities.needsAttachment, fsGroupPolicy: "File" };
  return [create(CSIDriver, { metadata: { name }, spec })];
}
