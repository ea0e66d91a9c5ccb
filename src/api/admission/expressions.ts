// What the expressions of admission policies and webhooks can see. Loaded on first use, with CEL.
import { AUTHORIZER, authorizerValue, BOOL, CelError, compile, DYN, formatType } from "../../model/cel/index.ts";
import { fromJson, listOf, mapOf, objectType, STRING, typeOfBuiltIn } from "../../model/cel/index.ts";
import type { Bindings, Program, Question, Type } from "../../model/cel/index.ts";
import { schemaOfKind } from "../../model/definitions.ts";
import type { Field } from "../../model/field.ts";
import { Namespace } from "../../model/generated/core-v1.ts";
import type { Resource } from "../../model/object.ts";
import type { Access } from "../auth/auth.ts";
import { serviceAccountGroups, serviceAccountUserName } from "../auth/identities.ts";
import type { ApiContext } from "../context.ts";
import type { AdmissionRequest } from "./admission.ts";
import { reviewedRequest } from "./review.ts";

export type Variables = Readonly<Record<string, Type>>;

const KIND = objectType("kubernetes.GroupVersionKind", { group: STRING, version: STRING, kind: STRING });
const RESOURCE = objectType("kubernetes.GroupVersionResource", { group: STRING, version: STRING, resource: STRING });
const REQUEST = objectType("kubernetes.AdmissionRequest", {
  kind: KIND,
  resource: RESOURCE,
  subResource: STRING,
  requestKind: KIND,
  requestResource: RESOURCE,
  requestSubResource: STRING,
  name: STRING,
  namespace: STRING,
  operation: STRING,
  userInfo: objectType("kubernetes.UserInfo", {
    username: STRING,
    uid: STRING,
    groups: listOf(STRING),
    extra: mapOf(STRING, listOf(STRING)),
  }),
  dryRun: BOOL,
  options: DYN,
});

/** A message is shown to the client, and so may not ask the authorizer. */
export const MESSAGE_VARIABLES: Variables = {
  object: DYN,
  oldObject: DYN,
  request: REQUEST,
  namespaceObject: typeOfBuiltIn(schemaOfKind(Namespace) ?? {}, "kubernetes.Namespace"),
};
export const REQUEST_VARIABLES: Variables = { ...MESSAGE_VARIABLES, authorizer: AUTHORIZER };

/** Throws a CelError unless the expression has one of the result types, if any are given. */
export function compileExpression(source: string, variables: Variables, results: readonly Type[] = []): Program {
  let program: Program;
  try {
    program = compile(source, { variables });
  } catch (error) {
    throw error instanceof CelError ? new CelError(`compilation failed: ${error.message}`) : error;
  }
  if (results.length === 0 || results.some(({ name }) => name === program.type.name)) return program;
  const wanted = results.length === 1 ? results[0]?.name : `one of [${results.map(({ name }) => name).join(" ")}]`;
  throw new CelError(`must evaluate to ${wanted} but got ${formatType(program.type)}`);
}

/** Reports why an expression does not compile. */
export function validateExpression(
  source: string,
  at: Field,
  variables: Variables,
  results?: readonly Type[],
): Program | undefined {
  try {
    if (source.trim()) return compileExpression(source, variables, results);
    at.required(`${at.path.split(".").at(-1)} is not specified`);
  } catch (error) {
    if (!(error instanceof CelError)) throw error;
    at.invalid(source, error.message);
  }
  return undefined;
}

export function failureOf(source: string, error: CelError): string {
  return `expression '${source}' resulted in error: ${error.message}`;
}

/** The values of `REQUEST_VARIABLES`, for a request that matched by the resource `as`. */
export async function bindingsOf(request: AdmissionRequest, as: Resource, context: ApiContext): Promise<Bindings> {
  const { object, oldObject, ...attributes } = await reviewedRequest(request, as, context);
  const { resource, subresource, namespace, name } = request;
  const authorizer = authorizerValue(
    (question, verb) => {
      const account = question.serviceAccount;
      const user = account
        ? { name: serviceAccountUserName(account), groups: serviceAccountGroups(account) }
        : request.user;
      return context.auth.authorize(user, accessOf(question, verb));
    },
    { group: resource.group, resource: resource.plural, subresource, namespace, name },
  );
  return new Map([
    ["object", fromJson(object)],
    ["oldObject", fromJson(oldObject)],
    ["request", fromJson(attributes)],
    ["namespaceObject", fromJson(resource.namespaced && namespace ? context.table(Namespace).get(namespace) : null)],
    ["authorizer", authorizer],
  ]);
}

function accessOf(
  { path, group = "", resource = "", serviceAccount: _asker, ...rest }: Question,
  verb: string,
): Access {
  return path === undefined ? { ...rest, verb, group, version: "*", resource } : { verb, path };
}
