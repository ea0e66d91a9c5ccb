import { Field, invalid } from "../../../model/field.ts";
import {
  type FieldSelectorAttributes,
  LocalSubjectAccessReview,
  SelfSubjectAccessReview,
  SelfSubjectRulesReview,
  SubjectAccessReview,
  type SubjectAccessReviewSpec,
} from "../../../model/generated/authorization-v1.ts";
import type { LabelSelectorRequirement } from "../../../model/generated/meta-v1.ts";
import type { Resource } from "../../../model/object.ts";
import { badRequest } from "../../../model/status.ts";
import type { Access } from "../../auth/auth.ts";
import { rulesOf } from "../../auth/rbac.ts";
import { asReviewedBySelf } from "../../auth/scopes.ts";
import type { Call, Kind } from "../../kind.ts";
import { validateLabelTerms, validateValueCount } from "../metadata.ts";
import { required } from "../rules.ts";

/** The three access reviews differ only in whom they ask about, and in where they may ask. */
function accessReviewKind(resource: Resource<SubjectAccessReview>): Kind<SubjectAccessReview> {
  return {
    resource,
    verbs: ["create"],
    computed: {
      answer(review, call) {
        const { spec } = review;
        const isSelf = resource === SelfSubjectAccessReview;
        const at = new Field();
        validate(review, at, isSelf, call);
        if (at.errors.length > 0) throw invalid(resource, "", at.errors);
        const named = { name: spec.user ?? "", uid: spec.uid, groups: spec.groups ?? [], extra: spec.extra };
        const { allowed, reason } = call.context.auth.authorize(
          isSelf ? asReviewedBySelf(call.request.user) : named,
          accessOf(spec),
        );
        return { ...review, status: { allowed, reason } };
      },
    },
  };
}

function validate({ metadata, spec }: SubjectAccessReview, root: Field, isSelf: boolean, { namespace }: Call): void {
  const { resourceAttributes, nonResourceAttributes } = spec;
  const at = root.child("spec");
  if (resourceAttributes && nonResourceAttributes)
    at.child("nonResourceAttributes").invalid(
      nonResourceAttributes,
      "cannot be specified in combination with resourceAttributes",
    );
  if (!resourceAttributes && !nonResourceAttributes)
    at.child("resourceAttributes").invalid(
      null,
      "exactly one of nonResourceAttributes or resourceAttributes must be specified",
    );
  if (!isSelf && !spec.user && !spec.groups?.length)
    at.child("user").invalid("", "at least one of user or group must be specified");
  for (const name of ["fieldSelector", "labelSelector"] as const) {
    const selector = resourceAttributes?.[name];
    const field = at.child("resourceAttributes", name);
    if (selector?.rawSelector && selector.requirements)
      field.child("rawSelector").invalid(selector.rawSelector, "may not be specified at the same time as requirements");
    if (selector && !selector.rawSelector && !selector.requirements)
      field.child("requirements").required("a selector needs requirements or a rawSelector");
  }
  validateRequirements(
    resourceAttributes?.labelSelector?.requirements,
    at.child("resourceAttributes", "labelSelector", "requirements"),
    true,
  );
  validateRequirements(
    resourceAttributes?.fieldSelector?.requirements,
    at.child("resourceAttributes", "fieldSelector", "requirements"),
    false,
  );
  if (Object.keys(metadata).some((name) => name !== "namespace" && name !== "managedFields"))
    root.child("metadata").invalid(metadata, "must be empty");
  if (!namespace) return;
  if (resourceAttributes && resourceAttributes.namespace !== namespace)
    at.child("resourceAttributes", "namespace").invalid(
      resourceAttributes.namespace ?? "",
      "must match metadata.namespace",
    );
  if (nonResourceAttributes)
    at.child("nonResourceAttributes").invalid(nonResourceAttributes, "disallowed on this kind of request");
}

/** An operator that is not known is passed over, so that a newer client can ask. */
function validateRequirements(
  requirements: readonly LabelSelectorRequirement[] | undefined,
  at: Field,
  ofLabels: boolean,
): void {
  at.each(requirements, (requirement, item) => {
    validateValueCount(requirement, item);
    if (ofLabels) validateLabelTerms(requirement, item);
    else required(item.child("key"), requirement.key);
  });
}

function accessOf({ resourceAttributes, nonResourceAttributes }: SubjectAccessReviewSpec): Access {
  if (!resourceAttributes) return { verb: nonResourceAttributes?.verb ?? "", path: nonResourceAttributes?.path ?? "" };
  const { verb = "", group = "", version = "*", resource = "", subresource, namespace, name } = resourceAttributes;
  const fieldSelector = fieldSelectorText(resourceAttributes.fieldSelector);
  return { verb, group, version, resource, subresource, namespace, name, fieldSelector };
}

/** Only terms that pin a field can widen what is allowed, so the others are left out. */
function fieldSelectorText({ rawSelector, requirements = [] }: FieldSelectorAttributes = {}): string {
  const pinned = requirements.filter(({ operator, values }) => operator === "In" && values?.length === 1);
  const escape = (text: string = ""): string => text.replaceAll(/[\\,=]/g, "\\$&");
  return rawSelector ?? pinned.map(({ key, values }) => `${escape(key)}=${escape(values?.[0])}`).join(",");
}

const selfSubjectRulesReviewKind: Kind<SelfSubjectRulesReview> = {
  resource: SelfSubjectRulesReview,
  verbs: ["create"],
  computed: {
    answer(review, { context, request }) {
      if (!review.spec.namespace) throw badRequest("no namespace on request");
      const { rules, problem } = rulesOf(request.user, review.spec.namespace, context);
      const status = {
        resourceRules: rules.filter(({ resources }) => resources),
        nonResourceRules: rules.filter(({ nonResourceURLs }) => nonResourceURLs),
        incomplete: false,
        evaluationError: problem,
      };
      return { ...review, metadata: {}, spec: {}, status };
    },
  },
};

export const authorizationKinds: readonly Kind[] = [
  accessReviewKind(LocalSubjectAccessReview),
  accessReviewKind(SelfSubjectAccessReview),
  selfSubjectRulesReviewKind,
  accessReviewKind(SubjectAccessReview),
];
