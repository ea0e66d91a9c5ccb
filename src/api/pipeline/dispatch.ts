import { getOwn } from "../../model/json.ts";
import type { KubeObject } from "../../model/object.ts";
import { statusError, type StatusError } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import { json, type ApiRequest, type ApiResponse } from "../exchange.ts";
import {
  verbsOf,
  verbsOfSubresource,
  type ActionSubresource,
  type ConnectSubresource,
  type Kind,
  type Subresource,
  type Verb,
} from "../kind.ts";
import type { Route } from "../route.ts";
import { Admission } from "./admit.ts";
import { decode, place, readBody } from "./body.ts";
import { create } from "./create.ts";
import { deleteCollection, deleteOne } from "./delete.ts";
import { target, writeOptions, type Operation } from "./operation.ts";
import { formOf } from "./present.ts";
import { get, list } from "./read.ts";
import { serveScale } from "./scale.ts";
import type { Storage } from "./storage.ts";
import { patch, update } from "./update.ts";
import { watch } from "./watch.ts";

const HANDLERS: Readonly<Record<Verb, (operation: Operation) => ApiResponse | Promise<ApiResponse>>> = {
  get,
  list,
  watch,
  create,
  update,
  patch,
  delete: deleteOne,
  deletecollection: deleteCollection,
};

export function noSuchPath(): StatusError {
  return statusError("NotFound", "the server could not find the requested resource", {});
}

function methodNotAllowed(): StatusError {
  return statusError("MethodNotAllowed", "the server does not allow this method on the requested resource", {});
}

/** Serves an authorized request for a kind. */
export async function dispatch(
  kind: Kind,
  route: Route,
  request: ApiRequest,
  context: ApiContext,
  storage: Storage,
): Promise<ApiResponse> {
  const { name, subresource } = route;
  const { namespaced } = kind.resource;
  // A right in a namespace reaches no object outside namespaces but that Namespace itself.
  const isItself = kind.resource.group === "" && kind.resource.plural === "namespaces" && name === route.namespace;
  if (namespaced ? name && !route.namespace : route.namespace && !isItself) throw noSuchPath();
  const namespace = namespaced ? route.namespace : undefined;
  const operation: Operation = {
    kind,
    context,
    storage,
    request,
    namespace,
    name,
    subresource,
    dryRun: request.query.has("dryRun"),
  };
  if (kind.deprecation) request.warn(kind.deprecation);

  if (subresource) {
    const declared = getOwn(kind.subresources, subresource);
    if (!declared || (route.rest && declared.type !== "connect")) throw noSuchPath();
    return serveSubresource(operation, declared, route);
  }
  const verb = verbsOf(kind).find((served) => served === route.verb);
  const isAcrossNamespaces = namespaced && !namespace;
  if (!verb || (isAcrossNamespaces && verb !== "list" && verb !== "watch")) throw methodNotAllowed();
  if (verb === "create" ? name : (verb === "update" || verb === "patch") && !name) throw methodNotAllowed();
  formOf(operation); // A client that could not read the answer is refused before anything is written.
  const handle = kind.handlers?.[verb] ?? HANDLERS[verb];
  return handle(kind.derived ? { ...operation, storage: storage.derived(kind.derived, operation) } : operation);
}

function serveSubresource(
  operation: Operation,
  declared: Subresource<KubeObject>,
  { verb, rest }: Route,
): Promise<ApiResponse> {
  // A proxy passes on any method, such as OPTIONS.
  const isPassedOn = declared.type === "connect" && declared.verbs.includes("delete");
  if (!isPassedOn && !verbsOfSubresource(declared).some((served) => served === verb)) throw methodNotAllowed();
  switch (declared.type) {
    case "part":
      return verb === "get" ? get(operation) : (verb === "update" ? update : patch)(operation, declared);
    case "scale":
      return serveScale(operation, declared, verb);
    case "action":
      return act(operation, declared);
    case "connect":
      return connect(operation, declared, rest);
  }
}

async function act(operation: Operation, action: ActionSubresource<KubeObject>): Promise<ApiResponse> {
  const bodyKind = { resource: action.body };
  writeOptions(operation.request);
  const sent = decode(operation, bodyKind, await readBody(operation.request));
  sent.metadata.name ||= operation.name ?? "";
  place(sent, operation);
  return Admission.around(operation, { type: "CREATE" }, async (admission) => {
    const body = await admission.mutate(bodyKind, sent);
    await admission.validate(body);
    return json(await action.run(body, await target(operation), operation), 201);
  });
}

async function connect(
  operation: Operation,
  connector: ConnectSubresource<KubeObject>,
  rest: string,
): Promise<ApiResponse> {
  const { request, context, name = "" } = operation;
  const object = await target({ ...operation, name: connector.objectName?.(name) ?? name });
  const options = connector.options?.(request, rest);
  if (options) {
    const shown = { kind: connector.kind, apiVersion: "v1", ...options } as KubeObject;
    await Admission.around(operation, { type: "CONNECT" }, (admission) => admission.pass(shown));
  }
  return connector.connect(object, rest, { context, request, namespace: operation.namespace, name, dryRun: false });
}
