// The validation that pods and pod templates share.
import type { Field } from "../../../../model/field.ts";
import type { AppArmorProfile, PodSpec } from "../../../../model/generated/core-v1.ts";
import { getOwn } from "../../../../model/json.ts";
import { dnsLabel, dnsSubdomain, qualifiedKey } from "../../../../model/names.ts";
import { allContainers, podResources } from "../../../../model/pod.ts";
import { compareQuantities } from "../../../../model/quantity.ts";
import type { Labels } from "../../../../model/selectors.ts";
import {
  between,
  domainName,
  INT32_MAX,
  ipAddress,
  optional,
  required,
  requiredChoice,
  setFields,
  uniqueness,
  type Rule,
} from "../../rules.ts";
import { validateRequirements } from "../resource-lists.ts";
import { validateContainers } from "./containers.ts";
import { isPodLevelResource } from "./defaults.ts";
import { validatePlacement } from "./placement.ts";
import { validateForSystem, validatePodSecurity } from "./security.ts";
import { validateVolumes } from "./volumes.ts";

export const MIRROR_ANNOTATION = "kubernetes.io/config.mirror";
export const APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/";
const DELETION_COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost";

const NAME_RULES = [
  ["serviceAccountName", dnsSubdomain],
  ["nodeName", dnsSubdomain],
  ["hostname", dnsLabel],
  ["subdomain", dnsLabel],
  ["priorityClassName", dnsSubdomain],
  ["runtimeClassName", dnsSubdomain],
] as const;

/** A search domain may also be the root, and may hold underscores, as the names of SRV records do. */
const searchDomain: Rule<string> = (domain) =>
  domain === "." ? [] : domainName(domain.replace(/(^|\.)_/g, "$1").replaceAll("_", "-"));

function validateDns({ dnsPolicy, dnsConfig, hostAliases }: PodSpec, at: Field): void {
  at.child("dnsPolicy").oneOf(dnsPolicy, ["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
  const config = at.child("dnsConfig");
  const { nameservers = [], searches = [], options } = dnsConfig ?? {};
  if (dnsPolicy === "None" && nameservers.length === 0)
    (dnsConfig ? config.child("nameservers") : config).required("must name a nameserver when `dnsPolicy` is None");
  if (nameservers.length > 3) config.child("nameservers").invalid(nameservers, "must not have more than 3 nameservers");
  config.child("nameservers").each(nameservers, (address, item) => item.check(address, ipAddress));
  if (searches.length > 32 || searches.join(" ").length > 2048)
    config.child("searches").invalid(searches, "must not have more than 32 search paths, or 2048 characters");
  config.child("searches").each(searches, (domain, item) => item.check(domain, searchDomain));
  config.child("options").each(options, ({ name }, item) => required(item, name));
  at.child("hostAliases").each(hostAliases, ({ ip, hostnames }, alias) => {
    alias.child("ip").check(ip, ipAddress);
    alias.child("hostnames").each(hostnames, (name, item) => item.check(name, dnsSubdomain));
  });
}

function validateResourceClaims({ resourceClaims }: PodSpec, at: Field): void {
  const unique = uniqueness();
  at.each(resourceClaims, (claim, item) => {
    required(item.child("name"), claim.name, dnsLabel);
    unique(item.child("name"), claim.name);
    const sources = setFields(claim, ["resourceClaimName", "resourceClaimTemplateName"]);
    if (sources.length !== 1)
      item.invalid(claim, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`");
    for (const name of sources) optional(item.child(name), claim[name], dnsSubdomain);
  });
}

function validatePodLevelResources(spec: PodSpec, at: Field): void {
  const { resources } = spec;
  if (!resources) return;
  const field = at.child("resources");
  if (resources.claims) field.child("claims").forbidden("claims may not be set for Resources at pod-level");
  validateRequirements(resources, field, (name, item) => {
    if (!isPodLevelResource(name)) item.unsupported(name, ["cpu", "hugepages-", "memory"]);
  });
  const ofContainers = podResources({ ...spec, resources: undefined, overhead: undefined }, "requests");
  for (const [name, amount] of Object.entries(resources.requests ?? {})) {
    const sum = getOwn(ofContainers, name);
    if (sum && compareQuantities(sum, amount) > 0)
      field
        .child("requests")
        .index(name)
        .invalid(amount, `must be greater than or equal to aggregate container requests of ${sum}`);
  }
  field.child("containers").each(spec.containers, (container, item) => {
    for (const [name, amount] of Object.entries(container.resources?.limits ?? {})) {
      const limit = getOwn(resources.limits, name);
      if (limit && compareQuantities(amount, limit) > 0)
        item.index(name).child("limits").invalid(amount, `must be less than or equal to pod limits of ${limit}`);
    }
  });
}

export function validatePodSpec(spec: PodSpec, at: Field): void {
  validateContainers(spec, at, validateVolumes(spec.volumes, at.child("volumes")));
  validateResourceClaims(spec, at.child("resourceClaims"));
  validatePodLevelResources(spec, at);
  validateDns(spec, at);
  validatePodSecurity(spec, at);
  validatePlacement(spec, at);
  for (const [name, rule] of NAME_RULES) optional(at.child(name), spec[name], rule);
  at.child("restartPolicy").oneOf(spec.restartPolicy, ["Always", "OnFailure", "Never"]);
  optional(at.child("activeDeadlineSeconds"), spec.activeDeadlineSeconds, between(1, INT32_MAX));
  at.child("readinessGates").each(spec.readinessGates, ({ conditionType }, gate) =>
    gate.child("conditionType").check(conditionType, qualifiedKey),
  );
  if (spec.preemptionPolicy !== undefined)
    requiredChoice(at.child("preemptionPolicy"), spec.preemptionPolicy, ["PreemptLowerPriority", "Never"]);
  validateRequirements({ limits: spec.overhead }, at.child("overhead"));
  if (spec.os?.name === "") at.child("os", "name").required();
  else at.child("os").oneOf(spec.os?.name, ["linux", "windows"]);
  validateForSystem(spec, spec.securityContext, at.child("securityContext"));
}

export function appArmorProfileOf(annotation: string = ""): AppArmorProfile | undefined {
  if (annotation === "runtime/default") return { type: "RuntimeDefault" };
  if (annotation === "unconfined") return { type: "Unconfined" };
  const [, localhostProfile] = /^localhost\/(.+)$/.exec(annotation) ?? [];
  return localhostProfile ? { type: "Localhost", localhostProfile } : undefined;
}

/** The annotations that have a meaning on a pod. */
export function validatePodAnnotations(annotations: Labels | undefined, at: Field, spec: PodSpec): void {
  for (const [key, value] of Object.entries(annotations ?? {})) {
    const field = at.index(key);
    if (key === MIRROR_ANNOTATION && !spec.nodeName)
      field.invalid(value, "must set spec.nodeName if mirror pod annotation is set");
    if (key === DELETION_COST_ANNOTATION && !(/^(0|-\d+|[1-9]\d*)$/.test(value) && (+value | 0) === +value))
      field.invalid(value, "must be a 32bit integer");
    if (!key.startsWith(APPARMOR_ANNOTATION)) continue;
    const container = key.slice(APPARMOR_ANNOTATION.length);
    if (!allContainers(spec).some(({ name }) => name === container)) field.invalid(container, "container not found");
    if (value && !appArmorProfileOf(value)) field.invalid(value, "invalid AppArmor profile name");
  }
}
