import { isJsonObject } from "../json.ts";

/**
 * A set of paths, held in the form that `fieldsV1` has on the wire, so that a write neither parses nor prints one. A key
 * is a step: `f:name`, `k:{"port":80}`, `v:"value"` or `i:0`. The path to a node is itself in the set if the node has no
 * keys, or has the key `.`. The empty set is `undefined`. Sets are frozen, and share their nodes.
 */
export interface FieldSet {
  readonly [step: string]: FieldSet;
}

export type Child = [step: string, set: FieldSet | undefined];

export const LEAF: FieldSet = Object.freeze({});

export function fieldSet(isMember: boolean, children: readonly Child[]): FieldSet | undefined {
  let result: Record<string, FieldSet> | undefined;
  for (const [step, child] of children.length > 1 ? children.toSorted(byStep) : children) {
    if (child) (result ??= isMember ? { ".": LEAF } : {})[step] = child;
  }
  return result ? Object.freeze(result) : isMember ? LEAF : undefined;
}

function byStep(a: Child, b: Child): number {
  return a[0] < b[0] ? -1 : 1;
}

export function isMember(set: FieldSet | undefined): boolean {
  return set !== undefined && ("." in set || Object.keys(set).length === 0);
}

export function stepsOf(set: FieldSet): string[] {
  return Object.keys(set).filter((step) => step !== ".");
}

/** The set of one path of field names. */
export function setOfPath(names: readonly string[]): FieldSet {
  return names.reduceRight((child: FieldSet, name) => Object.freeze({ [`f:${name}`]: child }), LEAF);
}

export function union(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b || a === b) return a ?? b;
  const steps = [...stepsOf(a), ...stepsOf(b).filter((step) => !a[step])];
  const children = steps.map((step): Child => [step, union(a[step], b[step])]);
  return fieldSet(isMember(a) || isMember(b), children);
}

export function intersection(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return undefined;
  const children = stepsOf(b).map((step): Child => [step, intersection(a[step], b[step])]);
  return fieldSet(isMember(a) && isMember(b), children);
}

/** Returns `a` itself when the two have nothing in common. */
export function difference(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return a;
  const children = stepsOf(a).map((step): Child => [step, difference(a[step], b[step])]);
  const isRemoved = isMember(a) && isMember(b);
  if (!isRemoved && children.every(([step, child]) => child === a[step])) return a;
  return fieldSet(isMember(a) && !isRemoved, children);
}

/** Each path as errors show it, such as `.spec.containers[name="web"].image`. */
export function pathsOf(set: FieldSet | undefined, prefix: string = ""): string[] {
  if (!set) return [];
  const steps = stepsOf(set);
  const own = steps.filter((step) => isMember(set[step])).map((step) => prefix + showStep(step));
  return own.concat(steps.flatMap((step) => pathsOf(set[step], prefix + showStep(step))));
}

export function showStep(step: string): string {
  const text = step.slice(2);
  if (step.startsWith("f:")) return `.${text}`;
  if (step.startsWith("v:")) return `[=${text}]`;
  if (step.startsWith("i:")) return `[${text}]`;
  const keys = Object.entries(JSON.parse(text) as object).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `[${keys.join(",")}]`;
}

/** Reads a `fieldsV1` that a client sent, and spells its steps as we do. Throws if it is malformed. */
export function parseFieldSet(value: unknown): FieldSet | undefined {
  if (!isJsonObject(value)) throw new SyntaxError("a set of fields must be an object");
  const steps = Object.keys(value).filter((step) => step !== ".");
  const children = steps.map((step): Child => [parseStep(step), parseFieldSet(value[step])]);
  return fieldSet(steps.length === 0 || "." in value, children);
}

function parseStep(step: string): string {
  if (step.startsWith("f:") || /^i:\d+$/.test(step)) return step;
  const value: unknown = JSON.parse(step.slice(2));
  if (step.startsWith("v:")) return `v:${JSON.stringify(value)}`;
  if (step.startsWith("k:") && isJsonObject(value)) return `k:${JSON.stringify(value, Object.keys(value).sort())}`;
  throw new SyntaxError(`${step} is no step of a path`);
}
