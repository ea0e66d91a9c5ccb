// Asks which constraints would admit a pod, as `oc adm policy scc-review` and `scc-subject-review` do.
import { Namespace, type PodTemplateSpec, ServiceAccount } from "../../../../model/generated/core-v1.ts";
import {
  PodSecurityPolicyReview,
  PodSecurityPolicySelfSubjectReview,
  PodSecurityPolicySubjectReview,
  type PodSecurityPolicySubjectReviewStatus as Verdict,
} from "../../../../model/generated/openshift-security-v1.ts";
import { keyOf, referenceTo } from "../../../../model/object.ts";
import { badRequest, notFound } from "../../../../model/status.ts";
import {
  accountNameOf,
  accountUser,
  admissions,
  assignAll,
  explainRefusal,
  type Outcome,
  type Trial,
  usableBy,
} from "../../../admission/scc/judge.ts";
import {
  serviceAccountGroups,
  serviceAccountOf,
  serviceAccountUserName,
  withStandingGroup,
} from "../../../auth/identities.ts";
import type { Call, Kind } from "../../../kind.ts";
import type { User } from "../../../user.ts";

function podOf({ metadata, spec }: PodTemplateSpec = {}): Trial["pod"] {
  if (!spec?.containers?.length) throw badRequest("spec.template.spec must have a container");
  return { metadata, spec };
}

function trialOf(pod: Trial["pod"], users: User[], account: string | undefined, call: Call): Trial {
  const { context, namespace = "" } = call;
  const project = context.table(Namespace).get(namespace);
  if (!project) throw notFound(Namespace, namespace);
  const subjects = account ? [...users, accountUser(project, account)] : users;
  return { project, pod, mayUse: usableBy(subjects, project, context), assign: assignAll };
}

function verdictOf({ constraints, spec }: Outcome, { metadata }: PodTemplateSpec): Verdict {
  return { allowedBy: referenceTo(constraints), template: { metadata, spec } };
}

/** The template's account counts if it names one, or if the review names nobody. */
function review(template: PodTemplateSpec | undefined, users: User[], call: Call): Verdict {
  const pod = podOf(template);
  const trial = trialOf(pod, users, users.length > 0 ? pod.spec.serviceAccountName : accountNameOf(pod.spec), call);
  const [admitted] = admissions(trial, call.context);
  return admitted ? verdictOf(admitted, pod) : { reason: explainRefusal(trial, call.context) };
}

/** For `-z NAME`, `oc` sends the account's bare name as the user. */
function userNamed(name: string, groups: string[] | undefined, { context, namespace }: Call): User {
  const account = serviceAccountOf(name) ?? context.table(ServiceAccount).get(keyOf({ namespace, name }))?.metadata;
  if (!account) return withStandingGroup({ name, groups: groups ?? [] });
  return withStandingGroup({ name: serviceAccountUserName(account), groups: groups ?? serviceAccountGroups(account) });
}

const subjectReviewKind: Kind<PodSecurityPolicySubjectReview> = {
  resource: PodSecurityPolicySubjectReview,
  computed: {
    answer(asked, call) {
      const { template, user: name = "", groups } = asked.spec;
      return { ...asked, status: review(template, name || groups ? [userNamed(name, groups, call)] : [], call) };
    },
  },
};

const selfReviewKind: Kind<PodSecurityPolicySelfSubjectReview> = {
  resource: PodSecurityPolicySelfSubjectReview,
  computed: { answer: (asked, call) => ({ ...asked, status: review(asked.spec.template, [call.request.user], call) }) },
};

const accountsReviewKind: Kind<PodSecurityPolicyReview> = {
  resource: PodSecurityPolicyReview,
  computed: {
    answer(asked, call) {
      const pod = podOf(asked.spec.template);
      const { serviceAccountNames = [accountNameOf(pod.spec)] } = asked.spec;
      const allowedServiceAccounts = serviceAccountNames.flatMap((name) =>
        Array.from(admissions(trialOf(pod, [], name, call), call.context), (each) => ({
          name,
          ...verdictOf(each, pod),
        })),
      );
      return { ...asked, status: { allowedServiceAccounts } };
    },
  },
};

export const podSecurityReviewKinds: Kind[] = [accountsReviewKind, selfReviewKind, subjectReviewKind];
