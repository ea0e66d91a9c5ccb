import { readFileSync } from "node:fs";
import { hasCode } from "../../linux/libc.ts";
import { inNamespace } from "../../linux/namespaces.ts";
import type { Traffic } from "./runtime.ts";

const LINK = "eth0";
/** The kernel's table has this many columns for each direction. */
const COLUMNS = 8;

/** The counts of the link in a pod's network namespace. Undefined if either is gone. */
export function trafficIn(namespacePath: string): Traffic | undefined {
  let table: string;
  try {
    table = inNamespace("net", namespacePath, () => readFileSync("/proc/thread-self/net/dev", "utf8"));
  } catch (error) {
    if (hasCode(error, "ENOENT", "EINVAL")) return undefined;
    throw error;
  }
  const numbers = new RegExp(`^ *${LINK}: *(.*)$`, "m").exec(table)?.[1]?.split(/ +/).map(Number);
  const countsOf = ([bytes = 0, packets = 0, errors = 0, dropped = 0]: number[]): Traffic["receive"] => ({
    bytes,
    packets,
    errors,
    dropped,
  });
  return numbers && { link: LINK, receive: countsOf(numbers), transmit: countsOf(numbers.slice(COLUMNS)) };
}
