// The operations that a kind is served by, in a form that both versions of OpenAPI are written from.
import type { JsonObject } from "../../model/json.ts";
import type { Resource } from "../../model/object.ts";
import type { Kind, Subresource, Verb } from "../kind.ts";
import { META, type Definitions } from "./schemas.ts";

export interface Operation {
  readonly path: string;
  readonly method: string;
  readonly id: string;
  readonly action: string;
  readonly kind: Pick<Resource, "group" | "version" | "kind">;
  /** The type of each query parameter. */
  readonly query: Readonly<Record<string, string>>;
  readonly body?: { readonly types: readonly string[]; readonly schema: JsonObject };
  readonly answer: JsonObject;
}

const WRITING = { dryRun: "string", fieldManager: "string", fieldValidation: "string" };
const DELETING = { dryRun: "string", gracePeriodSeconds: "integer", propagationPolicy: "string" };
const SELECTING = { fieldSelector: "string", labelSelector: "string" };
const LISTING = {
  allowWatchBookmarks: "boolean",
  continue: "string",
  ...SELECTING,
  limit: "integer",
  resourceVersion: "string",
  resourceVersionMatch: "string",
  sendInitialEvents: "boolean",
  timeoutSeconds: "integer",
  watch: "boolean",
};

const VERBS = {
  list: { method: "get", word: "list", action: "list", query: LISTING },
  create: { method: "post", word: "create", action: "post", query: WRITING },
  deletecollection: {
    method: "delete",
    word: "deleteCollection",
    action: "deletecollection",
    query: { ...DELETING, ...SELECTING },
  },
  get: { method: "get", word: "read", action: "get", query: {} },
  update: { method: "put", word: "replace", action: "put", query: WRITING },
  patch: { method: "patch", word: "patch", action: "patch", query: { ...WRITING, force: "boolean" } },
  delete: { method: "delete", word: "delete", action: "delete", query: DELETING },
};

const BODY_TYPES = ["application/json", "application/yaml"];
const PATCH_TYPES = ["application/apply-patch+yaml", "application/json-patch+json", "application/merge-patch+json"];
const PART_VERBS: readonly Verb[] = ["get", "patch", "update"];
const SCALE = { group: "autoscaling", version: "v1", kind: "Scale" };

/** One path, and the kind that goes in and out there. */
interface Target {
  readonly path: string;
  /** What follows the verb in an operation's id. */
  readonly noun: string;
  readonly kind: Operation["kind"];
  readonly schema: JsonObject;
  readonly verbs: readonly Verb[];
}

export function operationsOf(kind: Kind, prefix: string, definitions: Definitions): Operation[] {
  const patchTypes = kind.schema ? PATCH_TYPES : [...PATCH_TYPES, "application/strategic-merge-patch+json"];
  const bodyOf = (verb: Verb, { schema }: Target): Operation["body"] => {
    if (verb === "patch") return { types: patchTypes, schema: definitions.builtIn(`${META}.Patch`) };
    if (verb.startsWith("delete")) return { types: BODY_TYPES, schema: definitions.builtIn(`${META}.DeleteOptions`) };
    return verb === "create" || verb === "update" ? { types: BODY_TYPES, schema } : undefined;
  };
  const answerOf = (verb: Verb, { schema }: Target): JsonObject => {
    if (verb === "list") return definitions.list(kind);
    const isStatus = verb === "deletecollection" || (verb === "delete" && !kind.deletion?.answersWithObject);
    return isStatus ? definitions.builtIn(`${META}.Status`) : schema;
  };
  return targetsOf(kind, prefix, definitions).flatMap((target) =>
    target.verbs.flatMap((verb) => {
      if (verb === "watch") return [];
      const { word, ...facts } = VERBS[verb];
      const { path, noun } = target;
      const operation = { ...facts, path, id: word + noun, kind: target.kind };
      if (target.schema.type !== "string")
        return { ...operation, body: bodyOf(verb, target), answer: answerOf(verb, target) };
      return { ...operation, action: "connect", query: {}, answer: target.schema };
    }),
  );
}

function targetsOf(kind: Kind, prefix: string, definitions: Definitions): Target[] {
  const { resource } = kind;
  const served = (...verbs: Verb[]): Verb[] => verbs.filter((verb) => kind.verbs?.includes(verb) ?? true);
  const groupVersion = capitalized(`${resource.group.replace(/\.k8s\.io$/, "") || "core"}.${resource.version}`);
  const noun = groupVersion + (resource.namespaced ? "Namespaced" : "") + resource.kind;
  const collection = `${prefix}${resource.namespaced ? "/namespaces/{namespace}" : ""}/${resource.plural}`;
  const own = { kind: resource, schema: definitions.object(kind) };
  const partsOf = (subresource: Subresource<never>): Omit<Target, "path" | "noun"> => {
    switch (subresource.type) {
      case "part":
        return { ...own, verbs: subresource.verbs ?? PART_VERBS };
      case "scale":
        return { kind: SCALE, schema: definitions.body(SCALE), verbs: PART_VERBS };
      case "action":
        return { kind: subresource.body, schema: definitions.body(subresource.body), verbs: ["create"] };
      case "connect":
        return { kind: { ...resource, kind: subresource.kind }, schema: { type: "string" }, verbs: subresource.verbs };
    }
  };
  const everywhere = { path: `${prefix}/${resource.plural}`, noun: `${groupVersion}${resource.kind}ForAllNamespaces` };
  return [
    { ...own, path: collection, noun, verbs: served("list", "create", "deletecollection") },
    { ...own, path: `${collection}/{name}`, noun, verbs: served("get", "update", "patch", "delete") },
    { ...own, ...everywhere, verbs: resource.namespaced ? served("list") : [] },
    ...Object.entries(kind.subresources ?? {}).map(([name, subresource]) => ({
      ...partsOf(subresource as Subresource<never>),
      path: `${collection}/{name}/${name}`,
      noun: noun + capitalized(name),
    })),
  ];
}

function capitalized(words: string): string {
  return words.replace(/(?:^|[.-]+)(.)/g, (_match, letter: string) => letter.toUpperCase());
}
