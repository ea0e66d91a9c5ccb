import { join } from "node:path";
import type { Copies } from "../../client/copies.ts";
import { Informer } from "../../client/informer.ts";
import { type Node, Pod, Service } from "../../model/generated/core-v1.ts";
import { isBehindIdledService } from "../../model/idling.ts";
import { allContainers } from "../../model/pod.ts";
import type { Index, ReadonlyTable } from "../../model/table.ts";
import type { Spans } from "../../model/timeline.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import type { NodeStorage } from "../claims/index.ts";
import type { World } from "../../reconcile/world.ts";
import { fenceHeeder } from "../registration/fence.ts";
import type { NodeSettings } from "../settings.ts";
import { followInputs, readInputs } from "../volumes/inputs.ts";
import { occupants } from "./admission.ts";
import { decide, type PodStep } from "./decide.ts";
import type { Facts, PodRecord } from "./facts.ts";
import { PodMeter } from "./meter.ts";
import { COMPONENT, Performer, type PerformerParts } from "./performer.ts";
import { Roster } from "./roster.ts";

type Parts = Pick<PerformerParts, "node" | "runtime" | "images" | "volumes" | "network" | "gauge"> & {
  readonly storage: NodeStorage;
  readonly settings: Pick<NodeSettings, "name" | "dir" | "profile">;
  readonly ownNode: Informer<Node>;
  /** For what the pods read: ConfigMaps, Secrets and tokens. */
  readonly inputCopies?: Copies;
};

export interface NodePods {
  /** The pods that the node has, and its records of them. Both by `keyOf`. */
  readonly subjects: ReadonlyTable<Pod>;
  readonly records: ReadonlyTable<PodRecord>;
  /** By pod UID, how long its steps took. */
  readonly spans: ReadonlyMap<string, Spans>;
  /** Fails a pod at once. A disruption is not the pod's own fault, and its owner is told so. */
  evict(pod: Pod, message: string, options: { isDisruption: boolean }): void;
  /** The ids of the images that pods which have not ended were given. */
  chosenImages(): string[];
}

const setUp: Index<PodRecord> = ({ isTornDown }) => (isTornDown ? [] : [""]);

/** Runs the node's pods, from its own records until the API answers. */
export async function startPods(parts: Parts, environment: LoopEnvironment): Promise<NodePods> {
  const { settings, node, runtime, volumes } = parts;
  const assigned = new Informer(Pod, environment, { fieldSelector: `spec.nodeName=${settings.name}` });
  const roster = new Roster(join(settings.dir, "pods"), assigned);
  const meter = new PodMeter(assigned.table, roster.records, environment.clock);
  environment.metrics?.add(() => meter.families());
  const performer = new Performer({ ...environment, ...parts, roster, meter });
  await performer.removeLeftovers();

  const inputTables = followInputs(roster.present, { ...environment, copies: parts.inputCopies });
  const placement = { allocatable: node.allocatable, hostIPs: [node.address] };
  const services = environment.informers.of(Service).table;
  const facts: Facts = {
    node,
    assigned: assigned.table,
    records: roster.records,
    assignedStates: assigned.states,
    ownNode: parts.ownNode,
    tasks: performer.tasks.table,
    images: performer.puller.chosen,
    runs: runtime.runs,
    health: performer.minder.health,
    sandboxes: runtime.sandboxes,
    appliedVolumes: volumes.applied,
    staged: parts.storage.stager.staged,
    isIdled: (pod) => settings.profile === "default" && isBehindIdledService(pod, services),
    inputs: (pod, world, podIPs) => readInputs(world, inputTables, pod, { ...placement, podIPs }, parts.storage),
  };
  runController<Pod, PodStep>(
    {
      name: COMPONENT,
      resource: Pod,
      subjects: roster.subjects,
      publishesInBackground: true,
      // A pass awaits nothing but the final deletion, and one that waits for the API must not take another pod's turn.
      concurrency: Infinity,
      priority: (pod) => pod.spec.priority ?? 0,
      decide: (pod, world) => decide(pod, world, facts),
      perform: async (step) => performer.perform(step),
    },
    environment,
  );
  const held = (world: World): Pod[] => world.search(roster.records, setUp, "").map(({ pod }) => pod);
  runController(fenceHeeder(parts.ownNode.table, held), environment);
  return {
    subjects: roster.subjects,
    records: roster.records,
    spans: performer.tasks.spans,
    evict: (pod, message, options) => performer.evict(pod, message, options),
    chosenImages: () =>
      occupants(roster.records.all()).flatMap(({ metadata, spec }) =>
        allContainers(spec).flatMap(({ name }) => facts.images.get(`${metadata.uid}/${name}`)?.image.id ?? []),
      ),
  };
}
