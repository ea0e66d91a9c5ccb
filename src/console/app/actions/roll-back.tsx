// As `oc rollout undo` does it, for each kind that keeps its revisions.
import { type ReactNode, useState } from "react";
import { versionOf } from "../../../model/deployment-configs.ts";
import { ControllerRevision, ReplicaSet } from "../../../model/generated/apps-v1.ts";
import { ReplicationController } from "../../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../../model/generated/openshift-apps-v1.ts";
import { controllerOf, type KubeObject, qualifiedName, type Resource } from "../../../model/object.ts";
import { useLive } from "../api/live.ts";
import { client } from "../api/transport.ts";
import { FormDialog } from "../parts/dialog.tsx";
import { standIn } from "../parts/states.tsx";
import { Age } from "../parts/status.tsx";
import { Radio } from "../patternfly.ts";
import { toast } from "../shell/toasts.tsx";
import { templateOf } from "../workloads.ts";

interface History<R extends KubeObject = KubeObject> {
  readonly keptAs: Resource<R>;
  numberOf(revision: R): number;
  /** The workload as the revision has it. */
  contentOf?(revision: R): KubeObject;
  restore(kind: Resource, object: KubeObject, revision: R): Promise<unknown>;
}

const ofDeployment: History<ReplicaSet> = {
  keptAs: ReplicaSet,
  numberOf: ({ metadata }) => Number(metadata.annotations?.["deployment.kubernetes.io/revision"]),
  restore(kind, { metadata }, { spec: { template } }) {
    const { "pod-template-hash": _hash, ...labels } = template?.metadata?.labels ?? {};
    const value = { ...template, metadata: { ...template?.metadata, labels } };
    return client.patch(kind, metadata, [{ op: "replace", path: "/spec/template", value }], { type: "json" });
  },
};

const ofConfig: History<ReplicationController> = {
  keptAs: ReplicationController,
  numberOf: versionOf,
  async restore(_kind, { apiVersion, metadata }, revision) {
    const spec = { from: {}, revision: versionOf(revision), includeTemplate: true };
    const request = { apiVersion, kind: "DeploymentConfigRollback", name: metadata.name, spec };
    await client.update(DeploymentConfig, await client.post(DeploymentConfig, metadata, "rollback", request));
  },
};

const ofSet: History<ControllerRevision> = {
  keptAs: ControllerRevision,
  numberOf: ({ revision = 0 }) => revision,
  contentOf: ({ data }) => data as unknown as KubeObject,
  restore: (kind, { metadata }, { data }) => client.patch(kind, metadata, data, { type: "strategic" }),
};

const HISTORIES = new Map<string, History>([
  ["deployments.apps", ofDeployment],
  ["deploymentconfigs.apps.openshift.io", ofConfig],
  ["statefulsets.apps", ofSet],
  ["daemonsets.apps", ofSet],
]);

export function hasRevisions(kind: Resource): boolean {
  return HISTORIES.has(qualifiedName(kind));
}

export function RollBack({ kind, object }: { kind: Resource; object: KubeObject }): ReactNode {
  const history = HISTORIES.get(qualifiedName(kind));
  const listed = useLive(history?.keptAs, { namespace: object.metadata.namespace });
  const [chosenUid, setChosenUid] = useState<string>();
  if (!history) return undefined;
  const revisions = listed.items
    .filter((revision) => controllerOf(revision)?.uid === object.metadata.uid)
    .toSorted((a, b) => history.numberOf(b) - history.numberOf(a));
  const chosen = revisions.find(({ metadata }) => metadata.uid === chosenUid) ?? revisions[1];
  const restore = async (): Promise<void> => {
    if (!chosen) return;
    await history.restore(kind, object, chosen);
    toast("success", `Rolling ${object.metadata.name} back to revision ${history.numberOf(chosen)}`);
  };
  const imagesOf = (revision: KubeObject): string | undefined =>
    templateOf(history.contentOf?.(revision) ?? revision)
      ?.spec?.containers.map(({ image }) => image)
      .join(", ");
  return (
    <FormDialog title={`Roll back ${object.metadata.name}`} verb="Roll back" isWide isDisabled={!chosen} work={restore}>
      {standIn(listed) ?? (!chosen && <p>It has no earlier revision.</p>)}
      {revisions.map((revision, index) => (
        <Radio
          key={revision.metadata.uid}
          id={revision.metadata.uid}
          name="revision"
          label={`Revision ${history.numberOf(revision)}${index === 0 ? ", the present one" : ""}`}
          description={
            <>
              <Age since={revision.metadata.creationTimestamp} suffix=" old" />: {imagesOf(revision)}
            </>
          }
          isDisabled={index === 0}
          isChecked={revision === chosen}
          onChange={() => setChosenUid(revision.metadata.uid)}
        />
      ))}
    </FormDialog>
  );
}
