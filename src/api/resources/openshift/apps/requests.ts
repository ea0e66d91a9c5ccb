// The two requests that lead to a new revision: `oc rollout latest` and `oc rollout undo`.
import {
  causesOf,
  configOf,
  imageTriggersOf,
  revisionKey,
  withNextVersion,
  withTriggeredImages,
} from "../../../../model/deployment-configs.ts";
import { ReplicationController } from "../../../../model/generated/core-v1.ts";
import {
  DeploymentConfig,
  type DeploymentConfigRollback,
  type DeploymentRequest,
  type DeploymentTriggerImageChangeParams,
} from "../../../../model/generated/openshift-apps-v1.ts";
import { ImageStream } from "../../../../model/generated/openshift-image-v1.ts";
import { resolveTag } from "../../../../model/image-streams.ts";
import { clone } from "../../../../model/json.ts";
import { keyOf } from "../../../../model/object.ts";
import { badRequest, conflict } from "../../../../model/status.ts";
import type { ApiContext } from "../../../context.ts";
import type { ActionSubresource } from "../../../kind.ts";

const { group, version } = DeploymentConfig;

/**
 * A rollback is only answered, and the client then writes it. This annotation makes that write start a revision. It holds
 * the config's generation, and stands in for the resource version, which any change of status would outdate.
 */
const ROLLBACK_FROM = "underway.dev/rollback-from-generation";

function configAt(config: DeploymentConfig, number: number, context: ApiContext): DeploymentConfig | undefined {
  const revision = context.table(ReplicationController).get(keyOf(revisionKey(config, number)));
  return revision && configOf(revision);
}

function newestImage({ from }: DeploymentTriggerImageChangeParams, context: ApiContext): string | undefined {
  const [name = "", tag = ""] = from.name?.split(":") ?? [];
  const stream = context.table(ImageStream).get(keyOf({ namespace: from.namespace, name }));
  return stream && resolveTag(stream, tag)?.image;
}

export const instantiate: ActionSubresource<DeploymentConfig> = {
  type: "action",
  body: { group, version, kind: "DeploymentRequest" },
  run(body, target, { context, dryRun }) {
    const { latest, force, excludeTriggers = [] } = body as unknown as DeploymentRequest;
    const { name } = target.metadata;
    const resolves = latest && !excludeTriggers.includes("ImageChange");
    const advance = (config: DeploymentConfig): void => {
      if (config.spec.paused) throw badRequest(`deployment config "${name}" is paused; resume it first`);
      const next = withTriggeredImages(config, (trigger) =>
        resolves && (force || trigger.automatic) ? newestImage(trigger, context) : undefined,
      );
      const unresolved = imageTriggersOf(next).find(({ lastTriggeredImage }) => !lastTriggeredImage)?.from;
      if (unresolved) {
        const cause = `ImageStreamTag ${unresolved.namespace}/${unresolved.name} has no image`;
        throw badRequest(`cannot trigger a deployment for "${name}" because it contains unresolved images: ${cause}`);
      }
      const rolledOut = configAt(config, config.status?.latestVersion ?? 0, context);
      const causes = force ? [{ type: "Manual" }] : causesOf(next, rolledOut);
      if (causes.length === 0) return;
      config.spec = next.spec;
      config.status = withNextVersion(config.status, causes);
      config.metadata.generation = (config.metadata.generation ?? 0) + 1;
    };
    return context.change(DeploymentConfig, target.metadata, advance, dryRun);
  },
};

export const rollback: ActionSubresource<DeploymentConfig> = {
  type: "action",
  body: { group, version, kind: "DeploymentConfigRollback" },
  run(body, target, { context }) {
    const { spec: wanted, updatedAnnotations } = body as unknown as DeploymentConfigRollback;
    const { name } = target.metadata;
    const latest = target.status?.latestVersion ?? 0;
    if (latest === 0) throw badRequest("cannot rollback an undeployed config");
    const number = wanted.revision || latest - 1;
    if (number === 0) throw badRequest(`no previous deployment exists for "${name}-1"`);
    if (number === latest) throw badRequest(`version ${number} is already the latest`);
    const old = configAt(target, number, context)?.spec;
    if (!old) throw badRequest(`deployment config "${name}" has no revision ${number} to roll back to`);

    const config = clone(target);
    const { metadata, spec } = config;
    if (wanted.includeTemplate) spec.template = old.template;
    if (wanted.includeReplicationMeta) Object.assign(spec, { replicas: old.replicas, selector: old.selector });
    if (wanted.includeTriggers) spec.triggers = old.triggers;
    if (wanted.includeStrategy) spec.strategy = old.strategy;
    // Or the tag's next move would undo the rollback.
    for (const trigger of imageTriggersOf(config)) delete trigger.automatic;
    metadata.annotations = {
      ...metadata.annotations,
      ...updatedAnnotations,
      [ROLLBACK_FROM]: `${metadata.generation}`,
    };
    return { ...config, metadata: { ...metadata, resourceVersion: undefined } };
  },
};

export function takeRollback(config: DeploymentConfig, old: DeploymentConfig | undefined): void {
  const { [ROLLBACK_FROM]: generation, ...annotations } = config.metadata.annotations ?? {};
  if (generation === undefined) return;
  config.metadata.annotations = annotations;
  if (!old) return;
  if (Number(generation) !== old.metadata.generation)
    throw conflict(DeploymentConfig, old.metadata.name, "it has changed since the rollback was worked out");
  config.status = withNextVersion(clone(old.status), [{ type: "Manual" }]);
}
