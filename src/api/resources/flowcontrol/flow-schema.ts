import { withCondition } from "../../../model/conditions.ts";
import type { Field } from "../../../model/field.ts";
import {
  FlowSchema,
  PriorityLevelConfiguration,
  type FlowSchemaSpec,
  type NonResourcePolicyRule,
  type PolicyRulesWithSubjects,
  type ResourcePolicyRule,
  type Subject,
} from "../../../model/generated/flowcontrol-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsLabel, dnsSubdomain } from "../../../model/names.ts";
import type { Index } from "../../../model/table.ts";
import type { ApiContext } from "../../context.ts";
import type { Kind } from "../../kind.ts";
import { startUpkeep } from "../../upkeep.ts";
import { NONE } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { between, required, type Rule } from "../rules.ts";
import { CATCH_ALL, conditionsSubresource, EXEMPT, mandatory } from "./common.ts";

const VERBS = ["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];
const SUBJECTS = { Group: "group", ServiceAccount: "serviceAccount", User: "user" } as const;

function everythingFrom(level: string, matchingPrecedence: number, ...groups: string[]): FlowSchemaSpec {
  const all = ["*"];
  const rule = {
    subjects: groups.map((name) => ({ kind: "Group", group: { name } })),
    resourceRules: [{ verbs: all, apiGroups: all, resources: all, clusterScope: true, namespaces: all }],
    nonResourceRules: [{ verbs: all, nonResourceURLs: all }],
  };
  return { priorityLevelConfiguration: { name: level }, matchingPrecedence, rules: [rule] };
}

function mandatorySpecs(): ReadonlyMap<string, FlowSchemaSpec> {
  const anyone = everythingFrom(CATCH_ALL, 10_000, "system:unauthenticated", "system:authenticated");
  return new Map([
    [EXEMPT, everythingFrom(EXEMPT, 1, "system:masters")],
    [CATCH_ALL, { ...anyone, distinguisherMethod: { type: "ByUser" } }],
  ]);
}

const orWildcard =
  (rule: Rule<string>): Rule<string> =>
  (value) =>
    value === "*" ? [] : rule(value);

function validateSubject(subject: Subject, at: Field): void {
  const own = Object.entries(SUBJECTS).find(([kind]) => kind === subject.kind)?.[1];
  if (!own) return at.child("kind").unsupported(subject.kind, Object.keys(SUBJECTS));
  for (const member of Object.values(SUBJECTS))
    if (member !== own && subject[member])
      at.child(member).forbidden(`${member} is forbidden when subject kind is ${subject.kind}`);
  const named = subject[own];
  if (!named) return at.child(own).required(`${own} is required when subject kind is '${subject.kind}'`);
  if (!("namespace" in named)) return required(at.child(own, "name"), named.name);
  required(at.child(own, "name"), named.name, orWildcard(dnsSubdomain));
  required(at.child(own, "namespace"), String(named.namespace), dnsLabel);
}

/** Returns the values that are left to check: none, if there is a wildcard. */
function besideWildcard(values: readonly string[] = [], at: Field): readonly string[] {
  required(at, values);
  if (!values.includes("*")) return values;
  if (values.length > 1) at.invalid(values, "if '*' is present, must not specify other values");
  return [];
}

function validateVerbs(verbs: readonly string[], at: Field): void {
  if (besideWildcard(verbs, at).some((verb) => !VERBS.includes(verb))) at.unsupported(verbs, VERBS);
}

function validateResourceRule(
  { verbs, apiGroups, resources, clusterScope, namespaces = [] }: ResourcePolicyRule,
  at: Field,
): void {
  validateVerbs(verbs, at.child("verbs"));
  besideWildcard(apiGroups, at.child("apiGroups"));
  besideWildcard(resources, at.child("resources"));
  if (clusterScope && namespaces.length === 0) return;
  at.child("namespaces").each(besideWildcard(namespaces, at.child("namespaces")), (name, field) =>
    field.check(name, dnsLabel),
  );
}

function urlPattern(path: string): string[] {
  if (!path.startsWith("/")) return ["must start with slash"];
  if (path.includes(" ") || path.includes("//")) return ["must not contain white-space or a double slash"];
  return path.replace(/\/\*$/, "").includes("*") ? ["wildcard can only do suffix matching"] : [];
}

function validatePathRule({ verbs, nonResourceURLs }: NonResourcePolicyRule, at: Field): void {
  validateVerbs(verbs, at.child("verbs"));
  const urls = at.child("nonResourceURLs");
  urls.each(besideWildcard(nonResourceURLs, urls), (path, field) => field.check(path, urlPattern));
}

function validateRule({ subjects = [], resourceRules, nonResourceRules }: PolicyRulesWithSubjects, at: Field): void {
  required(at.child("subjects"), subjects);
  at.child("subjects").each(subjects, validateSubject);
  if (!resourceRules?.length && !nonResourceRules?.length)
    at.required("at least one of resourceRules and nonResourceRules has to be non-empty");
  at.child("resourceRules").each(resourceRules, validateResourceRule);
  at.child("nonResourceRules").each(nonResourceRules, validatePathRule);
}

const byLevel: Index<FlowSchema> = ({ spec }) => [spec.priorityLevelConfiguration.name];

/** Keeps the Dangling condition, for which installers wait. */
function reportDangling(context: ApiContext): Promise<void> {
  const schemas = context.table(FlowSchema);
  const levels = context.table(PriorityLevelConfiguration);
  const { wake, settle } = startUpkeep("FlowSchema", context, async (name) => {
    if (!schemas.get(name)) return;
    await context.change(FlowSchema, { name }, (schema) => {
      const level = schema.spec.priorityLevelConfiguration.name;
      const [status, reason, finding] = levels.get(level)
        ? ["False", "Found", "exists"]
        : ["True", "NotFound", "does not exist"];
      const condition = { type: "Dangling", status, reason, message: `Its priority level, "${level}", ${finding}` };
      schema.status = {
        conditions: withCondition(schema.status?.conditions as (typeof condition)[], condition, context.clock.nowMs()),
      };
    });
  });
  schemas.subscribe(wake);
  levels.subscribe((level) => schemas.lookup(byLevel, level).forEach(({ metadata }) => wake(metadata.name)));
  return settle(schemas.keys());
}

export const flowSchemaKind: Kind<FlowSchema> = {
  resource: FlowSchema,
  defaults({ spec }) {
    spec.matchingPrecedence ||= 1000;
  },
  validate({ metadata: { name }, spec }, root) {
    const at = root.child("spec");
    at.child("matchingPrecedence").check(spec.matchingPrecedence ?? 0, between(name === EXEMPT ? 1 : 2, 10_000));
    at.child("distinguisherMethod", "type").oneOf(spec.distinguisherMethod?.type, ["ByNamespace", "ByUser"]);
    required(at.child("priorityLevelConfiguration", "name"), spec.priorityLevelConfiguration.name, dnsSubdomain);
    at.child("rules").each(spec.rules, validateRule);
    if (!equal(spec, mandatorySpecs().get(name) ?? spec))
      at.invalid(spec, `spec of '${name}' must equal the fixed value`);
  },
  generationOf: ({ spec }) => spec,
  columns: [
    { name: "PriorityLevel", cell: ({ spec }) => spec.priorityLevelConfiguration.name },
    { name: "MatchingPrecedence", cell: ({ spec }) => spec.matchingPrecedence },
    { name: "DistinguisherMethod", cell: ({ spec }) => spec.distinguisherMethod?.type ?? NONE },
    ageColumn,
    {
      name: "MissingPL",
      cell: ({ status }) => status?.conditions?.find(({ type }) => type === "Dangling")?.status ?? "?",
    },
  ],
  subresources: { status: conditionsSubresource() },
  seeds: () => [...mandatorySpecs()].map(([name, spec]) => ({ metadata: mandatory(name), spec })),
  start: reportDangling,
};
