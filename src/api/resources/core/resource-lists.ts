// Maps from a resource's name to an amount, as containers, nodes and claims have.
import type { Field } from "../../../model/field.ts";
import type { ResourceRequirements } from "../../../model/generated/core-v1.ts";
import { getOwn, setOwn } from "../../../model/json.ts";
import { qualifiedKey } from "../../../model/names.ts";
import type { ResourceList } from "../../../model/pod.ts";
import { compareQuantities, formatQuantity, millisOf, parseQuantity } from "../../../model/quantity.ts";
import type { Rule } from "../rules.ts";

const NANOS_PER_MILLI = 1_000_000n;

/** Rounds each amount away from zero to a whole number of thousandths. */
export function roundAmounts(...lists: (Record<string, string> | undefined)[]): void {
  for (const list of lists.filter((given) => given !== undefined)) {
    for (const [name, text] of Object.entries(list)) {
      const amount = parseQuantity(text);
      const excess = (amount?.nanos ?? 0n) % NANOS_PER_MILLI;
      if (!amount || excess === 0n) continue;
      const nanos = amount.nanos - excess + (excess > 0n ? NANOS_PER_MILLI : -NANOS_PER_MILLI);
      setOwn(list, name, formatQuantity({ ...amount, nanos }));
    }
  }
}

export function isHugePages(name: string): boolean {
  return name.startsWith("hugepages-");
}

function isNative(name: string): boolean {
  return !name.includes("/") || name.includes("kubernetes.io/");
}

/** Whether a request for the resource may be below its limit. */
export function canOvercommit(name: string): boolean {
  return isNative(name) && !isHugePages(name);
}

export const containerResourceName: Rule<string> = (name) => {
  if (name.includes("/")) {
    return !isNative(name) && name.startsWith("requests.")
      ? ["doesn't follow extended resource name standard"]
      : qualifiedKey(name);
  }
  const isStandard = ["cpu", "memory", "ephemeral-storage"].includes(name) || isHugePages(name);
  return isStandard ? qualifiedKey(name) : ["must be a standard resource for containers"];
};

export function validateAmount(name: string, amount: string, at: Field): void {
  if (compareQuantities(amount, "0") < 0) at.invalid(amount, "must be greater than or equal to 0");
  if ((name === "pods" || !isNative(name)) && millisOf(amount) % 1000 !== 0) at.invalid(amount, "must be an integer");
}

function validateList(list: ResourceList | undefined, at: Field, validateName: NameCheck): void {
  for (const [name, amount] of Object.entries(list ?? {})) {
    validateName(name, at.index(name));
    validateAmount(name, amount, at.index(name));
    if (!isHugePages(name)) continue;
    const pageSize = parseQuantity(name.slice("hugepages-".length))?.nanos ?? 0n;
    if (pageSize <= 0n || (parseQuantity(amount)?.nanos ?? 0n) % pageSize !== 0n)
      at.index(name).invalid(amount, `${amount} is not a whole number of ${name}`);
  }
}

type NameCheck = (name: string, at: Field) => void;

export function validateRequirements(
  { limits, requests }: ResourceRequirements,
  at: Field,
  validateName: NameCheck = (name, field) => field.check(name, containerResourceName),
): void {
  validateList(limits, at.child("limits"), validateName);
  validateList(requests, at.child("requests"), validateName);
  for (const [name, request] of Object.entries(requests ?? {})) {
    const limit = getOwn(limits, name);
    if (limit === undefined) {
      if (!canOvercommit(name)) at.child("limits").required("Limit must be set for non overcommitable resources");
    } else if (!canOvercommit(name) && compareQuantities(request, limit) !== 0) {
      at.child("requests").invalid(request, `must be equal to ${name} limit of ${limit}`);
    } else if (compareQuantities(request, limit) > 0) {
      at.child("requests").invalid(request, `must be less than or equal to ${name} limit of ${limit}`);
    }
  }
  const names = Object.keys({ ...limits, ...requests });
  if (names.some(isHugePages) && !names.includes("cpu") && !names.includes("memory"))
    at.forbidden("HugePages require cpu or memory");
}
