// Lets a request that is held open follow a build and its pod.
import { isBuildFinished, phaseOf } from "../../../../model/build-configs.ts";
import { buildPodName } from "../../../../model/builds.ts";
import { Pod, type ContainerState } from "../../../../model/generated/core-v1.ts";
import { Build } from "../../../../model/generated/openshift-build-v1.ts";
import { controllerOf, keyOf } from "../../../../model/object.ts";
import type { Call } from "../../../kind.ts";

export interface Progress {
  /** Undefined once it has been deleted. */
  readonly build?: Build;
  readonly pod?: Pod;
}

/** Resolves with the latest state as soon as that is `enough`, the build is over, the time is up or the client has gone. */
export function awaitProgress(
  original: Build,
  { context, request }: Call,
  enough: (progress: Progress) => boolean,
  timeoutMs?: number,
): Promise<Progress> {
  const { namespace, uid } = original.metadata;
  const keys = [keyOf(original.metadata), keyOf({ namespace, name: buildPodName(original) })] as const;
  const [builds, pods] = [context.table(Build), context.table(Pod)];
  const read = (): Progress => {
    const [build, pod] = [builds.get(keys[0]), pods.get(keys[1])];
    // A pod that merely has the name is not the build's, and the right to a build's log is no right to that pod's.
    return {
      build: build?.metadata.uid === uid ? build : undefined,
      pod: pod && controllerOf(pod)?.uid === uid ? pod : undefined,
    };
  };
  return new Promise((resolve) => {
    const finish = (): void => {
      for (const release of releases) release?.();
      request.signal.removeEventListener("abort", finish);
      resolve(read());
    };
    const look = (key: string): void => {
      if (!keys.includes(key)) return;
      const progress = read();
      if (request.signal.aborted || !progress.build || isBuildFinished(progress.build) || enough(progress)) finish();
    };
    const releases = [
      builds.subscribe(look),
      pods.subscribe(look),
      timeoutMs === undefined ? undefined : context.clock.after(timeoutMs, finish),
    ];
    request.signal.addEventListener("abort", finish);
    look(keys[0]);
  });
}

export function stateOf(pod: Pod | undefined, container: string): ContainerState {
  const { initContainerStatuses = [], containerStatuses = [] } = pod?.status ?? {};
  return [...initContainerStatuses, ...containerStatuses].find(({ name }) => name === container)?.state ?? {};
}

/** For a refusal: `is New (InvalidOutputReference): ...`. */
export function standingOf(build: Build | undefined): string {
  if (!build) return "has been deleted";
  const { reason, message } = build.status ?? {};
  return `is ${phaseOf(build)}${reason ? ` (${reason})` : ""}${message ? `: ${message}` : ""}`;
}
