import { Pod } from "../../model/generated/core-v1.ts";
import { NOT_READY, UNREACHABLE } from "../../model/nodes.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { writes } from "./requests.ts";

const TAINTS = [NOT_READY, UNREACHABLE];
const SECONDS = { default: 30, upstream: 300 };

/** Sets how long a pod stays on a node that has failed, unless the pod says so itself. */
export const defaultTolerationSeconds: AdmissionPlugin = {
  name: "DefaultTolerationSeconds",
  mutate(request, { settings }) {
    if (!writes(request, Pod) || !request.object.spec) return;
    const tolerations = (request.object.spec.tolerations ??= []);
    for (const taint of TAINTS) {
      if (tolerations.some(({ key, effect }) => (!key || key === taint) && (!effect || effect === "NoExecute")))
        continue;
      tolerations.push({
        key: taint,
        operator: "Exists",
        effect: "NoExecute",
        tolerationSeconds: SECONDS[settings.profile],
      });
    }
  },
};
