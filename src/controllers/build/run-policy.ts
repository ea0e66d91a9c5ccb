// Which of a BuildConfig's builds may start.
import { buildsByConfig, isBuildFinished, numberOf, phaseOf, RUN_POLICY } from "../../model/build-configs.ts";
import { Build } from "../../model/generated/openshift-build-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { by, createdAtMs, first, type Order } from "../lists.ts";

export const earliestFirst: Order<Build> = by(numberOf, createdAtMs, ({ metadata }) => metadata.name);

function policyOf({ metadata }: Build): string {
  return metadata.labels?.[RUN_POLICY] ?? "Serial";
}

function unfinishedSiblings(build: Build, world: World): Build[] {
  const counts = (other: Build): boolean =>
    other.metadata.uid !== build.metadata.uid && !isBuildFinished(other) && !isBeingDeleted(other);
  return buildsByConfig(build).flatMap((config) => world.lookup(Build, buildsByConfig, config, counts));
}

/** The later build that takes the place of one that has not started. */
export function successorOf(build: Build, world: World): Build | undefined {
  return unfinishedSiblings(build, world).find(
    (other) => policyOf(other) === "SerialLatestOnly" && !other.status?.cancelled && earliestFirst(build, other) < 0,
  );
}

/** Two builds run side by side only if both are Parallel. Otherwise the later one waits. */
export function waitForTurn(build: Build, world: World): Wait | undefined {
  const ahead = unfinishedSiblings(build, world)
    .filter((other) => policyOf(build) !== "Parallel" || policyOf(other) !== "Parallel")
    .filter((other) => phaseOf(other) !== "New" || earliestFirst(other, build) < 0);
  const next = first(ahead, earliestFirst);
  if (!next) return undefined;
  const policy = policyOf(policyOf(build) === "Parallel" ? next : build);
  const message = `Build ${next.metadata.name} has to finish first, under the run policy ${policy}`;
  return { reason: "RunPolicy", message, on: [awaiting(Build, next.metadata)] };
}
