// Finds the constraints that admit a pod, among those that its maker or its service account may use.
import type { FieldError } from "../../../model/field.ts";
import type { Namespace, PodSpec, PodTemplateSpec } from "../../../model/generated/core-v1.ts";
import { SecurityContextConstraints as Constraints } from "../../../model/generated/openshift-security-v1.ts";
import { clone } from "../../../model/json.ts";
import { allContainers } from "../../../model/pod.ts";
import { BUILD_CONSTRAINTS, REQUIRED_CONSTRAINTS } from "../../../model/projects.ts";
import { serviceAccountUser } from "../../auth/identities.ts";
import type { ApiContext } from "../../context.ts";
import type { User } from "../../user.ts";
import { assignToContainer, assignToPod } from "./assign.ts";
import { faultsOf } from "./check.ts";
import { byPreference, byRestrictiveness, type Rules, rulesIn } from "./rules.ts";

export interface Trial {
  readonly project: Namespace;
  readonly pod: PodTemplateSpec & { readonly spec: PodSpec };
  mayUse(constraints: Constraints): boolean;
  /** Sets in a copy of the spec what the constraints may still set. Without it, the pod is taken as it is. */
  assign?(spec: PodSpec, rules: Rules): void;
  /** The name of the constraints to try first. */
  readonly preferred?: string;
}

export interface Outcome {
  readonly constraints: Constraints;
  readonly spec: PodSpec;
  readonly faults: readonly FieldError[];
}

export function assignAll(spec: PodSpec, rules: Rules): void {
  assignToPod(spec, rules);
  for (const container of allContainers(spec)) assignToContainer(container, spec.securityContext, rules);
}

export function accountNameOf({ serviceAccountName, serviceAccount }: PodSpec): string {
  return serviceAccountName || serviceAccount || "default";
}

export function accountUser({ metadata }: Namespace, name: string): User {
  return serviceAccountUser({ namespace: metadata.name, name });
}

/** A user may use the constraints that name them or one of their groups, and those that RBAC lets them `use`. */
export function usableBy(users: readonly User[], project: Namespace, { auth }: ApiContext): Trial["mayUse"] {
  const { group, version, plural: resource } = Constraints;
  const access = { verb: "use", group, version, resource, namespace: project.metadata.name };
  return ({ metadata: { name }, users: named = [], groups = [] }) =>
    users.some(
      (user) =>
        named.includes(user.name) ||
        user.groups.some((own) => groups.includes(own)) ||
        auth.authorize(user, { ...access, name }).allowed,
    );
}

function candidatesOf({ pod, preferred }: Trial, context: ApiContext): Constraints[] {
  const required = pod.metadata?.annotations?.[REQUIRED_CONSTRAINTS];
  const isPreferred = ({ metadata }: Constraints): number => Number(metadata.name === preferred);
  return context
    .table(Constraints)
    .all()
    .filter(({ metadata }) => !required || metadata.name === required)
    .toSorted((a, b) => isPreferred(b) - isPreferred(a) || byPreference(a, b));
}

function outcomeUnder(constraints: Constraints, { project, pod, assign }: Trial): Outcome {
  const rules = rulesIn(project, constraints);
  const spec = assign ? clone(pod.spec) : pod.spec;
  assign?.(spec, rules);
  return { constraints, spec, faults: faultsOf(spec, rules) };
}

/** The usable constraints that admit the pod, the preferred first. */
export function* admissions(trial: Trial, context: ApiContext): Generator<Outcome> {
  for (const constraints of candidatesOf(trial, context)) {
    const outcome = trial.mayUse(constraints) && outcomeUnder(constraints, trial);
    if (outcome && outcome.faults.length === 0) yield outcome;
  }
}

const MOST_FAULTS = 5;

/** Why no constraints admit the pod, and the least grant that would. Those that nobody here may use are left out. */
export function explainRefusal(trial: Trial, context: ApiContext): string {
  const { project, pod, mayUse } = trial;
  const candidates = candidatesOf(trial, context);
  const required = pod.metadata?.annotations?.[REQUIRED_CONSTRAINTS];
  const lines = candidates.filter(mayUse).map((constraints) => {
    const faults = outcomeUnder(constraints, trial).faults.map(({ field, message }) => `${field}: ${message}`);
    const more = faults.length > MOST_FAULTS ? [`and ${faults.length - MOST_FAULTS} more`] : [];
    return `provider ${constraints.metadata.name}: ${[...faults.slice(0, MOST_FAULTS), ...more].join(", ")}`;
  });
  const problem = candidates.length > 0 ? "not usable by user or serviceaccount" : "does not exist";
  const found =
    lines.join("; ") || (required ? `required provider ${required}: ${problem}` : `every provider: ${problem}`);

  const least = candidates
    .filter((constraints) => !mayUse(constraints) && constraints.metadata.name !== BUILD_CONSTRAINTS)
    .toSorted(byRestrictiveness)
    .find((constraints) => outcomeUnder(constraints, trial).faults.length === 0);
  const grant = `add-scc-to-user ${least?.metadata.name} -z ${accountNameOf(pod.spec)} -n ${project.metadata.name}`;
  const advice = least ? `. An administrator can allow it with: oc adm policy ${grant}` : "";
  return `unable to validate against any security context constraint: [${found}]${advice}`;
}
