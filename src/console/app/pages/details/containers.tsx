import { type ReactNode, useState } from "react";
import type { ContainerStatus, Pod } from "../../../../model/generated/core-v1.ts";
import { allContainers } from "../../../../model/pod.ts";
import { FormSelect, FormSelectOption } from "../../patternfly.ts";

const DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container";

/** One of a pod's containers, and the control that chooses it. */
export function useContainer(pod: Pod): { container: string; status?: ContainerStatus; chooser: ReactNode } {
  const names = allContainers(pod.spec).map(({ name }) => name);
  const usual = names.find((name) => name === pod.metadata.annotations?.[DEFAULT_CONTAINER]);
  const [container, setContainer] = useState(usual ?? pod.spec.containers[0]?.name ?? "");
  const { initContainerStatuses, containerStatuses, ephemeralContainerStatuses } = pod.status ?? {};
  const statuses = [initContainerStatuses, containerStatuses, ephemeralContainerStatuses].flat();
  const chooser = (
    <FormSelect
      aria-label="Container"
      className="chooser"
      value={container}
      onChange={(_event, name) => setContainer(name)}
    >
      {names.map((name) => (
        <FormSelectOption key={name} value={name} label={name} />
      ))}
    </FormSelect>
  );
  return { container, status: statuses.find((each) => each?.name === container), chooser };
}
