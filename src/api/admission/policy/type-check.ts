// A policy's expressions are accepted with `object` as `dyn`. Here they are checked against the kinds that it matches.
import { typeOfBuiltIn, typeOfSchema, type Type } from "../../../model/cel/index.ts";
import { schemaOfKind } from "../../../model/definitions.ts";
import { Field } from "../../../model/field.ts";
import type {
  ExpressionWarning,
  ValidatingAdmissionPolicySpec,
} from "../../../model/generated/admissionregistration-v1.ts";
import type { ApiContext } from "../../context.ts";
import { kindKey, type Kind } from "../../kind.ts";
import { compilePolicy } from "./compile.ts";
import { kindOfParams } from "./params.ts";

const MAX_KINDS = 10;

function typeOfKind(kind: Kind | undefined): Type | undefined {
  if (!kind) return undefined;
  const { resource, openApi } = kind;
  if (openApi) return typeOfSchema(openApi, resource.kind, true);
  const schema = kind.schema ?? schemaOfKind(resource);
  return schema && typeOfBuiltIn(schema, resource.kind);
}

/** The kinds that the rules name outright. A wildcard names none. */
function kindsMatchedBy({ matchConstraints }: ValidatingAdmissionPolicySpec, { kinds }: ApiContext): Kind[] {
  const isNamed = ({ resource: { group, version, plural } }: Kind): boolean =>
    (matchConstraints?.resourceRules ?? []).some(
      (rule) =>
        rule.apiGroups?.includes(group) && rule.apiVersions?.includes(version) && rule.resources?.includes(plural),
    );
  return kinds
    .all()
    .filter(isNamed)
    .toSorted((a, b) => (kindKey(a.resource) < kindKey(b.resource) ? -1 : 1))
    .slice(0, MAX_KINDS);
}

export function typeWarningsOf(spec: ValidatingAdmissionPolicySpec, context: ApiContext): ExpressionWarning[] {
  const params = spec.paramKind && typeOfKind(kindOfParams(spec.paramKind, context));
  const warnings = new Map<string, string[]>();
  for (const kind of kindsMatchedBy(spec, context)) {
    const object = typeOfKind(kind);
    if (!object) continue;
    const at = new Field("spec");
    compilePolicy(spec, at, { object, oldObject: object, ...(params && { params }) });
    const { group, version, kind: name } = kind.resource;
    for (const { field, message } of at.errors) {
      const start = message.indexOf("ERROR: <input>");
      if (start < 0 || !field.startsWith("spec.validations")) continue;
      warnings.set(field, [
        ...(warnings.get(field) ?? []),
        `${group}/${version}, Kind=${name}: ${message.slice(start)}\n`,
      ]);
    }
  }
  return [...warnings].map(([fieldRef, texts]) => ({ fieldRef, warning: texts.join("\n") }));
}
