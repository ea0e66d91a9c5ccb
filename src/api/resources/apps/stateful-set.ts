import type { Field } from "../../../model/field.ts";
import { StatefulSet, type StatefulSetSpec } from "../../../model/generated/apps-v1.ts";
import type { PodTemplateSpec } from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsLabel } from "../../../model/names.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { validateClaimSpec } from "../core/claim-spec.ts";
import { defaultClaim } from "../core/persistent-volume-claim.ts";
import { defaultTemplate, prepareTemplate, templateWarnings, validateTemplate } from "../core/pod/template.ts";
import { must, optional } from "../rules.ts";
import {
  READINESS_BOUNDS,
  readyColumn,
  templateColumns,
  validateCollisionCount,
  validateCounts,
  validateLongRunning,
  validateWorkload,
  workloadScale,
} from "./workload.ts";

const FIXED_FIELDS = ["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"] as const;

const managementPolicy = must<string>(
  (policy) => policy === "OrderedReady" || policy === "Parallel",
  "must be 'OrderedReady' or 'Parallel'",
);

/** The template as a member gets it: with a volume for each claim, and with the controller's choice of host name. */
function memberTemplate({ template, volumeClaimTemplates = [] }: StatefulSetSpec): PodTemplateSpec {
  const claims = new Set(volumeClaimTemplates.map(({ metadata }) => metadata.name ?? ""));
  const volumes = [
    ...[...claims].map((name) => ({ name, persistentVolumeClaim: { claimName: name } })),
    ...(template.spec?.volumes ?? []).filter(({ name }) => !claims.has(name)),
  ];
  return {
    ...template,
    spec: { containers: [], ...template.spec, volumes, hostname: undefined, subdomain: undefined },
  };
}

function validateStrategy({ updateStrategy = {} }: StatefulSetSpec, at: Field): void {
  const { type, rollingUpdate } = updateStrategy;
  if (type === "RollingUpdate") at.child("rollingUpdate", "partition").nonNegative(rollingUpdate?.partition);
  else if (type !== "OnDelete") at.invalid(updateStrategy, "must be 'RollingUpdate' or 'OnDelete'");
  else if (rollingUpdate)
    at.child("rollingUpdate").invalid(rollingUpdate, "only allowed for updateStrategy 'RollingUpdate'");
}

function validateSpec(spec: StatefulSetSpec, at: Field, old: StatefulSetSpec | undefined): void {
  validateWorkload({ ...spec, template: memberTemplate(spec) }, at, undefined, validateTemplate);
  validateLongRunning(spec.template, at.child("template"));
  validateStrategy(spec, at.child("updateStrategy"));
  optional(at.child("podManagementPolicy"), spec.podManagementPolicy, managementPolicy);

  at.child("minReadySeconds").nonNegative(spec.minReadySeconds);
  at.child("ordinals", "start").nonNegative(spec.ordinals?.start);
  for (const [when, policy] of Object.entries(spec.persistentVolumeClaimRetentionPolicy ?? {}))
    at.child("persistentVolumeClaimRetentionPolicy", when).oneOf(policy, ["Retain", "Delete"]);
  if (!old) {
    optional(at.child("serviceName"), spec.serviceName || undefined, dnsLabel);
    at.child("volumeClaimTemplates").each(spec.volumeClaimTemplates, (claim, item) =>
      validateClaimSpec(claim.spec, item.child("spec")),
    );
  } else if (FIXED_FIELDS.some((name) => !equal(spec[name], old[name]))) {
    at.forbidden(
      "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', " +
        "'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden",
    );
  }
}

export const statefulSetKind: Kind<StatefulSet> = {
  resource: StatefulSet,
  shortNames: ["sts"],
  categories: ["all"],
  nameRule: dnsLabel,

  defaults({ spec }) {
    spec.replicas ??= 1;
    spec.revisionHistoryLimit ??= 10;
    spec.podManagementPolicy ??= "OrderedReady";
    const strategy = (spec.updateStrategy ??= {});
    if (!strategy.type) strategy.rollingUpdate ??= {};
    strategy.type ??= "RollingUpdate";
    if (strategy.type === "RollingUpdate" && strategy.rollingUpdate) strategy.rollingUpdate.partition ??= 0;
    const retention = (spec.persistentVolumeClaimRetentionPolicy ??= {});
    retention.whenDeleted ??= "Retain";
    retention.whenScaled ??= "Retain";
    defaultTemplate(spec.template);
    for (const claim of spec.volumeClaimTemplates ?? [])
      defaultClaim(Object.assign(claim, { apiVersion: "v1", kind: "PersistentVolumeClaim" }));
  },
  prepare({ spec }) {
    prepareTemplate(spec.template);
    // Its feature gate is off by default upstream.
    delete spec.updateStrategy?.rollingUpdate?.maxUnavailable;
  },
  validate: ({ spec }, at, old) => validateSpec(spec, at.child("spec"), old?.spec),
  warnings: ({ spec }, old) => templateWarnings(spec.template, old?.spec.template),
  generationOf: ({ spec }) => spec,

  columns: [readyColumn, ageColumn, ...templateColumns],
  subresources: {
    scale: workloadScale,
    status: statusSubresource<StatefulSet>(({ status }, root, old) => {
      const at = root.child("status");
      validateCounts(status, at, [
        ["currentReplicas", "replicas"],
        ["updatedReplicas", "replicas"],
        ...READINESS_BOUNDS,
      ]);
      validateCollisionCount(status, at, old.status);
    }),
  },
};
