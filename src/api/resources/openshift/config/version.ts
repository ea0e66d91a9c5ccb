import { randomUUID } from "node:crypto";
import { timestamp } from "../../../../model/clock.ts";
import { type AnyCondition, findCondition } from "../../../../model/conditions.ts";
import { ClusterOperator, ClusterVersion } from "../../../../model/generated/openshift-config-v1.ts";
import { Restart, restartMark } from "../../../../model/restart.ts";
import { CLUSTER_VERSION, OPENSHIFT_VERSION } from "../../../../model/version.ts";
import { type Column, type Kind, statusSubresource } from "../../../kind.ts";
import { timeSince } from "../../columns.ts";
import { singletonKind } from "./singleton.ts";

type Reporter = ClusterOperator | ClusterVersion;

function conditionOf({ status }: Reporter, type: string): AnyCondition | undefined {
  return findCondition(status?.conditions, type);
}

function conditionColumn(type: string): Column<Reporter> {
  return { name: type, cell: (object) => conditionOf(object, type)?.status ?? "" };
}

function sinceColumn(type: string): Column<Reporter> {
  return { name: "Since", cell: (object, nowMs) => timeSince(conditionOf(object, type)?.lastTransitionTime, nowMs) };
}

/** The message of the gravest condition that is not as it should be. */
function troubleCell(operator: ClusterOperator): string {
  const amiss = Object.entries({ Available: "True", Degraded: "False", Progressing: "False", AlertsFiring: "False" })
    .map(([type, usual]) => ({ usual, condition: conditionOf(operator, type) }))
    .find(({ usual, condition }) => condition && condition.status !== usual);
  return amiss?.condition?.message ?? "";
}

const clusterOperatorKind: Kind<ClusterOperator> = {
  resource: ClusterOperator,
  shortNames: ["co"],
  generationOf: ({ spec }) => spec,
  subresources: { status: statusSubresource() },
  columns: [
    { name: "Version", cell: ({ status }) => status?.versions?.find(({ name }) => name === "operator")?.version ?? "" },
    ...["Available", "Progressing", "Degraded"].map(conditionColumn),
    sinceColumn("Available"),
    { name: "Message", cell: troubleCell },
  ],
};

/** Those of OpenShift's optional parts that Underway has. */
const CAPABILITIES = ["Build", "DeploymentConfig", "ImageRegistry", "Ingress", "Storage"];

const clusterVersionKind: Kind<ClusterVersion> = {
  ...singletonKind({
    resource: ClusterVersion,
    ...CLUSTER_VERSION,
    initial({ clock }) {
      const now = timestamp(clock.nowMs());
      const installed = { state: "Completed", startedTime: now, completionTime: now, version: OPENSHIFT_VERSION };
      return { spec: { clusterID: randomUUID() }, status: { history: [{ ...installed, image: "", verified: false }] } };
    },
    facts: () => ({
      status: {
        desired: { version: OPENSHIFT_VERSION, image: "" },
        capabilities: { enabledCapabilities: CAPABILITIES, knownCapabilities: CAPABILITIES },
      },
    }),
  }),
  validate(version, at) {
    const requested = restartMark(version, "requested");
    if (requested !== undefined && !(/^\d{4}-.*Z$/.test(requested) && Date.parse(requested) > 0))
      at.child("metadata", "annotations", Restart.requested).invalid(
        requested,
        "must be a time such as 2026-01-02T15:04:05Z",
      );
  },
  columns: [
    {
      name: "Version",
      cell: ({ status }) => status.history?.find(({ state }) => state === "Completed")?.version ?? "",
    },
    ...["Available", "Progressing"].map(conditionColumn),
    sinceColumn("Progressing"),
    { name: "Status", cell: (version) => conditionOf(version, "Progressing")?.message ?? "" },
  ],
};

export const versionKinds: Kind[] = [clusterOperatorKind, clusterVersionKind];
