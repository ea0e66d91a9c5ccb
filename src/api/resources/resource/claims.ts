import type { Field } from "../../../model/field.ts";
import { Namespace } from "../../../model/generated/core-v1.ts";
import {
  ResourceClaim,
  ResourceClaimTemplate,
  type AllocatedDeviceStatus,
  type AllocationResult,
  type DeviceRequest,
  type DeviceSubRequest,
  type ExactDeviceRequest,
  type ResourceClaimSpec,
} from "../../../model/generated/resource-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsLabel, dnsSubdomain } from "../../../model/names.ts";
import { ALL_METADATA, withStatusOf, type Call, type Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { validateNodeSelector } from "../core/pod/placement.ts";
import { validateDriver } from "../core/pod/volumes.ts";
import { validateAnnotations, validateConditions, validateLabels } from "../metadata.ts";
import { cidr, eachUpTo, positive, required, requiredFields, uniqueness } from "../rules.ts";
import {
  compileSelectors,
  MAX_ITEMS,
  validateAttributeName,
  validateConfiguration,
  validateObjectData,
  validatePoolName,
  validateSelectors,
} from "./rules.ts";

const ADMIN_LABEL = "resource.kubernetes.io/admin-access";
const MAX_ALTERNATIVES = 8;
const MAX_ADDRESSES = 16;
const MAX_CONSUMERS = 256;

type Wish = ExactDeviceRequest | DeviceSubRequest;

function wishesOf({ devices }: ResourceClaimSpec): Wish[] {
  return (devices?.requests ?? []).flatMap(({ exactly, firstAvailable = [] }) => [
    ...(exactly ? [exactly] : []),
    ...firstAvailable,
  ]);
}

function defaultSpec(spec: ResourceClaimSpec): void {
  for (const wish of wishesOf(spec)) {
    wish.allocationMode ||= "ExactCount";
    if (wish.allocationMode === "ExactCount") wish.count ||= 1;
  }
}

function dropGatedFields(spec: ResourceClaimSpec): void {
  for (const wish of wishesOf(spec)) {
    delete wish.tolerations;
    delete wish.capacity;
  }
  for (const constraint of spec.devices?.constraints ?? []) delete constraint.distinctAttribute;
}

function validateWish({ deviceClassName, selectors, allocationMode, count = 0 }: Wish, at: Field): void {
  required(at.child("deviceClassName"), deviceClassName, dnsSubdomain);
  validateSelectors(selectors, at.child("selectors"));
  at.child("allocationMode").oneOf(allocationMode, ["All", "ExactCount"]);
  if (allocationMode === "ExactCount") at.child("count").check(count, positive);
  if (allocationMode === "All" && count)
    at.child("count").invalid(count, "must not be specified when allocationMode is 'All'");
}

function eachNamed<T extends { name: string }>(
  most: number,
  items: readonly T[] | undefined,
  at: Field,
  visit: (item: T, at: Field) => void,
): void {
  const unique = uniqueness();
  eachUpTo(most, items, at, (item, field) => {
    field.child("name").check(item.name, dnsLabel);
    unique(field.child("name"), item.name);
    visit(item, field);
  });
}

function validateRequest({ exactly, firstAvailable }: DeviceRequest, at: Field): void {
  const rule = "exactly one of `exactly` or `firstAvailable` is required";
  if (exactly && firstAvailable?.length) at.invalid(null, `${rule}, but multiple fields are set`);
  if (!exactly && !firstAvailable?.length) at.required(rule);
  if (exactly) validateWish(exactly, at.child("exactly"));
  eachNamed(MAX_ALTERNATIVES, firstAvailable, at.child("firstAvailable"), validateWish);
}

function requestNameRule({ devices }: ResourceClaimSpec): (name: string) => string[] {
  const names = (devices?.requests ?? []).flatMap(({ name, firstAvailable = [] }) => [
    name,
    ...firstAvailable.map((alternative) => `${name}/${alternative.name}`),
  ]);
  return (name) =>
    names.includes(name)
      ? []
      : ["must be the name of a request in the claim, or of a request and its subrequest separated by '/'"];
}

function validateRequestNames(names: readonly string[] | undefined, spec: ResourceClaimSpec, at: Field): void {
  const unique = uniqueness();
  eachUpTo(MAX_ITEMS, names, at.child("requests"), (name, field) => {
    field.check(name, requestNameRule(spec));
    unique(field, name);
  });
}

/** `at` is the spec's `devices`. */
async function validateSpec(spec: ResourceClaimSpec, at: Field): Promise<void> {
  const { requests, constraints, config } = spec.devices ?? {};
  eachNamed(MAX_ITEMS, requests, at.child("requests"), validateRequest);
  eachUpTo(MAX_ITEMS, constraints, at.child("constraints"), ({ requests: names, matchAttribute }, constraint) => {
    const attribute = constraint.child("matchAttribute");
    validateRequestNames(names, spec, constraint);
    if (matchAttribute === undefined) return attribute.required();
    validateAttributeName(matchAttribute, attribute);
    if (matchAttribute && !matchAttribute.includes("/")) attribute.invalid(matchAttribute, "must include a domain");
  });
  eachUpTo(MAX_ITEMS, config, at.child("config"), (item, field) => {
    validateRequestNames(item.requests, spec, field);
    validateConfiguration(item, field);
  });
  for (const [index, { exactly, firstAvailable = [] }] of (requests ?? []).entries()) {
    const request = at.child("requests").index(index);
    await compileSelectors(exactly?.selectors, request.child("exactly", "selectors"));
    for (const [place, { selectors }] of firstAvailable.entries())
      await compileSelectors(selectors, request.child("firstAvailable").index(place).child("selectors"));
  }
}

/** Administrative access reaches devices that others are using, so the namespace must be marked for it. */
function validateAdminAccess(isAsked: boolean | undefined, at: Field, { context, namespace = "" }: Call): void {
  if (isAsked && context.table(Namespace).get(namespace)?.metadata.labels?.[ADMIN_LABEL] !== "true")
    at.child("adminAccess").forbidden(
      `admin access to devices requires the \`${ADMIN_LABEL}: true\` label on the containing namespace`,
    );
}

function validateAdminRequests({ devices }: ResourceClaimSpec, root: Field, call: Call): void {
  root
    .child("spec", "devices", "requests")
    .each(devices?.requests, ({ exactly }, at) => validateAdminAccess(exactly?.adminAccess, at, call));
}

function validateAllocation(
  { devices, nodeSelector }: AllocationResult,
  spec: ResourceClaimSpec,
  at: Field,
  call: Call,
): void {
  eachUpTo(MAX_ITEMS, devices?.results, at.child("devices", "results"), (result, field) => {
    field.child("request").check(result.request, requestNameRule(spec));
    validateDriver(result.driver, field.child("driver"));
    validatePoolName(result.pool, field.child("pool"));
    field.child("device").check(result.device, dnsLabel);
    validateAdminAccess(result.adminAccess, field, call);
  });
  eachUpTo(2 * MAX_ITEMS, devices?.config, at.child("devices", "config"), (item, field) => {
    required(field.child("source"), item.source);
    field.child("source").oneOf(item.source || undefined, ["FromClaim", "FromClass"]);
    validateRequestNames(item.requests, spec, field);
    validateConfiguration(item, field);
  });
  if (nodeSelector) validateNodeSelector(nodeSelector, at.child("nodeSelector"));
}

function validateStatus(
  { metadata, spec, status = {} }: ResourceClaim,
  root: Field,
  old: ResourceClaim,
  call: Call,
): void {
  const at = root.child("status");
  const { allocation, reservedFor = [], devices } = status;
  const before = old.status ?? {};
  const unique = uniqueness();
  eachUpTo(MAX_CONSUMERS, reservedFor, at.child("reservedFor"), (consumer, field) => {
    requiredFields(field, consumer, "resource", "name", "uid");
    unique(field.child("uid"), consumer.uid);
  });
  if (reservedFor.length > 0 && !allocation)
    at.child("reservedFor").forbidden("may not be specified when `allocated` is not set");
  const isNew = reservedFor.some((consumer) => !before.reservedFor?.some((known) => equal(known, consumer)));
  if (allocation && isNew && metadata.deletionTimestamp)
    at.child("reservedFor").forbidden("new entries may not be added while `deletionTimestamp` is set");
  if (allocation && before.allocation) at.child("allocation").immutable(allocation, before.allocation);
  else if (allocation) validateAllocation(allocation, spec, at.child("allocation"), call);
  validateReports(devices, allocation, at.child("devices"));
}

function validateReports(
  reports: readonly AllocatedDeviceStatus[] | undefined,
  allocation: AllocationResult | undefined,
  at: Field,
): void {
  const unique = uniqueness();
  at.each(reports, (report, field) => {
    const id = `${report.driver}/${report.pool}/${report.device}`;
    unique(field.child("deviceID"), id);
    validateDriver(report.driver, field.child("driver"));
    validatePoolName(report.pool, field.child("pool"));
    field.child("device").check(report.device, dnsLabel);
    if (!isAllocated(report, allocation)) field.invalid(id, "must be an allocated device in the claim");
    validateConditions(report.conditions, field.child("conditions"));
    if (report.data !== undefined) validateObjectData(report.data, field.child("data"));
    const uniqueAddress = uniqueness();
    eachUpTo(MAX_ADDRESSES, report.networkData?.ips, field.child("networkData", "ips"), (address, item) => {
      item.check(address, cidr);
      uniqueAddress(item, address);
    });
  });
}

function isAllocated(
  { driver, pool, device }: { driver: string; pool: string; device: string },
  allocation: AllocationResult | undefined,
): boolean {
  return (
    allocation?.devices?.results?.some((it) => it.driver === driver && it.pool === pool && it.device === device) ??
    false
  );
}

function stateCell({ metadata, status }: ResourceClaim): string {
  const allocated = status?.allocation && (status.reservedFor?.length ? "allocated,reserved" : "allocated");
  return [metadata.deletionTimestamp && "deleted", allocated].filter(Boolean).join(",") || "pending";
}

export const resourceClaimKind: Kind<ResourceClaim> = {
  resource: ResourceClaim,
  defaults: ({ spec }) => defaultSpec(spec),
  prepare: ({ spec }) => dropGatedFields(spec),
  async validate({ spec }, at, old, call) {
    await validateSpec(spec, at.child("spec", "devices"));
    if (old) at.child("spec").immutable(spec, old.spec);
    else validateAdminRequests(spec, at, call);
  },
  deletion: { answersWithObject: true },
  columns: [{ name: "State", cell: stateCell }, ageColumn],
  subresources: {
    status: {
      type: "part",
      fixedMetadata: ALL_METADATA,
      // What a driver reported of a device goes with that device's allocation.
      merge(sent, old) {
        const { allocation, devices } = sent.status ?? {};
        const kept = devices?.filter(
          (device) => isAllocated(device, allocation) || !isAllocated(device, old.status?.allocation),
        );
        return withStatusOf({ ...sent, status: { ...sent.status, devices: kept } }, old);
      },
      validate: validateStatus,
    },
  },
};

export const resourceClaimTemplateKind: Kind<ResourceClaimTemplate> = {
  resource: ResourceClaimTemplate,
  defaults: ({ spec }) => defaultSpec(spec.spec),
  prepare: ({ spec }) => dropGatedFields(spec.spec),
  async validate({ spec }, root, old, call) {
    const at = root.child("spec");

    const { labels, annotations, ...others } = spec.metadata ?? {};
    validateLabels(labels, at.child("metadata", "labels"));
    validateAnnotations(annotations, at.child("metadata", "annotations"));
    for (const [name, value] of Object.entries(others))
      if (value) at.child("metadata", name).forbidden("cannot be set");
    await validateSpec(spec.spec, at.child("spec", "devices"));
    if (old) at.immutable(spec, old.spec);
    else validateAdminRequests(spec.spec, root, call);
  },
  deletion: { answersWithObject: true },
  columns: [ageColumn],
};
