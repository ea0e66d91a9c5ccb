import type { LabelSelector } from "./generated/meta-v1.ts";
import { getOwn } from "./json.ts";
import { labelValue, qualifiedKey } from "./names.ts";
import { badRequest } from "./status.ts";

export type Labels = Readonly<Record<string, string>>;

/** One term of a label selector or a node selector. The operator is In, NotIn, Exists, DoesNotExist, Gt or Lt. */
export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

export function matchesRequirement({ key, operator, values = [] }: Requirement, labels: Labels | undefined): boolean {
  const value = getOwn(labels, key);
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
    case "Gt":
      return integer(value) > integer(values[0]);
    case "Lt":
      return integer(value) < integer(values[0]);
    default:
      return false;
  }
}

function integer(text: string | undefined): number {
  return /^[-+]?\d+$/.test(text ?? "") ? Number(text) : NaN;
}

/** Whether the labels include every one of `wanted`, as a Service's selector or a pod's nodeSelector asks. */
export function hasLabels(wanted: Labels | undefined, labels: Labels | undefined): boolean {
  return !wanted || Object.keys(wanted).every((key) => getOwn(labels, key) === wanted[key]);
}

/** An empty selector matches everything, and an absent one matches nothing. */
export function matchesSelector(selector: LabelSelector | undefined, labels: Labels | undefined): boolean {
  if (!selector || !hasLabels(selector.matchLabels, labels)) return false;
  return (selector.matchExpressions ?? []).every((requirement) => matchesRequirement(requirement, labels));
}

/** A selector in the text form of `kubectl get -l`, with its terms sorted by key. */
export function formatSelector({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const terms = [
    ...Object.entries(matchLabels).map(([key, value]) => ({ key, text: `${key}=${value}` })),
    ...matchExpressions.map(({ key, operator, values = [] }) => {
      if (operator === "Exists") return { key, text: key };
      if (operator === "DoesNotExist") return { key, text: `!${key}` };
      return { key, text: `${key} ${operator.toLowerCase()} (${values.toSorted().join(",")})` };
    }),
  ];
  return terms
    .toSorted((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)))
    .map(({ text }) => text)
    .join(",");
}

/** Room for a set of 400 uids. */
const LONGEST_SELECTOR = 16 * 1024;

function requireShort({ length }: string): void {
  if (length > LONGEST_SELECTOR)
    throw badRequest(`a selector may have ${LONGEST_SELECTOR} characters, and this one has ${length}`);
}

const TERM = /^(!?)\s*([^\s!=<>(),]+)(?:\s*(==|=|!=|>|<)\s*([^\s!=<>(),]*)|\s+(in|notin)\s*\(([^()]*)\))?$/;
const OPERATORS: Readonly<Record<string, string>> = {
  "=": "In",
  "==": "In",
  in: "In",
  "!=": "NotIn",
  notin: "NotIn",
  ">": "Gt",
  "<": "Lt",
};

/** Parses the text form of a label selector. Throws a 400 that names the term at fault. */
export function parseLabelSelector(text: string): Requirement[] {
  requireShort(text);
  if (text.trim() === "") return [];
  const terms: string[] = text.match(/(?:^|,)(?:[^,(]|\([^)]*\)?)*/g) ?? [];
  if (text.startsWith(",")) terms.unshift("");
  return terms.map((term) => parseRequirement(term.replace(/^,/, "").trim()));
}

function parseRequirement(term: string): Requirement {
  const refusal = (problem: string): Error =>
    badRequest(`unable to parse requirement ${JSON.stringify(term)}: ${problem}`);
  const [, not, key, symbol, value, word, set] = TERM.exec(term) ?? [];
  const operator = OPERATORS[symbol ?? word ?? ""];
  if (key === undefined || (not && operator))
    throw refusal("expected key, !key, key=value, key!=value, key in (...) or key notin (...)");
  const values = set?.split(",").map((item) => item.trim()) ?? (value === undefined ? [] : [value]);
  const [problem] = [...qualifiedKey(key), ...values.flatMap(labelValue)];
  if (problem) throw refusal(problem);
  if ((operator === "Gt" || operator === "Lt") && Number.isNaN(integer(value)))
    throw refusal("the value must be an integer");
  return operator ? { key, operator, values } : { key, operator: not ? "DoesNotExist" : "Exists" };
}

export interface FieldRequirement {
  readonly field: string;
  readonly equals: boolean;
  readonly value: string;
}

/** Parses a field selector, in whose values a backslash escapes `,`, `=` and itself. */
export function parseFieldSelector(text: string): FieldRequirement[] {
  requireShort(text);
  return (text.match(/(?:\\.?|[^,\\])+/gs) ?? []).map((term) => {
    const [, field, operator, value] = /^(.*?)(!=|==|=)((?:\\[\\,=]|[^\\=])*)$/s.exec(term) ?? [];
    if (field === undefined || value === undefined || field.includes("=")) {
      throw badRequest(`invalid selector: '${text}'; can't understand '${term}'`);
    }
    return { field, equals: operator !== "!=", value: value.replace(/\\(.)/g, "$1") };
  });
}
