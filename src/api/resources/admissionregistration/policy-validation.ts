// The rules for admission policies and their bindings. Loaded on the first write of one, with CEL.
import type { Field } from "../../../model/field.ts";
import {
  ValidatingAdmissionPolicy as Policy,
  type MatchResources,
  type ParamKind,
  type ParamRef,
  type ValidatingAdmissionPolicyBinding as Binding,
} from "../../../model/generated/admissionregistration-v1.ts";
import { equal } from "../../../model/json.ts";
import { dns1035Label, dnsSubdomain, pathSegment, qualifiedKey } from "../../../model/names.ts";
import { parseApiVersion } from "../../../model/object.ts";
import { validateMatchConditions } from "../../admission/match-conditions.ts";
import { compilePolicy } from "../../admission/policy/compile.ts";
import { kindOfParams } from "../../admission/policy/params.ts";
import { kindName } from "../../custom/validation.ts";
import type { Call } from "../../kind.ts";
import { validateLabelSelector } from "../metadata.ts";
import { must, optional, required, requiredChoice, uniqueness } from "../rules.ts";
import { validateRules } from "./rules.ts";

const MAX_AUDIT_ANNOTATIONS = 20;
const MAX_VALUE_EXPRESSION_BYTES = 5 * 1024;

const identifier = must<string>((name) => /^[_a-zA-Z]\w*$/.test(name), "name is not a valid CEL identifier");

function oneLine(message: string): string[] {
  if (!message.trim()) return ["message must be non-empty if specified"];
  return message.trim().includes("\n") ? ["message must not contain line breaks"] : [];
}

function validateMatch(match: MatchResources, at: Field): void {
  at.child("matchPolicy").oneOf(match.matchPolicy, ["Equivalent", "Exact"]);
  validateLabelSelector(match.namespaceSelector, at.child("namespaceSelector"));
  validateLabelSelector(match.objectSelector, at.child("objectSelector"));
  validateRules(match.resourceRules, at.child("resourceRules"));
  validateRules(match.excludeResourceRules, at.child("excludeResourceRules"));
}

function validateParamKind({ apiVersion, kind }: ParamKind, at: Field): void {
  required(at.child("apiVersion"), apiVersion, (text) => {
    if (text.split("/").length > 2) return [`unexpected GroupVersion string: ${text}`];
    const { group, version } = parseApiVersion(text);
    return [
      ...(group ? dnsSubdomain(group) : []),
      ...(version ? dns1035Label(version) : ["version must be specified"]),
    ];
  });
  required(at.child("kind"), kind, kindName);
}

/** A policy can quote its parameters in messages, so whoever points one at objects must be able to read them. */
function mayRead(paramKind: ParamKind | undefined, { namespace, name }: ParamRef, { context, request }: Call): boolean {
  const known = paramKind && kindOfParams(paramKind, context)?.resource;
  const { group, version, plural } = known ?? { group: "*", version: "*", plural: "*" };
  return context.auth.authorize(request.user, { verb: "get", group, version, resource: plural, namespace, name })
    .allowed;
}

export function validatePolicy({ metadata, spec }: Policy, root: Field, old: Policy | undefined, call: Call): void {
  const at = root.child("spec");
  const { paramKind, matchConstraints, validations = [], auditAnnotations = [] } = spec;
  at.child("failurePolicy").oneOf(spec.failurePolicy, ["Fail", "Ignore"]);
  if (paramKind) validateParamKind(paramKind, at.child("paramKind"));
  if (matchConstraints) {
    validateMatch(matchConstraints, at.child("matchConstraints"));
    required(at.child("matchConstraints", "resourceRules"), matchConstraints.resourceRules);
  } else at.child("matchConstraints").required();
  validateMatchConditions(spec.matchConditions, at.child("matchConditions"), { hasParams: paramKind !== undefined });
  at.child("variables").each(spec.variables, ({ name }, field) => required(field.child("name"), name, identifier));
  compilePolicy(spec, at);

  for (const list of validations.length + auditAnnotations.length === 0 ? ["validations", "auditAnnotations"] : [])
    at.child(list).required("validations or auditAnnotations must contain at least one item");
  at.child("validations").each(validations, ({ message, reason }, field) => {
    optional(field.child("message"), message, oneLine);
    field.child("reason").oneOf(reason, ["Forbidden", "Invalid", "RequestEntityTooLarge"]);
  });
  if (auditAnnotations.length > MAX_AUDIT_ANNOTATIONS)
    at.child("auditAnnotations").invalid(
      auditAnnotations,
      `must not have more than ${MAX_AUDIT_ANNOTATIONS} auditAnnotations`,
    );
  const unique = uniqueness();
  at.child("auditAnnotations").each(auditAnnotations, ({ key, valueExpression }, field) => {
    field.child("key").check(`${metadata.name}/${key}`, qualifiedKey);
    unique(field.child("key"), key);
    if (Buffer.byteLength(valueExpression.trim()) > MAX_VALUE_EXPRESSION_BYTES)
      field.child("valueExpression").required(`must not exceed ${MAX_VALUE_EXPRESSION_BYTES} bytes in length`);
  });

  if (paramKind && !equal(paramKind, old?.spec.paramKind) && !mayRead(paramKind, {}, call))
    at.child("paramKind").forbidden(
      `user ${call.request.user.name} must have "get" permission on all objects of the referenced paramKind (kind=${paramKind.kind}, apiVersion=${paramKind.apiVersion})`,
    );
}

function validateParamRef({ name, selector, parameterNotFoundAction }: ParamRef, at: Field): void {
  optional(at.child("name"), name, pathSegment);
  validateLabelSelector(selector, at.child("selector"));
  for (const field of name && selector ? ["name", "selector"] : [])
    at.child(field).forbidden("name and selector are mutually exclusive");
  if (!name && !selector) at.required("one of name or selector must be specified");
  requiredChoice(at.child("parameterNotFoundAction"), parameterNotFoundAction, ["Deny", "Allow"]);
}

export function validateBinding({ spec }: Binding, root: Field, old: Binding | undefined, call: Call): void {
  const at = root.child("spec");
  const { policyName, paramRef, matchResources, validationActions: actions = [] } = spec;
  required(at.child("policyName"), policyName, dnsSubdomain);
  if (paramRef) validateParamRef(paramRef, at.child("paramRef"));
  if (matchResources) validateMatch(matchResources, at.child("matchResources"));

  const unique = uniqueness();
  at.child("validationActions").each(actions, (action, field) => {
    field.oneOf(action, ["Audit", "Deny", "Warn"]);
    unique(field, action);
  });
  if (actions.includes("Deny") && actions.includes("Warn"))
    at.child("validationActions").invalid(actions, "must not contain both Deny and Warn");
  if (actions.length === 0) at.child("validationActions").required("at least one validation action is required");

  if (!paramRef || (equal(paramRef, old?.spec.paramRef) && policyName === old?.spec.policyName)) return;
  if (!mayRead(call.context.table(Policy).get(policyName ?? "")?.spec.paramKind, paramRef, call))
    at.child("paramRef").forbidden(
      `user ${call.request.user.name} does not have "get" permission on the object referenced by paramRef`,
    );
}
