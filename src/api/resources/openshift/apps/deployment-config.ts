import { containersOf, imageTriggersOf, NO_STATUS } from "../../../../model/deployment-configs.ts";
import type { Field } from "../../../../model/field.ts";
import { DeploymentConfig, type DeploymentTriggerPolicy } from "../../../../model/generated/openshift-apps-v1.ts";
import { clone, equal } from "../../../../model/json.ts";
import { dnsLabel } from "../../../../model/names.ts";
import { type Kind, statusSubresource } from "../../../kind.ts";
import { labelsScale, validateCounts, validateKeptPods, validateSelectedLabels } from "../../apps/workload.ts";
import { count } from "../../cells.ts";
import { defaultTemplate, hostNameWarnings, prepareTemplate, templateWarnings } from "../../core/pod/template.ts";
import { validateLabels } from "../../metadata.ts";
import { must, nonNegativeFields, optional, required, requiredChoice } from "../../rules.ts";
import { rolloutLog } from "./log.ts";
import { instantiate, rollback, takeRollback } from "./requests.ts";
import { defaultStrategy, strategyWarnings, validateStrategy } from "./strategy.ts";

const streamTag = must<string>((name) => /^[^:@/]+:[^:@/]+$/.test(name), "must be of the form <stream>:<tag>");

function defaults({ metadata, spec }: DeploymentConfig): void {
  spec.triggers ??= [{ type: "ConfigChange" }];
  spec.revisionHistoryLimit ??= 10;
  const labels = spec.template?.metadata?.labels;
  if (labels) spec.selector ??= { ...labels };
  defaultStrategy(spec.strategy);
  defaultTemplate(spec.template);

  const { rollingParams, recreateParams } = spec.strategy;
  const hooks = [
    rollingParams?.pre,
    rollingParams?.post,
    recreateParams?.pre,
    recreateParams?.mid,
    recreateParams?.post,
  ];
  const [only, ...others] = spec.template?.spec?.containers ?? [];
  for (const action of hooks.flatMap((hook) => [hook?.execNewPod, ...(hook?.tagImages ?? [])])) {
    if (action && only && others.length === 0) action.containerName ||= only.name;
  }
  for (const { from } of spec.triggers.flatMap(({ imageChangeParams }) => imageChangeParams ?? [])) {
    from.kind ??= "ImageStreamTag";
    from.namespace ??= metadata.namespace;
    if (from.name && !from.name.includes(":")) from.name += ":latest";
  }
}

function validateTrigger({ type, imageChangeParams }: DeploymentTriggerPolicy, at: Field): void {
  requiredChoice(at.child("type"), type, ["ConfigChange", "ImageChange", "Manual"]);
  if (type !== "ImageChange") return;
  const field = at.child("imageChangeParams");
  if (!imageChangeParams) return field.required();
  const { from, containerNames } = imageChangeParams;
  field.child("from", "kind").oneOf(from.kind, ["ImageStreamTag"]);
  required(field.child("from", "name"), from.name, streamTag);
  optional(field.child("from", "namespace"), from.namespace, dnsLabel);
  required(field.child("containerNames"), containerNames);
}

function validate(config: DeploymentConfig, root: Field): void {
  const filled = clone(config);
  for (const container of imageTriggersOf(filled).flatMap((trigger) => containersOf(filled, trigger)))
    container.image ||= "unset";
  const { spec } = filled;
  const { selector, template } = spec;
  const at = root.child("spec");
  nonNegativeFields(at, spec, "replicas", "minReadySeconds", "revisionHistoryLimit");
  at.child("triggers").each(spec.triggers, validateTrigger);
  validateStrategy(spec.strategy, template?.spec, at.child("strategy"));
  const { type, rollingParams, recreateParams } = spec.strategy;
  const { timeoutSeconds = Infinity } = (type === "Rolling" ? rollingParams : recreateParams) ?? {};
  if (spec.minReadySeconds && spec.minReadySeconds >= timeoutSeconds)
    at.child("minReadySeconds").invalid(spec.minReadySeconds, `must be less than the timeout (${timeoutSeconds}s)`);
  required(at.child("selector"), selector);
  validateLabels(selector, at.child("selector"));
  if (!template) return at.child("template").required();
  validateSelectedLabels({ selector: { matchLabels: selector }, template }, at);
  validateKeptPods(template, at.child("template"));
}

function triggersCell(config: DeploymentConfig): string {
  const others = (config.spec.triggers ?? []).filter(({ type }) => type === "ConfigChange").map(() => "config");
  const images = imageTriggersOf(config).map(({ from }) => `image(${from.name})`);
  return [...new Set([...others, ...images])].join(",");
}

export const deploymentConfigKind: Kind<DeploymentConfig> = {
  resource: DeploymentConfig,
  shortNames: ["dc"],
  categories: ["all"],
  deprecation: "apps.openshift.io/v1 DeploymentConfig is deprecated in v4.14+, unavailable in v4.10000+",

  defaults,
  prepare(config, old) {
    config.status ??= { ...NO_STATUS };
    prepareTemplate(config.spec.template);
    takeRollback(config, old);
  },
  validate,
  warnings: (config, old) => [
    ...hostNameWarnings(config, old),
    ...templateWarnings(config.spec.template, old?.spec.template),
    ...(equal(config.spec.strategy, old?.spec.strategy) ? [] : strategyWarnings(config.spec.strategy)),
  ],
  generationOf: ({ spec, status }) => [spec, status?.latestVersion],

  columns: [
    count("Revision", ({ status }) => status?.latestVersion),
    count("Desired", ({ spec }) => spec.replicas),
    count("Current", ({ status }) => status?.updatedReplicas),
    { name: "Triggered By", cell: triggersCell },
  ],
  subresources: {
    instantiate,
    rollback,
    log: rolloutLog,
    scale: labelsScale,
    status: statusSubresource<DeploymentConfig>(({ status }, at, old) => {
      validateCounts(status, at.child("status"));
      if ((status?.latestVersion ?? 0) < (old.status?.latestVersion ?? 0))
        at.child("status", "latestVersion").invalid(status?.latestVersion, "cannot be decremented");
    }),
  },
};
