// Applies every bound policy that matches a request, and carries out the bindings' actions. The wording is upstream's.
import { fromJson, type Bindings } from "../../../model/cel/index.ts";
import {
  ValidatingAdmissionPolicy as Policy,
  ValidatingAdmissionPolicyBinding as Binding,
} from "../../../model/generated/admissionregistration-v1.ts";
import { parseApiVersion, type KubeObject } from "../../../model/object.ts";
import { forbidden, statusError, type StatusError, type StatusReason } from "../../../model/status.ts";
import type { ApiContext } from "../../context.ts";
import type { AdmissionRequest } from "../admission.ts";
import { bindingsOf } from "../expressions.ts";
import { matchRequest } from "../matching.ts";
import { judge, type Violation } from "./judge.ts";
import { ConfigurationError, kindOfParams, paramsOf } from "./params.ts";

const FAILURES_ANNOTATION = "validation.policy.admission.k8s.io/validation_failure";

const byPolicy = ({ spec }: Binding): string[] => [spec.policyName ?? ""];

/** What the policies have said so far. All are heard, so that a refusal does not hide warnings or audit entries. */
class Outcome {
  readonly #request: AdmissionRequest;
  readonly #audited: object[] = [];
  readonly #annotations = new Map<string, Set<string>>();
  #refusal: StatusError | undefined;

  constructor(request: AdmissionRequest) {
    this.#request = request;
  }

  refuse(policy: Policy, binding: Binding | undefined, why: string, reason: string = "Invalid"): void {
    const message = `${subjectOf(policy, binding)} denied request: ${why}`;
    const { status } = forbidden(this.#request.resource, this.#request.name, message);
    const details = { ...status.details, causes: [{ message }] };
    this.#refusal ??= statusError(reason as StatusReason, status.message ?? message, details);
  }

  act(policy: Policy, binding: Binding, { message, reason, index }: Violation): void {
    const { validationActions = [] } = binding.spec;
    if (validationActions.includes("Deny")) this.refuse(policy, binding, message, reason);
    if (validationActions.includes("Warn"))
      this.#request.warn(`Validation failed for ${subjectOf(policy, binding)}: ${message}`);
    if (validationActions.includes("Audit")) {
      const names = { policy: policy.metadata.name, binding: binding.metadata.name };
      this.#audited.push({ message, ...names, expressionIndex: index, validationActions });
    }
  }

  annotate(key: string, value: string): void {
    this.#annotations.set(key, (this.#annotations.get(key) ?? new Set<string>()).add(value));
  }

  conclude(): void {
    for (const [key, values] of this.#annotations) this.#request.annotate(key, [...values].join(", "));
    if (this.#audited.length > 0) this.#request.annotate(FAILURES_ANNOTATION, JSON.stringify(this.#audited));
    if (this.#refusal) throw this.#refusal;
  }
}

function subjectOf(policy: Policy, binding: Binding | undefined): string {
  return `ValidatingAdmissionPolicy '${policy.metadata.name}'${binding ? ` with binding '${binding.metadata.name}'` : ""}`;
}

export async function applyPolicies(request: AdmissionRequest, context: ApiContext): Promise<void> {
  const outcome = new Outcome(request);
  for (const policy of context.table(Policy).all()) await applyPolicy(policy, outcome, request, context);
  outcome.conclude();
}

async function applyPolicy(
  policy: Policy,
  outcome: Outcome,
  request: AdmissionRequest,
  context: ApiContext,
): Promise<void> {
  const { matchConstraints = {}, paramKind, failurePolicy } = policy.spec;
  const bindings = context.table(Binding).lookup(byPolicy, policy.metadata.name);
  const as = bindings.length > 0 && matchRequest(matchConstraints, request, context);
  if (!as) return;
  const misconfigured = (binding: Binding | undefined, why: string): void => {
    if (failurePolicy !== "Ignore")
      outcome.refuse(policy, binding, `failed to configure ${binding ? "binding" : "policy"}: ${why}`);
  };
  const kind = paramKind && kindOfParams(paramKind, context);
  if (paramKind && !kind) {
    const { group, version } = parseApiVersion(paramKind.apiVersion ?? "");
    const name = `${group}/${version}, Kind=${paramKind.kind}`;
    return misconfigured(undefined, `failed to find resource referenced by paramKind: '${name}'`);
  }

  let variables: Bindings | undefined;
  for (const binding of bindings) {
    const { matchResources, paramRef } = binding.spec;
    if (matchResources && !matchRequest(matchResources, request, context)) continue;
    let paramSets: readonly (KubeObject | null)[] = [null];
    try {
      if (kind && paramRef) paramSets = await paramsOf(kind, paramRef, request.namespace, context);
    } catch (error) {
      if (!(error instanceof ConfigurationError)) throw error;
      misconfigured(binding, error.message);
      continue;
    }
    variables ??= await bindingsOf(request, as, context);
    for (const params of paramSets) {
      const { violations, annotations, refusals } = judge(
        policy.spec,
        new Map(variables).set("params", fromJson(params)),
      );
      for (const violation of violations) outcome.act(policy, binding, violation);
      for (const { key, value } of annotations) outcome.annotate(`${policy.metadata.name}/${key}`, value);
      for (const message of refusals) outcome.refuse(policy, binding, message);
    }
  }
}
