// OpenShift's questions about access: may this user, who may, and what may this user do.
import { Field, invalid } from "../../../../model/field.ts";
import {
  LocalResourceAccessReview,
  LocalSubjectAccessReview,
  ResourceAccessReview,
  SelfSubjectRulesReview,
  SubjectAccessReview,
  SubjectRulesReview,
  type SubjectRulesReviewStatus,
} from "../../../../model/generated/openshift-authorization-v1.ts";
import { ClusterRoleBinding, RoleBinding } from "../../../../model/generated/rbac-v1.ts";
import { apiVersionOf, type Resource } from "../../../../model/object.ts";
import { badRequest } from "../../../../model/status.ts";
import { byNamespace } from "../../../../model/table.ts";
import type { Access } from "../../../auth/auth.ts";
import { MASTERS } from "../../../auth/identities.ts";
import { roleOf, rulesOf } from "../../../auth/rbac.ts";
import { ruleAllows, shortfalls } from "../../../auth/rules.ts";
import { scopeRules, withScopes } from "../../../auth/scopes.ts";
import type { Call, Kind } from "../../../kind.ts";
import type { User } from "../../../user.ts";
import { required } from "../../rules.ts";
import { namesIn } from "./views.ts";

const apiVersion = apiVersionOf(SubjectAccessReview);

/** OpenShift's kinds were once in the core group, and `oc login` still asks about `projectrequests` that way. */
function groupOf(group: string, plural: string, { context }: Call): string {
  if (group) return group;
  const groups = context.kinds.all().flatMap(({ resource }) => (resource.plural === plural ? [resource.group] : []));
  return groups.includes("") ? "" : (groups.find((name) => name.endsWith(".openshift.io")) ?? "");
}

/** What a review asks about. A local one asks about its own namespace. */
function accessOf(kind: Resource, review: ResourceAccessReview, call: Call): Access & { namespace?: string } {
  const { verb, path, isNonResourceURL, resourceAPIGroup, resourceAPIVersion: version, resourceName } = review;
  const at = new Field();
  required(at.child("verb"), verb);
  required(at.child(isNonResourceURL ? "path" : "resource"), isNonResourceURL ? path : review.resource);
  if (call.namespace && review.namespace && review.namespace !== call.namespace)
    at.child("namespace").invalid(review.namespace, `namespace must be: ${call.namespace}`);
  if (at.errors.length > 0) throw invalid(kind, "", at.errors);
  if (isNonResourceURL) return { verb, path };
  const [resource = "", subresource] = review.resource.split(/\/(.*)/);
  const namespace = call.namespace ?? (review.namespace || undefined);
  const group = groupOf(resourceAPIGroup, resource, call);
  return { verb, group, version, resource, subresource, namespace, name: resourceName || undefined };
}

function creating({ group, version, plural }: Resource, namespace?: string): Access {
  return { verb: "create", group, version, resource: plural, namespace };
}

function subjectAccessReviewKind(resource: Resource<SubjectAccessReview>): Kind<SubjectAccessReview> {
  return {
    resource,
    // Asking about oneself takes less than asking about others, and only the body tells which it is.
    authorizesItself: true,
    computed: {
      answer(review, call) {
        const { context, request, namespace } = call;
        const { user: name, groups = [], scopes } = review;
        const isSelf = !name && groups.length === 0;
        const selfReviews = { ...resource, group: "authorization.k8s.io", plural: "selfsubjectaccessreviews" };
        context.auth.require(request.user, creating(isSelf ? selfReviews : resource, namespace));
        const access = accessOf(resource, review, call);
        const user = isSelf ? request.user : { name, groups };
        const { allowed, reason } = context.auth.authorize(scopes ? withScopes(user, scopes) : user, access);
        return { kind: "SubjectAccessReviewResponse", apiVersion, namespace: access.namespace, allowed, reason };
      },
    },
  };
}

function resourceAccessReviewKind(resource: Resource<ResourceAccessReview>): Kind<ResourceAccessReview> {
  return {
    resource,
    computed: {
      answer(review, call) {
        const { context } = call;
        const access = accessOf(resource, review, call);
        const { namespace } = access;
        const local = namespace ? context.table(RoleBinding).lookup(byNamespace, namespace) : [];
        const names = [...context.table(ClusterRoleBinding).all(), ...local]
          .filter((binding) => roleOf(binding, context)?.rules?.some((rule) => ruleAllows(rule, access)))
          .map(namesIn);
        const users = [...new Set(names.flatMap(({ userNames }) => userNames))].toSorted();
        const groups = [...new Set([MASTERS, ...names.flatMap(({ groupNames }) => groupNames)])].toSorted();
        // The API spells the last field so.
        return { kind: "ResourceAccessReviewResponse", apiVersion, namespace, users, groups, evalutionError: "" };
      },
    },
  };
}

function rulesStatus(user: User, { context, namespace }: Call): SubjectRulesReviewStatus {
  const { rules, problem: evaluationError } = rulesOf(user, namespace, context);
  const open = scopeRules(user, namespace, context);
  if (!open) return { rules, evaluationError };
  const within = (outer: typeof rules, inner: typeof rules): typeof rules =>
    inner
      .flatMap((rule) => rule.verbs.map((verb) => ({ ...rule, verbs: [verb] })))
      .flatMap((rule) => rule.resources?.map((name) => ({ ...rule, resources: [name] })) ?? rule)
      .filter((rule) => shortfalls(outer, [rule]).length === 0);
  const both = [...within(open, rules), ...within(rules, open)];
  return { rules: [...new Map(both.map((rule) => [JSON.stringify(rule), rule])).values()], evaluationError };
}

const selfSubjectRulesReviewKind: Kind<SelfSubjectRulesReview> = {
  resource: SelfSubjectRulesReview,
  computed: {
    answer(review, call) {
      const { user } = call.request;
      const { scopes } = review.spec;
      return { ...review, metadata: {}, status: rulesStatus(scopes ? withScopes(user, scopes) : user, call) };
    },
  },
};

const subjectRulesReviewKind: Kind<SubjectRulesReview> = {
  resource: SubjectRulesReview,
  computed: {
    answer(review, call) {
      const { user: name, groups = [], scopes = [] } = review.spec;
      if (!name && groups.length === 0) throw badRequest("at least one of user and groups must be specified");
      return { ...review, metadata: {}, status: rulesStatus(withScopes({ name, groups }, scopes), call) };
    },
  },
};

export const reviewKinds: readonly Kind[] = [
  resourceAccessReviewKind(LocalResourceAccessReview),
  subjectAccessReviewKind(LocalSubjectAccessReview),
  resourceAccessReviewKind(ResourceAccessReview),
  selfSubjectRulesReviewKind,
  subjectAccessReviewKind(SubjectAccessReview),
  subjectRulesReviewKind,
];
