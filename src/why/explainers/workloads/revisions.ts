// What changed between the revision that worked and the one that does not.
import { ControllerRevision, ReplicaSet } from "../../../model/generated/apps-v1.ts";
import { Pod, type PodSpec, type PodTemplateSpec, ReplicationController } from "../../../model/generated/core-v1.ts";
import { equal, getOwn, isJsonObject } from "../../../model/json.ts";
import { controllerOf, type KubeObject, referenceTo } from "../../../model/object.ts";
import { isPodReady } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Fix, Trouble } from "../../trouble.ts";
import { someOf, target, WILL_NOT_HELP } from "../../wording.ts";

interface Revision {
  readonly object: KubeObject;
  readonly number: number;
  readonly spec?: PodSpec;
  readonly isHealthy: boolean;
}

interface Change {
  readonly path: string;
  readonly from: unknown;
  readonly to: unknown;
}

const MOST_CHANGES = 6;
export const REVISION_HASH = "controller-revision-hash";

/** A workload's revisions, and the one from which this pod was made. */
function historyOf(
  pod: Pod,
  snapshot: Snapshot,
): { workload: KubeObject; all: Revision[]; own?: Revision } | undefined {
  const ownerOf = (object: KubeObject): KubeObject | undefined => {
    const owner = controllerOf(object);
    return owner && snapshot.follow({ ...owner, namespace: object.metadata.namespace });
  };
  const parent = ownerOf(pod);
  const workload = parent && parent.kind.startsWith("Replica") ? ownerOf(parent) : parent;
  if (!workload) return undefined;
  const sets = [...snapshot.controlled(ReplicaSet, workload), ...snapshot.controlled(ReplicationController, workload)];
  const isOf = (revision: ControllerRevision, { metadata }: Pod): boolean =>
    revision.metadata.name.endsWith(metadata.labels?.[REVISION_HASH] ?? "/");
  const all: Revision[] = [
    ...sets.map((set) => {
      const { annotations = {} } = set.metadata;
      const number =
        annotations["deployment.kubernetes.io/revision"] ??
        annotations["openshift.io/deployment-config.latest-version"];
      return {
        object: set,
        number: Number(number),
        spec: set.spec.template?.spec,
        isHealthy: Boolean(set.status?.readyReplicas),
      };
    }),
    ...snapshot.controlled(ControllerRevision, workload).map((revision) => ({
      object: revision,
      number: revision.revision,
      spec: (revision.data as { spec?: { template?: PodTemplateSpec } } | undefined)?.spec?.template?.spec,
      isHealthy: snapshot.controlled(Pod, workload).some((other) => isOf(revision, other) && isPodReady(other)),
    })),
  ];
  const own = all.find(
    ({ object }) => object === parent || (workload === parent && isOf(object as ControllerRevision, pod)),
  );
  return { workload, all, own };
}

function changesBetween(from: unknown, to: unknown, path: string): Change[] {
  if (equal(from, to)) return [];
  const [before, after] = [from, to].map(byName);
  if (!before || !after) return [{ path, from, to }];
  const isList = Array.isArray(from ?? to);
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((key) =>
    changesBetween(getOwn(before, key), getOwn(after, key), isList ? `${path}[${key}]` : `${path}.${key}`),
  );
}

/** An object's fields, or the items of a list of named things. */
function byName(value: unknown): Readonly<Record<string, unknown>> | undefined {
  if (!Array.isArray(value)) return isJsonObject(value) ? value : undefined;
  const isNamed = value.every((item) => isJsonObject(item) && typeof item["name"] === "string");
  return isNamed ? Object.fromEntries(value.map((item: { name: string }) => [item.name, item])) : undefined;
}

/** People put passwords in variables, so their values are not shown. */
function describe({ path, from, to }: Change): string {
  if (/\.(env|httpHeaders)\b/.test(path))
    return from === undefined ? "added" : to === undefined ? "removed" : "changed";
  return `${JSON.stringify(to) ?? "not set"}, and was ${JSON.stringify(from) ?? "not set"}`;
}

/**
 * Leads a pod's fault on to its revision, if an earlier one is running well and this one is not. A pod that is Ready for
 * a moment lets the rollout stop the earlier one: what changed is then shown as a suspect.
 */
export function blameRevision(pod: Pod, fault: Cause, snapshot: Snapshot): Trouble {
  const { workload, all = [], own } = historyOf(pod, snapshot) ?? {};
  const earlier = all.filter(({ number }) => number < (own?.number ?? 0)).toSorted((a, b) => b.number - a.number);
  const before = earlier.find(({ isHealthy }) => isHealthy) ?? earlier[0];
  if (!workload || !own?.spec || !before?.spec || own.isHealthy) return fault;
  const changes = changesBetween(before.spec, own.spec, "spec.template.spec");
  if (changes.length === 0) return fault;
  const cited = changes.slice(0, MOST_CHANGES).map((change) => citeField(own.object, change.path, describe(change)));
  const client = workload.kind === "DeploymentConfig" ? "oc" : "kubectl";
  const undo: Fix = {
    summary: `Go back to revision ${before.number}${before.isHealthy ? "" : ", if that one worked"}`,
    command: shell`${client} rollout undo ${target(referenceTo(workload))} --to-revision=${before.number}`,
    risk: "low",
    caution: "it undoes all of the change",
  };
  const { about, reason, says, evidence, sinceMs, fixes = [] } = fault;
  if (!before.isHealthy) return { ...fault, evidence: [...evidence, ...cited], fixes: [...fixes, undo] };
  const fields = new Set(changes.map(({ path }) => /(\w+)(\[[^\]]*\](\.value\w*)?)?$/.exec(path)?.[1] ?? path));
  const revision: Cause = {
    about: referenceTo(own.object),
    reason: "BadRevision",
    says: `is revision ${own.number}, which changed ${someOf([...fields])} since revision ${before.number}, and that one still runs well`,
    evidence: cited,
    waiting: WILL_NOT_HELP,
    fixes: [undo],
  };
  return {
    about,
    reason,
    says,
    evidence,
    sinceMs,
    fixes: fixes.filter(({ risk }) => risk !== "none"),
    because: [revision],
  };
}
