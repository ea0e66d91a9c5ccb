import { containersIn, TEMPLATE_PATHS, templateAt, TRIGGERS, triggersOf } from "../../model/image-triggers.ts";
import { isBeingDeleted, type KubeObject, qualifiedName, type Resource } from "../../model/object.ts";
import { event, patch } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { resolveImage } from "./resolve.ts";

function templatePathOf(resource: Resource): readonly string[] {
  return TEMPLATE_PATHS[qualifiedName(resource)] ?? [];
}

function hasTriggers({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[TRIGGERS] !== undefined;
}

/** Keeps the containers that a workload's annotation names at the newest images of their tags. */
export function imageTriggerController(resource: Resource): Controller<KubeObject> {
  return {
    name: "image-trigger-controller",
    resource,
    selects: (workload) => hasTriggers(workload) && !isBeingDeleted(workload),
    waitCondition: "ImageTriggerWaiting",

    decide(workload, world) {
      const { namespace, resourceVersion } = workload.metadata;
      const resolved = triggersOf(workload, templatePathOf(resource))
        .triggers.filter(({ isPaused }) => !isPaused)
        .map((trigger) => ({ ...trigger, ...resolveImage(trigger.from, namespace, world) }));
      const requests = resolved.flatMap((trigger) => ("wait" in trigger ? (trigger.actions ?? []) : []));
      const moved = resolved.filter((trigger) => "image" in trigger).filter((it) => it.image !== it.container.image);
      if (moved.length === 0) return { actions: requests };

      const changes = [
        // The pointers hold positions, which are those of this version.
        { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
        ...moved.map(({ pointer, image }) => ({ op: "add", path: pointer, value: image })),
      ];
      const notices = moved.map(({ container, from, image }) =>
        event({
          type: "Normal",
          reason: "ImageChanged",
          message: `Container ${container.name} follows ${from.name} to ${image}`,
        }),
      );
      return { actions: [patch(resource, workload, changes, { type: "json" }), ...notices, ...requests] };
    },
  };
}

/** A workload that leaves an image blank for a trigger to fill in makes no pods until then. This says why. */
export function waitForTriggers(resource: Resource, workload: KubeObject, world: World): Wait | undefined {
  if (!hasTriggers(workload)) return undefined;
  const blank = containersIn(templateAt(workload, templatePathOf(resource))?.spec).find(({ image }) => !image?.trim());
  if (!blank) return undefined;
  const { triggers, problems } = triggersOf(workload, templatePathOf(resource));
  const trigger = triggers.find(({ container }) => container === blank);
  const because = (reason: string, cause: string, on: Wait["on"] = []): Wait => ({
    reason,
    message: `Container ${blank.name} has no image: ${cause}`,
    on,
  });
  if (!trigger)
    return because(
      "ImageTriggerMissing",
      `no trigger in ${TRIGGERS} sets it${problems.map((it) => `; ${it}`).join("")}`,
    );
  if (trigger.isPaused)
    return because("ImageTriggerPaused", "its trigger is paused. Resume it with: oc set triggers --auto");
  const resolution = resolveImage(trigger.from, workload.metadata.namespace, world);
  if ("image" in resolution) return because("ImageTriggerPending", `its trigger has yet to set ${resolution.image}`);
  return because(resolution.wait.reason, resolution.wait.message, resolution.wait.on);
}
