import { schemaOfKind } from "../../../../model/definitions.ts";
import { Template, TemplateInstance } from "../../../../model/generated/openshift-template-v1.ts";
import { equal } from "../../../../model/json.ts";
import { dnsSubdomain } from "../../../../model/names.ts";
import { apiVersionOf } from "../../../../model/object.ts";
import { INSTANCE_FINALIZER } from "../../../../model/templates/instances.ts";
import { processTemplate, validateParameters } from "../../../../model/templates/process.ts";
import { type Call, type Kind, statusSubresource } from "../../../kind.ts";
import { userInfoOf } from "../../../user.ts";
import { count } from "../../cells.ts";
import { validateLabels } from "../../metadata.ts";
import { required } from "../../rules.ts";

const LONGEST_DESCRIPTION = 80;

function descriptionCell({ metadata }: Template): string {
  const [line = ""] = (metadata.annotations?.["description"] ?? "").split("\n");
  return line.length > LONGEST_DESCRIPTION ? `${line.slice(0, LONGEST_DESCRIPTION - 3)}...` : line;
}

function parametersCell({ parameters = [] }: Template): string {
  const unset = parameters.filter(({ value }) => !value);
  const blank = unset.filter(({ generate }) => !generate).length;
  const note = blank > 0 ? `${blank} blank` : unset.length > 0 ? `${unset.length} generated` : "all set";
  return `${parameters.length} (${note})`;
}

const templateKind: Kind<Template> = {
  resource: Template,
  validate(template, at) {
    validateParameters(template, at);
    const isFixed = (label: string[]): boolean => !label.some((text) => text.includes("${"));
    validateLabels(Object.fromEntries(Object.entries(template.labels ?? {}).filter(isFixed)), at.child("labels"));
  },
  columns: [
    { name: "Description", cell: descriptionCell },
    { name: "Parameters", cell: parametersCell },
    count("Objects", ({ objects }) => objects?.length),
  ],
};

/**
 * Lets `oc create -f` and `oc apply -f` store a file that says `apiVersion: v1`. It has names of its own and cannot be
 * listed, so that `oc get template` still gives the form that `oc process` can read.
 */
const grouplessTemplateKind: Kind<Template> = {
  resource: { ...Template, group: "", plural: "grouplesstemplates" },
  singular: "grouplesstemplate",
  verbs: ["create", "delete", "get", "patch", "update"],
  schema: schemaOfKind(Template),
  storedAs: {
    resource: Template,
    toStored: (template) => ({ ...template, apiVersion: apiVersionOf(Template) }),
    fromStored: (templates) => templates.map((template) => ({ ...template, apiVersion: "v1" })),
  },
  validate: templateKind.validate,
};

const processedTemplateKind: Kind<Template> = {
  resource: { ...Template, plural: "processedtemplates" },
  singular: "processedtemplate",
  computed: { answer: processTemplate },
};

/** An instance acts with its requester's rights, so naming somebody else takes the right to `assign`. */
function requireRightToName({ spec: { requester } }: TemplateInstance, { context, request, namespace }: Call): void {
  const own = userInfoOf(request.user);
  const isSelf =
    requester?.username === own.username &&
    (requester?.groups ?? []).every((group) => own.groups?.includes(group)) &&
    equal(requester?.extra, own.extra);
  if (isSelf) return;
  const { group, version, plural } = TemplateInstance;
  context.auth.require(request.user, { verb: "assign", group, version, resource: plural, namespace });
}

const templateInstanceKind: Kind<TemplateInstance> = {
  resource: TemplateInstance,
  prepare({ metadata, spec }, old, { request }) {
    spec.requester ??= old?.spec.requester ?? userInfoOf(request.user);
    if (!old) metadata.finalizers = [...new Set([...(metadata.finalizers ?? []), INSTANCE_FINALIZER])];
  },
  validate(instance, root, old, call) {
    const { spec } = instance;
    const at = root.child("spec");
    if (old) return equal(spec, old.spec) ? undefined : at.forbidden("field is immutable");
    validateParameters(spec.template, at.child("template"));
    if (spec.secret) required(at.child("secret", "name"), spec.secret.name, dnsSubdomain);
    required(at.child("requester", "username"), spec.requester?.username);
    requireRightToName(instance, call);
  },
  columns: [{ name: "Template", cell: ({ spec }) => spec.template.metadata?.name ?? "" }],
  subresources: { status: statusSubresource<TemplateInstance>() },
};

/** Of two resources of one kind, clients take the later for that kind's objects. */
export const templateKinds: readonly Kind[] = [
  grouplessTemplateKind,
  processedTemplateKind,
  templateInstanceKind,
  templateKind,
];
