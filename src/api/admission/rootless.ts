// What a cluster that runs without root cannot give a pod.
import { Pod, type PodSpec } from "../../model/generated/core-v1.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { creates, refusal, workloadTemplate, writes } from "./requests.ts";

function hasLimits(spec: PodSpec): boolean {
  const limits = [spec, ...(spec.initContainers ?? []), ...spec.containers].map(({ resources }) => resources?.limits);
  return limits.some((each) => each?.["cpu"] ?? each?.["memory"]);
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
  validate(request, { settings: { highestRootlessId: highestId } }) {
    if (!highestId) return;
    const { spec } =
      (writes(request, Pod, "resize") ? request.object : workloadTemplate(request, request.object)) ?? {};
    if (spec && hasLimits(spec))
      request.warn("resources.limits: CPU and memory limits are not enforced, because this cluster runs without root");
    if (!creates(request, Pod)) return;
    const id = idsOf(request.object.spec).find((each) => each > highestId);
    if (id === undefined) return;
    throw refusal(
      request,
      `the user or group ${id} does not exist in a rootless cluster, whose ids end at ${highestId}`,
    );
  },
};
