import { failAt } from "./errors.ts";
import type { Call, Expression, Macro } from "./syntax.ts";

/** By the method's name and its number of arguments: the macro, and how many of those arguments are names. */
const FORMS = new Map<string, readonly [Macro, number]>([
  ["all/2", ["all", 1]],
  ["all/3", ["all", 2]],
  ["exists/2", ["exists", 1]],
  ["exists/3", ["exists", 2]],
  ["exists_one/2", ["existsOne", 1]],
  ["exists_one/3", ["existsOne", 2]],
  ["existsOne/3", ["existsOne", 2]],
  ["filter/2", ["filter", 1]],
  ["map/2", ["map", 1]],
  ["map/3", ["map", 1]],
  ["transformList/3", ["map", 2]],
  ["transformList/4", ["map", 2]],
  ["transformMap/3", ["transformMap", 2]],
  ["transformMap/4", ["transformMap", 2]],
  ["transformMapEntry/3", ["transformMapEntry", 2]],
  ["transformMapEntry/4", ["transformMapEntry", 2]],
  ["sortBy/2", ["sortBy", 1]],
  ["optMap/2", ["optMap", 1]],
  ["optFlatMap/2", ["optFlatMap", 1]],
]);

/** What a call stands for: itself, unless it has the form of a macro. */
export function expandMacro(call: Call, source: string): Expression {
  const [first, ...rest] = call.args;
  if (!call.method && call.name === "has" && first && rest.length === 0) {
    if (first.kind === "select" && first.mode === "plain") return { ...first, at: call.at, mode: "test" };
    failAt(source, first.at, "invalid argument to has() macro");
  }
  const form = call.method ? FORMS.get(`${call.name}/${rest.length}`) : undefined;
  const body = rest.pop();
  if (!form || !first || !body) return call;
  const [macro, count] = form;
  const names = rest
    .slice(0, count)
    .map((name) => (name.kind === "name" ? name.name : failAt(source, name.at, "argument must be a simple name")));
  if (names[0] === names[1]) failAt(source, call.at, `duplicate variable name: ${names[0]}`);
  return { kind: "loop", at: call.at, macro, range: first, names, guard: rest[count], body };
}
