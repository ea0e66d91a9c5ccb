// What starts a rollout by itself: a tag that moves, or a change of the pod template.
import { causesOf, configOf, imageTriggersOf, withTriggeredImages } from "../../model/deployment-configs.ts";
import type { ReplicationController } from "../../model/generated/core-v1.ts";
import { type DeploymentCause, DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { equal } from "../../model/json.ts";
import { update } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { resolveImage } from "../image-triggers/resolve.ts";

export interface Triggered {
  /** Brings the config's images up to date. Nothing else may be decided before it. */
  readonly change?: Action;
  /** Why the next revision should be made now. */
  readonly causes?: DeploymentCause[];
  /** Why it cannot be, and what would help. */
  readonly wait?: Wait;
  readonly actions?: readonly Action[];
}

export function triggered(
  config: DeploymentConfig,
  latest: ReplicationController | undefined,
  world: World,
): Triggered {
  const { namespace = "", name } = config.metadata;
  const { paused } = config.spec;
  const pending: Triggered[] = [];
  const next = withTriggeredImages(config, ({ automatic, from, lastTriggeredImage }) => {
    if (paused || (!automatic && lastTriggeredImage)) return undefined;
    // A trigger that is not automatic asks too, so that a tag is imported by the time of `oc rollout latest`.
    const resolved = resolveImage(from, namespace, world);
    if ("image" in resolved) return automatic ? resolved.image : undefined;
    if (!lastTriggeredImage) pending.push(resolved);
    return undefined;
  });
  if (!equal(next.spec, config.spec)) return { change: update(DeploymentConfig, next) };
  if (pending.length > 0) return { wait: pending[0]?.wait, actions: pending.flatMap(({ actions = [] }) => actions) };

  const isFirst = !config.status?.latestVersion;
  const rolledOut = latest && configOf(latest);
  if (!isFirst && !rolledOut) return {};
  const causes = causesOf(config, rolledOut);
  if (paused && (isFirst || causes.length > 0)) return { wait: waitForResume(config) };
  const isResolved = imageTriggersOf(config).every(({ lastTriggeredImage }) => lastTriggeredImage);
  if (isResolved && causes.length > 0) return { causes };
  if (!isFirst && causes.length === 0) return {};
  const why = isResolved ? "It has no automatic trigger" : "One of its image triggers is not automatic";
  return { wait: { reason: "NotTriggered", message: `${why}. Start it with: oc rollout latest dc/${name}`, on: [] } };
}

export function waitForResume({ metadata }: DeploymentConfig): Wait {
  const message = `The rollout is paused. Resume it with: oc rollout resume dc/${metadata.name}`;
  return { reason: "Paused", message, on: [] };
}
