// Changing the resources of a pod that runs: first the node sets them aside, then the kernel is told.
import type { Pod } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import type { World } from "../../reconcile/world.ts";
import { allocationOf, occupants, shortageOf } from "./admission.ts";
import { everyRecord, type Facts, type Verdict } from "./facts.ts";
import { containerLimits, podLimits } from "./limits.ts";
import type { Plan } from "./plan.ts";
import type { ContainerView, PodView } from "./view.ts";

/** Allocates what the spec asks for, or returns why the node cannot. */
export function planResize(
  asked: Pod,
  { record }: PodView,
  plan: Plan,
  facts: Facts,
  world: World,
): Verdict | undefined {
  const allocated = allocationOf(asked);
  if (equal(allocated, record.allocated)) return undefined;
  const { allocatable } = facts.node;
  const never = shortageOf(asked, allocatable, []);
  const shortage =
    never ?? shortageOf(asked, allocatable, occupants(world.search(facts.records, everyRecord, ""), asked));
  if (!shortage) return void plan.steps.push({ type: "record", pod: asked, change: { allocated } });
  const reason = never ? "Infeasible" : "Deferred";
  plan.trouble({ reason: `Resize${reason}`, message: `The pod cannot be resized. ${shortage.message}`, on: [] });
  return { reason, message: shortage.message };
}

export function isOutOfSize({ spec, running }: ContainerView): boolean {
  return !!running && !equal(running.resources, spec.resources);
}

export function restartsToResize({ spec, running }: ContainerView): boolean {
  const differs = (name: string): boolean =>
    (["requests", "limits"] as const).some(
      (which) => running?.resources?.[which]?.[name] !== spec.resources?.[which]?.[name],
    );
  return (spec.resizePolicy ?? []).some(
    ({ resourceName, restartPolicy }) => restartPolicy === "RestartContainer" && differs(resourceName),
  );
}

/** Brings the kernel's limits in line with the allocation. Returns whether containers have to wait with starting. */
export function planLimits({ pod, sandbox, containers }: PodView, plan: Plan): boolean {
  const outOfSize = containers.filter(isOutOfSize);
  if (outOfSize.length === 0 && equal(sandbox?.limits, podLimits(pod))) return false;
  if (outOfSize.some(restartsToResize)) return true;
  const runs = outOfSize.flatMap(({ spec, running }) =>
    running ? { runId: running.id, limits: containerLimits(pod, spec), resources: spec.resources } : [],
  );
  return !plan.attempt({ type: "resize", pod, runs }, "Resizing", "Changing the pod's limits");
}
