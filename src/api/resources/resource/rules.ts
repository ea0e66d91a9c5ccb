// What the kinds of dynamic resource allocation have in common.
import type { Field } from "../../../model/field.ts";
import type { DeviceSelector, OpaqueDeviceConfiguration } from "../../../model/generated/resource-v1.ts";
import { isJsonObject } from "../../../model/json.ts";
import { dnsSubdomain } from "../../../model/names.ts";
import { validateDriver } from "../core/pod/volumes.ts";
import { eachUpTo, required } from "../rules.ts";

export const MAX_ITEMS = 32;
const MAX_TEXT_BYTES = 10 * 1024;

export function validateSelectors(selectors: readonly DeviceSelector[] | undefined, at: Field): void {
  eachUpTo(MAX_ITEMS, selectors, at, ({ cel }, selector) => {
    const expression = selector.child("cel", "expression");
    if (!cel) selector.child("cel").required();
    else if (cel.expression.length > MAX_TEXT_BYTES) expression.tooLong(MAX_TEXT_BYTES);
  });
}

/** Checks the syntax and the result's type. What an expression reads of the device is not checked. */
export async function compileSelectors(selectors: readonly DeviceSelector[] | undefined, at: Field): Promise<void> {
  if (!selectors || selectors.length > MAX_ITEMS) return;
  const { CelError, compile, DYN, formatType } = await import("../../../model/cel/index.ts");
  const { parse } = await import("../../../model/cel/parse.ts");
  at.each(selectors, ({ cel }, selector) => {
    if (!cel || cel.expression.length > MAX_TEXT_BYTES) return;
    const field = selector.child("cel", "expression");
    try {
      // Only selectors may use this macro, which the type checker does not know.
      if (cel.expression.includes("cel.bind")) return void parse(cel.expression);
      const type = formatType(compile(cel.expression, { variables: { device: DYN } }).type);
      if (type !== "bool" && type !== "dyn") field.invalid(cel.expression, `must evaluate to bool, not ${type}`);
    } catch (error) {
      if (!(error instanceof CelError)) throw error;
      field.invalid(cel.expression, `compilation failed: ${error.message}`);
    }
  });
}

export function validateObjectData(data: unknown, at: Field): void {
  if (data === undefined || data === null) at.required();
  else if (Buffer.byteLength(JSON.stringify(data)) > MAX_TEXT_BYTES) at.tooLong(MAX_TEXT_BYTES);
  else if (!isJsonObject(data)) at.invalid("<value omitted>", "must be a valid JSON object");
}

export function validateConfiguration({ opaque }: { opaque?: OpaqueDeviceConfiguration }, at: Field): void {
  if (!opaque) return at.child("opaque").required();
  validateDriver(opaque.driver, at.child("opaque", "driver"));
  validateObjectData(opaque.parameters, at.child("opaque", "parameters"));
}

export function validatePoolName(name: string, at: Field): void {
  if (name.length > 253) at.tooLong(253);
  required(at, name, (text) => text.split("/").flatMap(dnsSubdomain));
}

/** The name of an attribute or a capacity: an identifier, perhaps after a driver's domain. */
export function validateAttributeName(name: string, at: Field): void {
  const [first = "", second] = name.split("/");
  const identifier = second ?? first;
  if (second !== undefined) validateDriver(first, at);
  if (identifier.length > MAX_ITEMS) at.tooLong(MAX_ITEMS);
  required(at, identifier, (text) => (/^[A-Za-z_]\w*$/.test(text) ? [] : ["must be a C identifier"]));
}
