// A DeploymentConfig's strategy and its hooks.
import type { Field } from "../../../../model/field.ts";
import type { PodSpec } from "../../../../model/generated/core-v1.ts";
import type { DeploymentStrategy, LifecycleHook } from "../../../../model/generated/openshift-apps-v1.ts";
import { validateEnvironment } from "../../core/pod/environment.ts";
import { validateAnnotations, validateLabels } from "../../metadata.ts";
import { amountOf, countOrPercent, countOrShare, optional, positive, required, requiredChoice } from "../../rules.ts";

const TIMEOUT_SECONDS = 600;

export function defaultStrategy(strategy: DeploymentStrategy): void {
  strategy.type ??= "Rolling";
  strategy.activeDeadlineSeconds ??= 21_600;
  if (strategy.type === "Recreate") strategy.recreateParams ??= {};
  if (strategy.type === "Rolling") strategy.rollingParams ??= {};
  const { recreateParams, rollingParams } = strategy;
  if (recreateParams) recreateParams.timeoutSeconds ??= TIMEOUT_SECONDS;
  if (!rollingParams) return;
  rollingParams.timeoutSeconds ??= TIMEOUT_SECONDS;
  rollingParams.intervalSeconds ??= 1;
  rollingParams.updatePeriodSeconds ??= 1;
  // Where only one limit is given, the other leaves no room unless there would be none at all.
  const { maxSurge, maxUnavailable } = rollingParams;
  rollingParams.maxSurge ??= amountOf(maxUnavailable) > 0 ? 0 : "25%";
  rollingParams.maxUnavailable ??= amountOf(maxSurge) > 0 ? 0 : "25%";
}

export function validateStrategy(strategy: DeploymentStrategy, pod: PodSpec | undefined, at: Field): void {
  const { type, customParams, recreateParams, rollingParams, activeDeadlineSeconds } = strategy;
  at.child("type").oneOf(type, ["Custom", "Recreate", "Rolling"]);
  validateLabels(strategy.labels, at.child("labels"));
  validateAnnotations(strategy.annotations, at.child("annotations"));
  optional(at.child("activeDeadlineSeconds"), activeDeadlineSeconds, positive);
  if (type === "Custom") required(at.child("customParams", "image"), customParams?.image);

  for (const [name, params] of Object.entries({ recreateParams, rollingParams })) {
    optional(at.child(name, "timeoutSeconds"), params?.timeoutSeconds, positive);
    validateHook(params?.pre, pod, at.child(name, "pre"));
    validateHook(params?.post, pod, at.child(name, "post"));
  }
  validateHook(recreateParams?.mid, pod, at.child("recreateParams", "mid"));
  if (!rollingParams) return;
  const { maxSurge, maxUnavailable, intervalSeconds, updatePeriodSeconds } = rollingParams;
  const field = at.child("rollingParams");
  optional(field.child("intervalSeconds"), intervalSeconds, positive);
  optional(field.child("updatePeriodSeconds"), updatePeriodSeconds, positive);
  optional(field.child("maxSurge"), maxSurge, countOrPercent);
  optional(field.child("maxUnavailable"), maxUnavailable, countOrShare);
  if (amountOf(maxSurge) === 0 && amountOf(maxUnavailable) === 0)
    field.child("maxUnavailable").invalid(maxUnavailable, "cannot be 0 when maxSurge is 0 as well");
}

function validateHook(hook: LifecycleHook | undefined, pod: PodSpec | undefined, at: Field): void {
  if (!hook) return;
  const { failurePolicy, execNewPod, tagImages } = hook;
  requiredChoice(at.child("failurePolicy"), failurePolicy, ["Abort", "Ignore", "Retry"]);
  if (!execNewPod === !tagImages?.length) at.invalid("<hook>", "exactly one of execNewPod and tagImages is needed");
  at.child("tagImages").each(tagImages, ({ containerName, to }, item) => {
    if (!pod?.containers.some(({ name }) => name === containerName))
      item.child("containerName").notFound(containerName);
    item.child("to", "kind").oneOf(to.kind, ["ImageStreamTag"]);
    required(item.child("to", "name"), to.name);
  });
  if (!execNewPod) return;
  const field = at.child("execNewPod");
  required(field.child("command"), execNewPod.command);
  required(field.child("containerName"), execNewPod.containerName);
  field.child("volumes").each(execNewPod.volumes, (name, item) => required(item, name));
  validateEnvironment({ name: "", env: execNewPod.env }, field);
}

export function strategyWarnings({ type, customParams, resources, rollingParams }: DeploymentStrategy): string[] {
  const unused = [
    type !== "Custom" && customParams && "customParams",
    type !== "Custom" && (resources?.limits ?? resources?.requests) && "resources",
    (rollingParams?.intervalSeconds ?? 1) !== 1 && "rollingParams.intervalSeconds",
  ];
  return unused
    .filter((name) => typeof name === "string")
    .map((name) => `spec.strategy.${name}: has no effect, since Rolling and Recreate run in no deployer pod`);
}
