import { baseImageOf, tagKeyOf } from "../../../../model/build-configs.ts";
import type { Field } from "../../../../model/field.ts";
import { BuildConfig, type BuildTriggerPolicy } from "../../../../model/generated/openshift-build-v1.ts";
import { equal } from "../../../../model/json.ts";
import { dnsSubdomain } from "../../../../model/names.ts";
import type { Kind } from "../../../kind.ts";
import { nonNegativeFields, required, requiredChoice, uniqueness } from "../../rules.ts";
import { instantiateConfig } from "./instantiate.ts";
import { requireAccount, requireStrategy } from "./rights.ts";
import {
  commonWarnings,
  defaultCommonSpec,
  LONGEST_CONFIG_NAME,
  sourceCell,
  validateCommonSpec,
  validateImage,
  validateNameLength,
} from "./spec.ts";

const WEBHOOKS = { GitHub: "github", Generic: "generic", GitLab: "gitlab", Bitbucket: "bitbucket" } as const;
const TRIGGER_TYPES = [...Object.keys(WEBHOOKS), "ImageChange", "ConfigChange"];
const USUAL_HISTORY_LIMIT = 5;

function defaultTrigger(trigger: BuildTriggerPolicy): void {
  // Old templates have `github`, `generic` and `imageChange`.
  trigger.type = TRIGGER_TYPES.find((type) => type.toLowerCase() === trigger.type.toLowerCase()) ?? trigger.type;
  if (trigger.type === "ImageChange") trigger.imageChange ??= {};
  if (trigger.imageChange?.from) trigger.imageChange.from.kind ||= "ImageStreamTag";
}

function validateTriggers({ metadata, spec }: BuildConfig, triggers: Field): void {
  const unique = uniqueness();
  triggers.each(spec.triggers, (trigger, at) => {
    const member = Object.entries(WEBHOOKS).find(([type]) => type === trigger.type)?.[1];
    if (member) {
      const { secret, secretReference, allowEnv } = trigger[member] ?? {};
      if (secretReference) required(at.child(member, "secretReference", "name"), secretReference.name, dnsSubdomain);
      else if (!secret) at.child(member).required("must provide a value for at least one of secret or secretReference");
      if (allowEnv && member !== "generic")
        at.child(member, "allowEnv").invalid(true, "git webhooks cannot allow env vars");
    }
    if (trigger.type !== "ImageChange") return;
    const own = trigger.imageChange?.from;
    const from = own ?? baseImageOf(spec.strategy);
    if (own) validateImage(own, at.child("imageChange", "from"), ["ImageStreamTag"]);
    else if (from?.kind !== "ImageStreamTag")
      at.child("imageChange", "from").required("the strategy names no ImageStreamTag that could be watched instead");
    if (from) unique(at.child("imageChange", "from"), tagKeyOf(from, metadata.namespace));
  });
}

export const buildConfigKind: Kind<BuildConfig> = {
  resource: BuildConfig,
  shortNames: ["bc"],
  categories: ["all"],

  defaults({ spec }) {
    spec.runPolicy ||= "Serial";
    defaultCommonSpec(spec);
    spec.triggers?.forEach(defaultTrigger);
  },
  prepare({ spec, status }, old) {
    if (old) {
      // A manifest without a status must not make the config number or trigger its builds again.
      status.lastVersion = Math.max(status.lastVersion, old.status.lastVersion);
      status.imageChangeTriggers ??= old.status.imageChangeTriggers;
    } else {
      spec.successfulBuildsHistoryLimit ??= USUAL_HISTORY_LIMIT;
      spec.failedBuildsHistoryLimit ??= USUAL_HISTORY_LIMIT;
    }
  },
  validate(config, root, old, call) {
    const { metadata, spec, status } = config;
    const at = root.child("spec");
    validateNameLength(metadata.name, LONGEST_CONFIG_NAME, root);
    validateCommonSpec(spec, at);
    validateTriggers(config, at.child("triggers"));
    requiredChoice(at.child("runPolicy"), spec.runPolicy, ["Parallel", "Serial", "SerialLatestOnly"]);
    nonNegativeFields(at, spec, "successfulBuildsHistoryLimit", "failedBuildsHistoryLimit");
    nonNegativeFields(root.child("status"), status, "lastVersion");
    if (equal(spec, old?.spec)) return;
    requireStrategy(spec, { ...call, name: metadata.name });
    requireAccount(spec, { ...call, name: metadata.name });
  },
  warnings: ({ spec }) => [
    ...commonWarnings(spec),
    ...(spec.triggers ?? []).flatMap(({ type }, index) =>
      TRIGGER_TYPES.includes(type) ? [] : `spec.triggers[${index}].type: "${type}" is unknown and has no effect`,
    ),
  ],
  generationOf: ({ spec, status }) => [spec, status.lastVersion],

  columns: [
    { name: "Type", cell: ({ spec }) => spec.strategy.type },
    { name: "From", cell: ({ spec }) => sourceCell(spec) },
    { name: "Latest", type: "integer", cell: ({ status }) => status.lastVersion },
  ],
  subresources: {
    instantiate: instantiateConfig,
    instantiatebinary: {
      type: "connect",
      kind: "BinaryBuildRequestOptions",
      verbs: ["create"],
      options: ({ query }) => ({ asFile: query.get("asFile") || undefined }),
      connect: async (config, _rest, call) => (await import("./binary.ts")).instantiateBinary(config, call),
    },
    webhooks: {
      type: "connect",
      kind: "Build",
      verbs: ["create"],
      connect: async (config, rest, call) => (await import("./webhooks.ts")).serveWebhook(config, rest, call),
    },
  },
};
