import { fail } from "../errors.ts";
import { BOOL, objectType, STRING, type Type } from "../types.ts";
import { Box, type Value } from "../values.ts";
import { method, type Overload } from "./overload.ts";

/** What an expression asks about: a path, or else a resource. */
export interface Question {
  /** Absent: the user who made the request. */
  readonly serviceAccount?: { readonly namespace: string; readonly name: string };
  readonly path?: string;
  readonly group?: string;
  readonly resource?: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly fieldSelector?: string;
  readonly labelSelector?: string;
}

interface Decision {
  readonly allowed: boolean;
  readonly reason?: string;
}

type Decide = (question: Question, verb: string) => Decision;

/** A question in the making. Each type allows the methods that may come next. */
type Check = Box<{ readonly decide: Decide; readonly question: Question }>;

const PREFIX = "kubernetes.authorization";
const RESOURCE: Type<Check> = { name: `${PREFIX}.ResourceCheck` };
const GROUP: Type<Check> = { name: `${PREFIX}.GroupCheck` };
const PATH: Type<Check> = { name: `${PREFIX}.PathCheck` };
const DECISION: Type<Box<Decision>> = { name: `${PREFIX}.Decision` };
export const AUTHORIZER = objectType(`${PREFIX}.Authorizer`, { requestResource: RESOURCE }) as Type<Check>;

/** So high that an expression can ask twice, and no more. */
const CHECK_COST = 350_000;

/** `request` is what `authorizer.requestResource` stands for. */
export function authorizerValue(decide: Decide, request: Question): Value {
  const requestResource = new Box(RESOURCE, { decide, question: request });
  return new Box(AUTHORIZER, { decide, question: {} }, new Map([["requestResource", requestResource]]));
}

function narrow(to: Type<Check>, { data }: Check, more: Question): Check {
  return new Box(to, { ...data, question: { ...data.question, ...more } });
}

function filled(name: string, text: string): string {
  return text.trim() ? text : fail(`${name} must not be empty`);
}

export const authorizerFunctions: readonly Overload[] = [
  method("serviceAccount", [AUTHORIZER, STRING, STRING], AUTHORIZER, (check, namespace, name) =>
    narrow(AUTHORIZER, check, { serviceAccount: { namespace, name } }),
  ),
  method("path", [AUTHORIZER, STRING], PATH, (check, path) => narrow(PATH, check, { path: filled("path", path) })),
  method("group", [AUTHORIZER, STRING], GROUP, (check, group) => narrow(GROUP, check, { group })),
  method("resource", [GROUP, STRING], RESOURCE, (check, resource) =>
    narrow(RESOURCE, check, { resource: filled("resource", resource) }),
  ),
  ...["subresource", "namespace", "name", "fieldSelector", "labelSelector"].map((name) =>
    method(name, [RESOURCE, STRING], RESOURCE, (check, value) => narrow(RESOURCE, check, { [name]: value })),
  ),
  ...[PATH, RESOURCE].map((type) =>
    method("check", [type, STRING], DECISION, ({ data }, verb) => new Box(DECISION, data.decide(data.question, verb)), {
      cost: () => CHECK_COST,
    }),
  ),
  method("allowed", [DECISION], BOOL, ({ data }) => data.allowed),
  method("reason", [DECISION], STRING, ({ data }) => data.reason ?? ""),
  // Authorization reads only memory, so it cannot fail.
  method("errored", [DECISION], BOOL, () => false),
  method("error", [DECISION], STRING, () => ""),
];
