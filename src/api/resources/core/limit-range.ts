import type { Field } from "../../../model/field.ts";
import { LimitRange, type LimitRangeItem } from "../../../model/generated/core-v1.ts";
import { getOwn } from "../../../model/json.ts";
import { qualifiedKey } from "../../../model/names.ts";
import { compareQuantities, millisOf } from "../../../model/quantity.ts";
import type { Kind } from "../../kind.ts";
import { canOvercommit, roundAmounts } from "./resource-lists.ts";
import { isStandardAmount } from "./resource-quota.ts";

const TYPES = ["Pod", "Container", "PersistentVolumeClaim"];
const LISTS = ["max", "min", "default", "defaultRequest", "maxLimitRequestRatio"] as const;

export const limitRangeKind: Kind<LimitRange> = {
  resource: LimitRange,
  shortNames: ["limits"],
  createsOnUpdate: true,
  defaults({ spec }) {
    for (const item of spec?.limits ?? []) {
      roundAmounts(...LISTS.map((list) => item[list]));
      if (item.type !== "Container") continue;
      if (item.max) item.default = { ...item.max, ...item.default };
      if (item.default ?? item.min) item.defaultRequest = { ...item.min, ...item.default, ...item.defaultRequest };
    }
  },
  validate({ spec }, root) {
    const limits = spec?.limits ?? [];
    root.child("spec", "limits").each(limits, (item, at, index) => {
      const { type } = item;
      at.child("type").check(type, qualifiedKey);
      if (!type.includes("/") && !TYPES.includes(type))
        at.child("type").invalid(type, "must be a standard limit type or fully qualified");
      if (limits.findIndex((earlier) => earlier.type === type) < index) at.child("type").duplicate(type);
      validateItem(item, at);
    });
  },
};

function validateItem(item: LimitRangeItem, at: Field): void {
  const isCompute = item.type === "Pod" || item.type === "Container";
  for (const list of LISTS) {
    if (item.type === "Pod" && list.startsWith("default") && item[list])
      at.child(list).forbidden("may not be specified when `type` is 'Pod'");
    for (const name of Object.keys(item[list] ?? {})) {
      const field = at.child(list).index(name);
      field.check(name, qualifiedKey);
      if (name.includes("/")) continue;
      if (!isStandardAmount(name)) field.invalid(name, "must be a standard resource type or fully qualified");
      if (isCompute && !/^(cpu|memory|ephemeral-storage|hugepages-.+)$/.test(name))
        field.invalid(name, "must be a standard resource for containers");
    }
  }
  if (item.type === "PersistentVolumeClaim" && !item.min?.storage && !item.max?.storage)
    at.child("limits").required("either minimum or maximum storage value is required, but neither was provided");
  for (const name of new Set(LISTS.flatMap((list) => Object.keys(item[list] ?? {})))) validateOrder(item, name, at);
}

/** One resource's amounts have to leave room for a request and a limit. */
function validateOrder(item: LimitRangeItem, name: string, at: Field): void {
  const [max, min, limit, request, ratio] = LISTS.map((list) => getOwn(item[list], name));
  const field = (list: (typeof LISTS)[number]): Field => at.child(list).index(name);
  const exceeds = (a?: string, b?: string): boolean =>
    a !== undefined && b !== undefined && compareQuantities(a, b) > 0;
  if (exceeds(min, max)) field("min").invalid(min, `min value ${min} is greater than max value ${max}`);
  if (exceeds(min, request))
    field("defaultRequest").invalid(request, `min value ${min} is greater than default request value ${request}`);
  if (exceeds(request, max))
    field("defaultRequest").invalid(request, `default request value ${request} is greater than max value ${max}`);
  if (exceeds(request, limit))
    field("defaultRequest").invalid(
      request,
      `default request value ${request} is greater than default limit value ${limit}`,
    );
  if (exceeds(min, limit)) field("default").invalid(min, `min value ${min} is greater than default value ${limit}`);
  if (exceeds(limit, max)) field("default").invalid(max, `default value ${limit} is greater than max value ${max}`);
  if (exceeds("1", ratio)) field("maxLimitRequestRatio").invalid(ratio, `ratio ${ratio} is less than 1`);
  if (ratio && min && max && millisOf(ratio) / 1000 > millisOf(max) / millisOf(min))
    field("maxLimitRequestRatio").invalid(
      ratio,
      `ratio ${ratio} is greater than max/min = ${millisOf(max) / millisOf(min)}`,
    );
  if (!canOvercommit(name) && (exceeds(limit, request) || exceeds(request, limit)))
    field("defaultRequest").invalid(
      request,
      `default value ${limit} must equal to defaultRequest value ${request} in ${name}`,
    );
}
