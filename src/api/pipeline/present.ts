// The forms in which a client can ask for objects: whole, as a Table, or as metadata alone.
import type { ObjectMeta } from "../../model/generated/meta-v1.ts";
import { apiVersionOf, type KubeObject } from "../../model/object.ts";
import { badRequest, statusError } from "../../model/status.ts";
import { acceptedTypes, prefersYaml } from "../accept.ts";
import { json, type ApiResponse } from "../exchange.ts";
import type { Column } from "../kind.ts";
import { asItem, encodeList } from "./list-encoding.ts";
import type { Operation } from "./operation.ts";
import type { Page } from "./read.ts";
import type { Event } from "./watch.ts";

type Form = { readonly as: "Object" } | { readonly as: "Table" | "Metadata"; readonly apiVersion: string };

const FORMS: Readonly<Record<string, "Table" | "Metadata">> = {
  Table: "Table",
  PartialObjectMetadata: "Metadata",
  PartialObjectMetadataList: "Metadata",
};

/** The first form in the Accept header that can be given. Throws a 406 if there is none. */
export function formOf({ kind, request }: Pick<Operation, "kind" | "request">): Form {
  for (const { as, g, v } of acceptedTypes(request)) {
    if (!as) return { as: "Object" };
    // An answer to a review is no object with a name, so it has no other form.
    const form =
      g === "meta.k8s.io" &&
      (v === "v1" || v === "v1beta1") &&
      !kind.computed?.answer &&
      Object.hasOwn(FORMS, as) &&
      FORMS[as];
    if (form) return { as: form, apiVersion: `${g}/${v}` };
  }
  throw statusError("NotAcceptable", "only the following media types are accepted: application/json, application/yaml");
}

export function present(operation: Operation, object: KubeObject, code: number = 200): ApiResponse {
  return json(inForm(operation, formOf(operation), object), code);
}

export function presentList(operation: Operation, { metadata, items }: Page): ApiResponse {
  const { resource, listKind = `${resource.kind}List` } = operation.kind;
  const form = formOf(operation);
  switch (form.as) {
    case "Object":
      return listOfObjects(operation, { kind: listKind, apiVersion: apiVersionOf(resource), metadata }, items);
    case "Metadata":
      return json({
        kind: "PartialObjectMetadataList",
        apiVersion: form.apiVersion,
        metadata,
        items: items.map((item) => metadataOnly(item, form.apiVersion)),
      });
    case "Table":
      return json(tableOf(operation, form.apiVersion, { metadata, items }));
  }
}

function listOfObjects({ kind, request, context }: Operation, head: object, items: readonly KubeObject[]): ApiResponse {
  // A client in this process shares the stored objects.
  if (request.sourceIp === undefined) return json({ ...head, items });
  if (prefersYaml(request)) return json({ ...head, items: items.map((item) => asItem(kind, item)) });
  return { type: "pieces", code: 200, pieces: encodeList(context, kind, head, items) };
}

export function presenterOfEvents(operation: Operation): {
  show(object: KubeObject): unknown;
  bookmark(revision: number): Event;
  /** The bookmark that follows the objects which existed when the watch began. */
  endOfInitial(revision: number): Event;
} {
  const { resource } = operation.kind;
  const form = formOf(operation);
  const typeName =
    form.as === "Object"
      ? { kind: resource.kind, apiVersion: apiVersionOf(resource) }
      : { kind: form.as === "Table" ? "Table" : "PartialObjectMetadata", apiVersion: form.apiVersion };
  const bookmark = (revision: number, annotations?: ObjectMeta["annotations"]): Event => ({
    type: "BOOKMARK",
    object: { ...typeName, metadata: { resourceVersion: String(revision), annotations } },
  });
  return {
    show: (object) => inForm(operation, form, object),
    bookmark,
    endOfInitial: (revision) => bookmark(revision, { "k8s.io/initial-events-end": "true" }),
  };
}

function inForm(operation: Operation, form: Form, object: KubeObject): unknown {
  if (form.as === "Object") return object;
  if (form.as === "Metadata") return metadataOnly(object, form.apiVersion);
  return tableOf(operation, form.apiVersion, {
    metadata: { resourceVersion: object.metadata.resourceVersion },
    items: [object],
  });
}

function metadataOnly({ metadata }: KubeObject, apiVersion: string): unknown {
  return { kind: "PartialObjectMetadata", apiVersion, metadata };
}

const NAME: Column<KubeObject> = { name: "Name", format: "name", cell: ({ metadata }) => metadata.name };
const CREATED_AT: Column<KubeObject> = {
  name: "Created At",
  type: "date",
  cell: ({ metadata }) => metadata.creationTimestamp,
};

function tableOf({ kind, request, context }: Operation, apiVersion: string, { metadata, items }: Page): unknown {
  const include = request.query.get("includeObject") || "Metadata";
  if (!["None", "Metadata", "Object"].includes(include))
    throw badRequest(`includeObject must be None, Metadata or Object, unlike ${JSON.stringify(include)}`);
  const declared = kind.columns ?? [CREATED_AT];
  const columns = declared.some(({ name, format }) => name === "Name" && format === "name")
    ? declared
    : [NAME, ...declared];
  const nowMs = context.clock.nowMs();
  return {
    kind: "Table",
    apiVersion,
    metadata,
    columnDefinitions: columns.map(({ name, type = "string", format = "", description = "", priority = 0 }) => ({
      name,
      type,
      format,
      description,
      priority,
    })),
    rows: items.map((object) => ({
      cells: columns.map((column) => column.cell(object, nowMs) ?? null),
      object: include === "None" ? null : include === "Object" ? object : metadataOnly(object, apiVersion),
    })),
  };
}
