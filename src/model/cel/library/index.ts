import { authorizerFunctions } from "./authorizer.ts";
import { conversions } from "./conversions.ts";
import { formatFunctions } from "./formats.ts";
import { listFunctions } from "./lists.ts";
import { networkFunctions } from "./network.ts";
import { operators } from "./operators.ts";
import { optionalFunctions } from "./optionals.ts";
import type { Overload } from "./overload.ts";
import { quantityFunctions } from "./quantity.ts";
import { semverFunctions } from "./semver.ts";
import { stringFunctions } from "./strings.ts";
import { timeFunctions } from "./time.ts";
import { urlFunctions } from "./url.ts";

/** The names that stand for types, as in `type(x) == string`. */
export const TYPE_NAMES: ReadonlySet<string> = new Set([
  ..."bool int uint double string bytes list map type null_type optional_type net.IP net.CIDR".split(" "),
  "google.protobuf.Duration",
  "google.protobuf.Timestamp",
]);

const byName = new Map<string, Overload[]>();
for (const overload of [
  ...operators,
  ...conversions,
  ...optionalFunctions,
  ...stringFunctions,
  ...listFunctions,
  ...timeFunctions,
  ...urlFunctions,
  ...networkFunctions,
  ...quantityFunctions,
  ...semverFunctions,
  ...formatFunctions,
  ...authorizerFunctions,
])
  byName.set(overload.name, [...overloadsOf(overload.name), overload]);

export function overloadsOf(name: string): readonly Overload[] {
  return byName.get(name) ?? [];
}
