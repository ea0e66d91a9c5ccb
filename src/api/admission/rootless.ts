// What a cluster that runs without root cannot give a pod.
import { Pod, type PodSpec } from "../../model/generated/core-v1.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { creates, refusal, workloadTemplate, writes } from "./requests.ts";

function limitsWarning(spec: PodSpec, controllers: readonly string[]): string | undefined {
  const limits = [spec, ...(spec.initContainers ?? []), ...spec.containers].map(({ resources }) => resources?.limits);
  const isUnenforced = (name: string): boolean => !controllers.includes(name) && limits.some((each) => each?.[name]);
  if (!["cpu", "memory"].some(isUnenforced)) return undefined;
  const [which, lack] = controllers.includes("memory") ? ["CPU", "cpu controller"] : ["CPU and memory", "cgroup"];
  return (
    `resources.limits: ${which} limits are not enforced, because this cluster runs without root and was started ` +
    `with no delegated ${lack}; "underway check" says how to get one`
  );
}

function idsOf({ securityContext: own = {}, initContainers = [], containers }: PodSpec): number[] {
  const contexts = [own, ...[...initContainers, ...containers].map(({ securityContext = {} }) => securityContext)];
  const ids = [
    own.fsGroup,
    ...(own.supplementalGroups ?? []),
    ...contexts.flatMap((it) => [it.runAsUser, it.runAsGroup]),
  ];
  return ids.filter((id) => id !== undefined);
}

export const rootless: AdmissionPlugin = {
  name: "Rootless",
  validate(request, { settings: { highestRootlessId: highestId, delegatedControllers = [] } }) {
    if (!highestId) return;
    const { spec } =
      (writes(request, Pod, "resize") ? request.object : workloadTemplate(request, request.object)) ?? {};
    const warning = spec && limitsWarning(spec, delegatedControllers);
    if (warning) request.warn(warning);
    if (!creates(request, Pod)) return;
    const id = idsOf(request.object.spec).find((each) => each > highestId);
    if (id === undefined) return;
    throw refusal(
      request,
      `the user or group ${id} does not exist in a rootless cluster, whose ids end at ${highestId}`,
    );
  },
};
