// The JSONPath of printer columns, as kubectl knows it: `.status.conditions[?(@.type=="Ready")].status`.
import { isJsonObject, valueAt } from "../../model/json.ts";

/** From one value to those that it leads to. */
type Step = (value: unknown) => unknown[];

const QUOTED = String.raw`'[^']*'|"[^"]*"`;
const STEP = new RegExp(String.raw`\.(?=\.)|\.(?:\\.|[^.[\]\\\s])*|\[(?:${QUOTED}|\[[^\]]*\]|[^[\]'"])*\]`, "y");

/** Returns a function that gives all that the path finds in a value. A malformed path finds nothing. */
export function compileJsonPath(path: string): Step {
  const steps: Step[] = [];
  const text = path.trim();
  for (let position = 0; position < text.length;) {
    STEP.lastIndex = position;
    const token = STEP.exec(text)?.[0];
    if (!token) return () => [];
    position += token.length;
    if (token === ".") steps.push(text[position] === "." ? descendantsOf : (value) => [value]);
    else steps.push(token.startsWith("[") ? subscript(token.slice(1, -1).trim()) : field(token.slice(1)));
  }
  return (root) => steps.reduce((values, step) => values.flatMap(step), [root]);
}

function membersOf(value: unknown): unknown[] {
  return Array.isArray(value) || isJsonObject(value) ? Object.values(value) : [];
}

function descendantsOf(value: unknown): unknown[] {
  return [value, ...membersOf(value).flatMap(descendantsOf)];
}

function field(escaped: string): Step {
  if (escaped === "*") return membersOf;
  const name = escaped.replace(/\\(.)/g, "$1");
  return (value) => [valueAt(value, [name])].filter((found) => found !== undefined);
}

function subscript(text: string): Step {
  if (text.startsWith("?(") && text.endsWith(")")) return filter(text.slice(2, -1));
  const choices = text.split(",").map((choice) => selector(choice.trim()));
  return (value) => choices.flatMap((choose) => choose(value));
}

function selector(text: string): Step {
  if (text === "*") return membersOf;
  if (/^['"]/.test(text)) return field(text.slice(1, -1));
  const [start, end, stride = 1] = text.split(":").map((bound) => (bound ? Number(bound) : undefined));
  return (value) => {
    if (!Array.isArray(value) || Number.isNaN(start)) return [];
    if (!text.includes(":")) return [value.at(start ?? 0)].filter((found) => found !== undefined);
    return value.slice(start, end).filter((_item, index) => index % stride === 0);
  };
}

type Scalar = string | number;

const COMPARISONS: Readonly<Record<string, (left: Scalar, right: Scalar) => boolean>> = {
  "==": (left, right) => left === right,
  "!=": (left, right) => left !== right,
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  ">": (left, right) => left > right,
  ">=": (left, right) => left >= right,
};

/** A comparison, or a path alone, which asks that it exist. */
function filter(condition: string): Step {
  const [, left = condition, operator = "", right = ""] = /^([^!<>=]+)([=!]=|[<>]=?)(.+)$/.exec(condition) ?? [];
  const [readLeft, readRight, compare] = [operand(left.trim()), operand(right.trim()), COMPARISONS[operator]];
  const holds = (item: unknown): boolean => {
    const [[a], [b]] = [readLeft(item), readRight(item)];
    return a !== undefined && (!compare || (typeof a === typeof b && compare(a as Scalar, b as Scalar)));
  };
  return (value) => (Array.isArray(value) ? value.filter(holds) : []);
}

function operand(text: string): Step {
  if (/^[@.]/.test(text)) return compileJsonPath(text.replace(/^@/, ""));
  if (/^['"]/.test(text)) return () => [text.slice(1, -1)];
  return () => [text === "true" || text === "false" ? text === "true" : Number(text)];
}

/** The names in a path that has nothing but field names, such as `.spec.color`. Undefined for any other path. */
export function fieldNamesOf(path: string): string[] | undefined {
  return /^(\.[^.[\]]+)+$/.test(path) ? path.split(".").slice(1) : undefined;
}
