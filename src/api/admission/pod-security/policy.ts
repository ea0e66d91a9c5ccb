// The policy that a namespace's labels choose, and what it finds in a pod.
import type { Field } from "../../../model/field.ts";
import type { Labels } from "../../../model/selectors.ts";
import { BASELINE } from "./baseline.ts";
import type { PodLike, Violation } from "./check.ts";
import { restrictedChecks } from "./restricted.ts";

export const LABEL_PREFIX = "pod-security.kubernetes.io/";

/** From the loosest. */
const LEVELS = ["privileged", "baseline", "restricted"];
const VERSION = /^(latest|v1\.(0|[1-9]\d*))$/;

export interface Standard {
  readonly level: string;
  /** `latest`, or such as `v1.30`. */
  readonly version: string;
}

export type Policy = Readonly<Record<"enforce" | "audit" | "warn", Standard>>;

export function policyOf(labels: Labels = {}): Policy {
  function standardOf(mode: keyof Policy, unset: Standard = { level: "privileged", version: "latest" }): Standard {
    const level = labels[LABEL_PREFIX + mode];
    const version = labels[`${LABEL_PREFIX}${mode}-version`] ?? (level === undefined ? unset.version : "latest");
    // A level that cannot be read is enforced as the strictest.
    const unreadable = mode === "enforce" ? "restricted" : "privileged";
    return {
      level: level === undefined ? unset.level : LEVELS.includes(level) ? level : unreadable,
      version: VERSION.test(version) ? version : "latest",
    };
  }
  const enforce = standardOf("enforce");
  // What is enforced on pods is warned of on workloads, unless the namespace says otherwise.
  return { enforce, audit: standardOf("audit"), warn: standardOf("warn", enforce) };
}

export function validatePolicyLabels(labels: Labels = {}, at: Field): void {
  for (const mode of ["enforce", "audit", "warn"]) {
    const key = LABEL_PREFIX + mode;
    const [level, version] = [labels[key], labels[`${key}-version`]];
    if (level !== undefined && !LEVELS.includes(level))
      at.index(key).invalid(level, `must be one of ${LEVELS.join(", ")}`);
    if (version !== undefined && !VERSION.test(version))
      at.index(`${key}-version`).invalid(version, 'must be "latest" or "v1.x"');
  }
}

/** Whether going from one standard to another could leave running pods in violation. */
export function mayTighten(from: Standard, to: Standard): boolean {
  return to.version !== from.version || LEVELS.indexOf(to.level) > LEVELS.indexOf(from.level);
}

export function nameOf({ level, version }: Standard): string {
  return `${level}:${version}`;
}

export function violationsOf(pod: PodLike, { level, version }: Standard): Violation[] {
  if (level === "privileged") return [];
  const minor = version === "latest" ? Infinity : Number(version.slice("v1.".length));
  const checks = level === "restricted" ? restrictedChecks(minor) : Object.values(BASELINE);
  return checks.flatMap((check) => check(pod, minor) ?? []);
}
