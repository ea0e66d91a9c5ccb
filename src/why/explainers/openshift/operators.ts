// OpenShift's own health: from the version to its operators, and from those to the pods and nodes that they wait for.
import { type AnyCondition, findCondition } from "../../../model/conditions.ts";
import { DaemonSet, Deployment, StatefulSet } from "../../../model/generated/apps-v1.ts";
import { Node } from "../../../model/generated/core-v1.ts";
import { ClusterOperator, ClusterVersion } from "../../../model/generated/openshift-config-v1.ts";
import { type KubeObject, referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { firstCondition } from "../../conditions.ts";
import { citeCondition, citeField } from "../../evidence.ts";
import type { Explainer, Inquiry, Link, Trouble } from "../../trouble.ts";
import { msOf, settling, WILL_NOT_HELP } from "../../wording.ts";

const MachineConfigPool = { group: "machineconfiguration.openshift.io", kind: "MachineConfigPool" };
const NODE_CONFIG = "machineconfiguration.openshift.io";

function linkOf(object: KubeObject, condition: AnyCondition, reason: string, says: string): Link {
  const evidence = [citeCondition(object, condition)];
  return { about: referenceTo(object), reason, says, evidence, sinceMs: msOf(condition.lastTransitionTime) };
}

const presentTroubles = (objects: readonly KubeObject[], { troubleOf }: Inquiry): Trouble[] =>
  objects.flatMap((object) => troubleOf(object) ?? []).filter(({ isPast }) => !isPast);

export const clusterVersionExplainer: Explainer<ClusterVersion> = {
  kind: ClusterVersion,
  explain(version, inquiry) {
    const condition = firstCondition(version, "Failing=True", "Progressing=True");
    if (!condition) return undefined;
    const isUpdating = findCondition(version.status?.conditions, "Progressing")?.status === "True";
    const says = isUpdating ? `cannot finish its update to ${version.status?.desired.version}` : "reports a failure";
    const link = linkOf(version, condition, isUpdating ? "UpdateUnfinished" : "ClusterFailing", says);
    const because = presentTroubles(inquiry.snapshot.list(ClusterOperator), inquiry);
    if (because.length > 0) return { ...link, because };
    if (condition.type === "Failing") return { ...link, waiting: { helps: "perhaps" } };
    return undefined;
  },
};

export const clusterOperatorExplainer: Explainer<ClusterOperator> = {
  kind: ClusterOperator,
  explain(operator, inquiry) {
    const { snapshot } = inquiry;
    const condition = firstCondition(operator, "Available=False", "Degraded=True");
    if (!condition) return undefined;
    const link = linkOf(
      operator,
      condition,
      "OperatorDegraded",
      condition.type === "Degraded" ? "is degraded" : "is not available",
    );
    const related = operator.status?.relatedObjects ?? [];
    const namespaces = related.flatMap(({ resource, name }) => (resource === "namespaces" ? name : []));
    const suspects = [
      ...namespaces.flatMap((name) =>
        [Deployment, StatefulSet, DaemonSet].flatMap((kind) => snapshot.list<KubeObject>(kind, name)),
      ),
      ...(related.some(({ resource }) => resource === "machineconfigpools") ? snapshot.list(MachineConfigPool) : []),
      ...snapshot.list(Node).filter(({ metadata }) => condition.message?.split(/[^\w.-]+/).includes(metadata.name)),
    ];
    const because = presentTroubles(suspects, inquiry);
    if (because.length > 0) return { ...link, because };
    const command = shell`oc adm inspect clusteroperator/${operator.metadata.name}`;
    return {
      ...link,
      waiting: { helps: "perhaps" },
      fixes: [{ summary: "Collect its logs and objects", command, risk: "none" }],
    };
  },
};

export const machineConfigPoolExplainer: Explainer = {
  kind: MachineConfigPool,
  explain(pool, inquiry) {
    const condition = firstCondition(pool, "Degraded=True", "Updating=True");
    if (!condition) return undefined;
    const noted = ({ metadata }: Node, what: string): string => metadata.annotations?.[`${NODE_CONFIG}/${what}`] ?? "";
    const because = inquiry.snapshot
      .list(Node)
      .filter((node) => noted(node, "desiredConfig").replace(/-[^-]*$/, "") === `rendered-${pool.metadata.name}`)
      .flatMap((node): Trouble[] => {
        const trouble = inquiry.troubleOf(node);
        if (trouble || !/^(Degraded|Unreconcilable)$/.test(noted(node, "state"))) return trouble ? [trouble] : [];
        const evidence = [citeField(node, `metadata.annotations[${NODE_CONFIG}/reason]`, noted(node, "reason"))];
        const says = `cannot take the configuration ${noted(node, "desiredConfig")}`;
        return [{ about: referenceTo(node), reason: "NodeConfigFails", says, evidence, waiting: WILL_NOT_HELP }];
      });
    const link = linkOf(pool, condition, "PoolUnfinished", "cannot bring its nodes to their configuration");
    if (because.length > 0) return { ...link, because };
    return condition.type === "Degraded"
      ? { ...link, waiting: WILL_NOT_HELP }
      : settling(pool, "Updating", "is updating its nodes");
  },
};
