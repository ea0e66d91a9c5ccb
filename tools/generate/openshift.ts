// OpenShift's kinds, from the Go types inside the packaged `oc`. Their struct tags give names, numbers and merge keys.
import type { Schema } from "../../src/model/schema.ts";
import { type GoField, type GoType, readGoStructs } from "./go-types.ts";
import { SCALARS } from "./schemas.ts";
import type { ServedResource } from "./types.ts";

/** By package: the kinds in namespaces, those outside, and those that are only a request's or an answer's body. */
const KINDS: Record<string, { namespaced?: string; cluster?: string; bodies?: string }> = {
  "apps/v1": {
    namespaced: "DeploymentConfig",
    bodies: "DeploymentConfigRollback DeploymentLog DeploymentLogOptions DeploymentRequest",
  },
  "authorization/v1": {
    namespaced: `LocalResourceAccessReview LocalSubjectAccessReview Role RoleBinding SelfSubjectRulesReview
      SubjectRulesReview`,
    cluster: "ClusterRole ClusterRoleBinding ResourceAccessReview SubjectAccessReview",
    bodies: "ResourceAccessReviewResponse SubjectAccessReviewResponse",
  },
  "build/v1": { namespaced: "Build BuildConfig", bodies: "BinaryBuildRequestOptions BuildLog BuildRequest" },
  "config/v1": {
    cluster: `APIServer ClusterOperator ClusterVersion Image ImageDigestMirrorSet ImageTagMirrorSet Infrastructure
      Ingress Network Proxy`,
  },
  "image/v1": {
    namespaced: "ImageStream ImageStreamImage ImageStreamImport ImageStreamMapping ImageStreamTag ImageTag",
    cluster: "Image",
    bodies: "ImageStreamLayers",
  },
  "oauth/v1": {
    cluster: "OAuthAccessToken OAuthAuthorizeToken OAuthClient OAuthClientAuthorization UserOAuthAccessToken",
  },
  "project/v1": { cluster: "Project ProjectRequest" },
  "route/v1": { namespaced: "Route" },
  "security/v1": {
    namespaced: "PodSecurityPolicyReview PodSecurityPolicySelfSubjectReview PodSecurityPolicySubjectReview",
    cluster: "SecurityContextConstraints",
  },
  "template/v1": { namespaced: "Template TemplateInstance" },
  "user/v1": { cluster: "Group Identity User UserIdentityMapping" },
};

const OPENSHIFT = "github.com/openshift/api/";
const DURATION = "io.k8s.apimachinery.pkg.apis.meta.v1.Duration";

/** `k8s.io/api/core/v1.Pod` is `io.k8s.api.core.v1.Pod`. */
function openApiName(structName: string): string {
  const [host = "", ...path] = structName.split("/");
  return [...host.split(".").toReversed(), ...path].join(".");
}

function pluralOf(kind: string): string {
  if (kind.endsWith("ts")) return kind.toLowerCase();
  return `${kind.toLowerCase().replace(/y$/, "ie").replace(/s$/, "se")}s`;
}

export function deriveOpenShift(
  ocPath: string,
  kubernetes: Readonly<Record<string, Schema>>,
): { schemas: Record<string, Schema>; resources: ServedResource[] } {
  const structs = readGoStructs(ocPath);
  const schemas: Record<string, Schema> = {};
  const resources: ServedResource[] = [];

  function schemaOf(type: GoType): Schema {
    switch (type.kind) {
      case "pointer":
        return schemaOf(type.element);
      case "slice":
        if (type.element.kind === "byte") return { type: "string", format: "byte" };
        return { type: "array", items: schemaOf(type.element) };
      case "map":
        return { type: "object", values: schemaOf(type.element) };
      case "struct":
        return refer(type);
      case "int32":
      case "int64":
        return { type: "integer", format: type.kind };
      case "string":
        return { type: "string" };
      case "bool":
        return { type: "boolean" };
      default:
        throw new Error(`no schema fits a Go type of the kind ${type.kind}`);
    }
  }

  function refer(type: GoType): Schema {
    const ref = openApiName(type.structName ?? "");
    if (ref === DURATION) return { type: "string" };
    if (!(ref in SCALARS || ref in kubernetes || ref in schemas)) {
      schemas[ref] = {}; // A type may hold itself.
      const fields = fieldsOf(type, []);
      const required = fields.filter(({ isRequired }) => isRequired).map(({ name }) => name);
      const properties = Object.fromEntries(fields.map(({ name, schema }) => [name, schema]));
      schemas[ref] = { type: "object", required, properties };
    }
    return SCALARS[ref] ?? { ref };
  }

  function fieldsOf(type: GoType, path: number[]): { name: string; schema: Schema; isRequired: boolean }[] {
    return type.fields.flatMap((field) => {
      const [name = "", ...options] = field.tags["json"]?.split(",") ?? [];
      const number = Number(field.tags["protobuf"]?.split(",")[1]);
      if (name === "") return field.isEmbedded ? fieldsOf(field.type, [...path, number]) : [];
      if (name === "-") return [];
      const omitsZero = options.includes("omitempty") || options.includes("omitzero");
      const { patchStrategy, patchMergeKey } = field.tags;
      const base = schemaOf(field.type);
      const presence = presenceOf(field, base, options);
      const protobuf = [...path, number].every(Number.isInteger) ? [...path, number] : undefined;
      const list: Schema = patchMergeKey ? { listType: "map", listMapKeys: [patchMergeKey] } : {};
      const schema = { ...base, ...list, patchStrategy, patchMergeKey, presence, protobuf };
      return { name, schema, isRequired: presence === "always" && !omitsZero };
    });
  }

  for (const [path, lists] of Object.entries(KINDS)) {
    const [name = "", version = ""] = path.split("/");
    const group = `${name}.openshift.io`;
    for (const [scope, list] of Object.entries(lists)) {
      for (const kind of list.split(/\s+/)) {
        if (!structs.has(`${OPENSHIFT}${path}.${kind}`)) throw new Error(`oc has no type ${path}.${kind}`);
        for (const each of [kind, `${kind}List`]) {
          const type = structs.get(`${OPENSHIFT}${path}.${each}`);
          const ref = type && refer(type).ref;
          if (ref) schemas[ref] = { ...schemas[ref], kinds: [{ group, kind: each, version }] };
        }
        if (scope !== "bodies")
          resources.push({ group, version, kind, plural: pluralOf(kind), namespaced: scope === "namespaced" });
      }
    }
  }
  return { schemas: Object.fromEntries(Object.entries(schemas).toSorted(([a], [b]) => (a < b ? -1 : 1))), resources };
}

/** A list without `omitempty` is kept as given, since OpenShift tells some empty ones from absent ones. */
function presenceOf({ type }: GoField, schema: Schema, options: string[]): Schema["presence"] {
  if (type.kind === "pointer" || schema.format?.startsWith("date-time") || schema.ref?.endsWith(".RawExtension"))
    return undefined;
  if (type.kind === "struct") return options.includes("omitzero") ? "nonZero" : "always";
  if (options.includes("omitempty")) return "nonZero";
  return type.kind === "slice" || type.kind === "map" ? undefined : "always";
}
