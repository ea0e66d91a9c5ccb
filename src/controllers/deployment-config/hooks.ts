// The stages of a rollout that run something of the user's.
import { pathOf } from "../../client/client.ts";
import { actingAs } from "../../client/impersonation.ts";
import { isRolloutPod } from "../../model/deployment-configs.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import type { DeploymentConfig, LifecycleHook } from "../../model/generated/openshift-apps-v1.ts";
import { ImageStreamTag } from "../../model/generated/openshift-image-v1.ts";
import { type Draft, isBeingDeleted, type ObjectKey } from "../../model/object.ts";
import { isStatus } from "../../model/status.ts";
import { step } from "../../reconcile/actions.ts";
import type { Action, Decision, StepContext } from "../../reconcile/controller.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { Plan } from "../workloads/plans.ts";
import { createPod } from "../workloads/pods.ts";
import { waitAfterRefusal } from "../workloads/refusal.ts";
import { waitForPods } from "../workloads/waits.ts";
import { customPod, DEPLOYER, hookPod } from "./pods.ts";
import { failed, moved, type Rollout, stageDone } from "./progress.ts";

/** Points tags at images. */
export interface Tagging {
  readonly tags: readonly { readonly to: ObjectKey; readonly image: string }[];
  /** The write that records a refusal. Without it, the step fails and is tried again. */
  readonly onRefusal?: (problem: string) => Action;
}

export type Move = Pick<Decision<DeploymentConfig, Tagging>, "actions" | "wait">;

export function runHook(rollout: Rollout, name: "pre" | "mid" | "post", hook: LifecycleHook): Move {
  const { execNewPod, tagImages = [], failurePolicy } = hook;
  const conclude = (problem?: string): Action => {
    if (problem === undefined) return stageDone(rollout, `--> ${name}: Success`);
    if (failurePolicy === "Ignore") return stageDone(rollout, `--> ${name}: Failed, which is ignored: ${problem}`);
    return failed(rollout, `${name} hook failed: ${problem}`);
  };
  if (execNewPod) {
    const draft = hookPod(rollout, `hook-${name}`, execNewPod, failurePolicy === "Retry");
    if (!draft) return { actions: [conclude(`there is no container named "${execNewPod.containerName}"`)] };
    return runPod(rollout, draft, `--> ${name}: Running hook pod ...`, conclude);
  }

  const { metadata, spec } = rollout.revision;
  const tags = tagImages.map(({ containerName, to: { namespace = metadata.namespace, name: tag = "" } }) => ({
    to: { namespace, name: tag.includes(":") ? tag : `${tag}:latest` },
    image: spec.template?.spec?.containers.find((container) => container.name === containerName)?.image ?? "",
  }));
  if (rollout.journal.movedAtMs === undefined) {
    const lines = tags.map(({ to, image }) => `--> ${name}: Tagging ${image} as ${to.namespace}/${to.name}`);
    return { actions: [moved(rollout, lines.join("\n"))] };
  }
  return { actions: [step({ tags, onRefusal: failurePolicy === "Retry" ? undefined : conclude }), conclude()] };
}

export function runCustomStrategy(rollout: Rollout): Plan {
  return runPod(rollout, customPod(rollout), "--> Running the custom strategy ...", (problem) =>
    problem === undefined ? stageDone(rollout) : failed(rollout, `the custom strategy failed: ${problem}`),
  );
}

function runPod(rollout: Rollout, draft: Draft<Pod>, line: string, conclude: (problem?: string) => Action): Plan {
  const { config, revision, journal, world } = rollout;
  const { namespace, name = "" } = draft.metadata;
  if (journal.movedAtMs === undefined) return { actions: [moved(rollout, line, { pod: name })] };
  const pod = world.get(Pod, { namespace, name });
  if (!pod) return { actions: [createPod(draft)], wait: waitAfterRefusal(config, world) };
  const on = [awaiting(Pod, pod.metadata)];
  if (!isRolloutPod(pod, revision))
    return { wait: { reason: "NameTaken", message: `Pod ${name} must go, since the rollout needs its name`, on } };

  const { phase, containerStatuses, message } = pod.status ?? {};
  const { state } = containerStatuses?.[0] ?? {};
  if (phase === "Succeeded") return { actions: [conclude()] };
  if (phase === "Failed") {
    const how = state?.terminated ? `exited with code ${state.terminated.exitCode}` : `failed: ${message}`;
    return { actions: [conclude(`pod ${name} ${how}`)] };
  }
  if (!state?.running || isBeingDeleted(pod)) return { wait: waitForPods([pod]) };
  return { wait: { reason: "HookRunning", message: `Pod ${name} is still running`, on } };
}

/** Acts as the project's deployer, since a hook may name a tag in any project. */
export async function tagImagesAsDeployer(
  { tags, onRefusal }: Tagging,
  { subject, client }: StepContext<DeploymentConfig>,
): Promise<void> {
  const send = actingAs({ username: `system:serviceaccount:${subject.metadata.namespace}:${DEPLOYER}` }, client);
  try {
    for (const { to, image } of tags) {
      const body = { metadata: to, tag: { name: to.name.split(":")[1], from: { kind: "DockerImage", name: image } } };
      await send({ method: "PUT", path: pathOf(ImageStreamTag, to), body });
    }
  } catch (error) {
    const write = isStatus(error, "Forbidden", "Invalid", "BadRequest", "NotFound") && onRefusal?.(error.message);
    if (write && write.type === "patch") await client.patch(write.resource, write.object.metadata, write.patch);
    throw error;
  }
}
