import {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from "../../../model/generated/admissionregistration-v1.ts";
import type { AdmissionPlugin, AdmissionRequest } from "../admission.ts";

const REVIEW_GROUPS = ["authentication.k8s.io", "authorization.k8s.io"];

/** Policies are not asked about policies, so that a broken one can be mended, nor about reviews, which store nothing. */
function isExempt({ resource: { group, plural } }: AdmissionRequest): boolean {
  return (
    REVIEW_GROUPS.includes(group) ||
    [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding].some(
      (it) => it.group === group && it.plural === plural,
    )
  );
}

let dispatch: Promise<typeof import("./dispatch.ts")> | undefined;

/** A cluster without a bound policy loads nothing, and awaits nothing. */
export const validatingPolicies: AdmissionPlugin = {
  name: "ValidatingAdmissionPolicy",
  validate(request, context) {
    // No policy may keep the server from storing what it needs in order to start.
    if (context.table(ValidatingAdmissionPolicyBinding).size === 0 || context.isStarting || isExempt(request)) return;
    return (dispatch ??= import("./dispatch.ts")).then(({ applyPolicies }) => applyPolicies(request, context));
  },
};
