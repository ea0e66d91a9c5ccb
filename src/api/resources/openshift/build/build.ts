import {
  BUILD_PHASES,
  inputImagesOf,
  isBuildFinished,
  phaseOf,
  POD_NAME,
  withPhaseConditions,
} from "../../../../model/build-configs.ts";
import type { Field } from "../../../../model/field.ts";
import { Build, type BuildStatus } from "../../../../model/generated/openshift-build-v1.ts";
import { equal } from "../../../../model/json.ts";
import { ALL_METADATA, statusSubresource, type Kind, type PartSubresource } from "../../../kind.ts";
import { ago } from "../../columns.ts";
import { cloneBuild } from "./instantiate.ts";
import { requireAccount, requirePull, requireStrategy } from "./rights.ts";
import {
  commonWarnings,
  defaultCommonSpec,
  LONGEST_BUILD_NAME,
  sourceCell,
  validateCommonSpec,
  validateNameLength,
} from "./spec.ts";

function validatePhase(build: Build, root: Field, old: Build | undefined): void {
  const at = root.child("status", "phase");
  at.oneOf(phaseOf(build), BUILD_PHASES);
  if (old && isBuildFinished(old) && phaseOf(build) !== phaseOf(old))
    at.invalid(phaseOf(build), "phase cannot be updated from a terminal state");
}

/** What a builder may report: the revision, once, its stages, and how the build ended. */
const details: PartSubresource<Build> = {
  type: "part",
  verbs: ["update"],
  fixedMetadata: ALL_METADATA,
  merge(sent, old, { context }) {
    const { reason, message, stages, output } = sent.status ?? {};
    const status = {
      ...old.status,
      phase: phaseOf(isBuildFinished(sent) ? sent : old),
      reason,
      message,
      stages,
      output,
    };
    return {
      ...old,
      spec: { ...old.spec, revision: sent.spec.revision },
      status: withPhaseConditions(status, context.clock.nowMs()),
    };
  },
  validate(build, at, old) {
    if (old.spec.revision) at.child("spec", "revision").immutable(build.spec.revision, old.spec.revision);
    validatePhase(build, at, old);
  },
};

/** As Go writes a duration: `1m5s`. */
function durationCell({ startTimestamp, completionTimestamp }: Partial<BuildStatus>): string {
  if (!startTimestamp || !completionTimestamp) return "";
  const seconds = Math.max(0, Date.parse(completionTimestamp) - Date.parse(startTimestamp)) / 1000;
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60)];
  return `${hours ? `${hours}h` : ""}${minutes ? `${minutes % 60}m` : ""}${seconds % 60}s`;
}

export const buildKind: Kind<Build> = {
  resource: Build,
  categories: ["all"],
  // On OpenShift a build's status is written with the rest of it, which is how `oc cancel-build` works.
  createsWithStatus: true,
  updatesWithStatus: true,

  defaults: ({ spec }) => defaultCommonSpec(spec),
  prepare(build, old, { context }) {
    const status =
      old && !build.status?.phase
        ? { ...old.status, ...build.status, phase: phaseOf(old) }
        : { ...build.status, phase: phaseOf(build) };
    build.status = withPhaseConditions(status, context.clock.nowMs());
  },
  validate(build, at, old, call) {
    validatePhase(build, at, old);
    if (old) {
      if (!equal(build.spec, old.spec)) at.child("spec").forbidden("spec is immutable");
      return;
    }
    validateNameLength(build.metadata.name, LONGEST_BUILD_NAME, at);
    validateCommonSpec(build.spec, at.child("spec"));
    const named = { ...call, name: build.metadata.name };
    requireStrategy(build.spec, named);
    requireAccount(build.spec, named);
    for (const from of inputImagesOf(build.spec)) requirePull(from, build.spec, named);
  },
  warnings: ({ spec }, old) => (old ? [] : commonWarnings(spec)),
  generationOf: ({ spec }) => spec,

  columns: [
    { name: "Type", cell: ({ spec }) => spec.strategy.type },
    { name: "From", cell: ({ spec }) => sourceCell(spec) },
    { name: "Status", cell: (build) => phaseOf(build) + (build.status?.reason ? ` (${build.status.reason})` : "") },
    { name: "Started", cell: ({ status }, nowMs) => ago(status?.startTimestamp, nowMs) },
    { name: "Duration", cell: ({ status }) => durationCell(status ?? {}) },
  ],
  fields: { status: phaseOf, podName: ({ metadata }) => metadata.annotations?.[POD_NAME] },
  subresources: {
    status: statusSubresource<Build>(validatePhase),
    details,
    clone: cloneBuild,
    log: {
      type: "connect",
      kind: "BuildLog",
      verbs: ["get"],
      connect: async (build, _rest, call) => (await import("./log.ts")).buildLog(build, call),
    },
  },
};
