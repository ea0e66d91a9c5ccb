// As `oc adm drain` does it: by evictions, so that disruption budgets have their say.
import { type ReactNode, useState } from "react";
import { Node, Pod } from "../../../model/generated/core-v1.ts";
import { controllerOf, isBeingDeleted, keyOf, referenceTo } from "../../../model/object.ts";
import { isPodFinished } from "../../../model/pod.ts";
import { isStatus } from "../../../model/status.ts";
import { useLive } from "../api/live.ts";
import { client } from "../api/transport.ts";
import { FormDialog } from "../parts/dialog.tsx";
import { SmallTable } from "../parts/page.tsx";
import { standIn } from "../parts/states.tsx";
import { Checkbox } from "../patternfly.ts";
import { toast } from "../shell/toasts.tsx";
import { pause } from "../store.ts";

const RETRY_MS = 2000;

export function cordon({ metadata }: Node, unschedulable: boolean): Promise<unknown> {
  return client.patch(Node, metadata, { spec: { unschedulable } });
}

/** Why a pod is left where it is, if it is. */
function reasonToStay(pod: Pod, takesUnowned: boolean): string | undefined {
  if (controllerOf(pod)?.kind === "DaemonSet") return "Stays: a DaemonSet's";
  return controllerOf(pod) || isPodFinished(pod) || takesUnowned ? undefined : "Stays: nothing would replace it";
}

/** Resolves to the budget's objection, if there is one. */
async function evict({ metadata: { namespace, name, uid } }: Pod, node: Node): Promise<string | undefined> {
  const eviction = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
    deleteOptions: { preconditions: { uid } },
  };
  const cause = {
    reason: "Drained",
    message: `Node ${node.metadata.name} was drained in the console`,
    causedBy: referenceTo(node),
  };
  try {
    await client.post(Pod, { namespace, name }, "eviction", eviction, cause);
  } catch (error) {
    if (isStatus(error, "TooManyRequests")) return error.message;
    if (!isStatus(error, "NotFound", "Conflict")) throw error;
  }
  return undefined;
}

export function Drain({ node }: { node: Node }): ReactNode {
  const { name } = node.metadata;
  const onNode = { fieldSelector: `spec.nodeName=${name}` };
  const pods = useLive(Pod, onNode);
  const [takesUnowned, setTakesUnowned] = useState(false);
  const [objections, setObjections] = useState<Record<string, string | undefined>>({});

  const drain = async (signal: AbortSignal): Promise<void> => {
    await cordon(node, true);
    for (; !signal.aborted; await pause(RETRY_MS, signal)) {
      const { items } = await client.list(Pod, onNode);
      const leaving = items.filter((pod) => !reasonToStay(pod, takesUnowned));
      if (leaving.length === 0)
        return toast("success", `Drained ${name}${items.length > 0 ? `; ${items.length} stayed` : ""}`);
      for (const pod of leaving) {
        if (signal.aborted || isBeingDeleted(pod)) continue;
        const objection = await evict(pod, node);
        setObjections((others) => ({ ...others, [pod.metadata.uid]: objection }));
      }
    }
  };
  const fateOf = (pod: Pod): string =>
    isBeingDeleted(pod)
      ? "Stopping"
      : (reasonToStay(pod, takesUnowned) ??
        objections[pod.metadata.uid] ??
        (pod.spec.volumes?.some(({ emptyDir }) => emptyDir) ? "To be evicted, losing its emptyDir" : "To be evicted"));
  return (
    <FormDialog title={`Drain ${name}?`} verb="Drain" isDanger isWide work={drain}>
      <p>
        The node is cordoned, and its pods are evicted for as long as this stays open. Cancelling leaves the cordon.
      </p>
      <Checkbox
        id="unowned"
        label="Evict pods that have no controller too"
        isChecked={takesUnowned}
        onChange={(_event, on) => setTakesUnowned(on)}
      />
      {standIn(pods) ?? (
        <SmallTable
          heads={["Pod", "What happens"]}
          rows={pods.items.map((pod) => [keyOf(pod.metadata), fateOf(pod)])}
        />
      )}
    </FormDialog>
  );
}
