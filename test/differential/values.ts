// Seeded values that fit a schema's types, and that its kind's rules may or may not accept.
import { resolveSchema } from "../../src/model/definitions.ts";

/** The same text always gives the same sequence. */
export function randomFrom(seed) {
  let state =
    [...seed].reduce((hash, letter) => Math.imul(hash ^ letter.charCodeAt(0), 16_777_619), 2_166_136_261) || 1;
  const below = (limit) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * limit);
  };
  return { below, oneIn: (count) => below(count) === 0, pick: (choices) => choices[below(choices.length)] };
}

const WORDS = ["a", "a", "main", "data", "example.com/a", "Not a name!"];
const WORDS_BY_FIELD = [
  [/path$/i, ["/a", "a/b", "../a", "metadata.name"]],
  [/(^ip|IPs?|^addresses|^nameservers)$/, ["192.0.2.1", "127.0.0.1", "2001:db8::1"]],
  [/(cidrs?|ranges|except)$/i, ["192.0.2.0/24", "2001:db8::/64"]],
  [/^operator$/, ["In", "NotIn", "Exists"]],
  [/^status$/, ["True", "False", "Unknown"]],
  [/^type$/, ["Ready", "Complete", "Failed"]],
  [/^resource$/, ["limits.cpu", "requests.memory", "pods"]],
  [/^apiVersion$/, ["v1", "apps/v1"]],
];
const RESOURCES = ["cpu", "memory", "storage", "ephemeral-storage", "hugepages-2Mi", "example.com/a", "pods"];

export function keyFor(values, random) {
  return random.pick(resolveSchema(values).type === "quantity" ? RESOURCES : WORDS);
}

export function valueFor(unresolved, name, random, depth = 0) {
  const schema = resolveSchema(unresolved);
  if (schema.enum) return random.pick(schema.enum);
  switch (schema.type) {
    case "string":
      if (schema.format === "byte") return "YQ==";
      if (schema.format?.startsWith("date-time"))
        return `200${random.below(3)}-01-01T00:00:00${schema.format === "date-time" ? "" : ".000000"}Z`;
      return random.pick(WORDS_BY_FIELD.find(([field]) => field.test(name))?.[1] ?? WORDS);
    case "integer":
    case "number":
      return random.pick([0, 1, 1, 2, 80, 3600, -1]);
    case "boolean":
      return random.oneIn(2);
    case "int-or-string":
      return random.pick([0, 1, 80, "http", "50%", "150%"]);
    case "quantity":
      return random.pick(["0", "1", "0.5", "100u", "2048Mi", "1e3", 2, "-1"]);
    case "array":
      return Array.from({ length: random.pick([1, 1, 2]) }, () => valueFor(schema.items, name, random, depth));
    default:
      if (schema.values) return { [keyFor(schema.values, random)]: valueFor(schema.values, name, random, depth + 1) };
      return structFor(schema, random, depth);
  }
}

/** The required fields, and about two others. */
function structFor({ properties = {}, required = [] }, random, depth) {
  const names = Object.keys(properties).filter((name) => name !== "managedFields");
  const chosen = names.filter((name) => required.includes(name) || (depth < 4 && random.below(names.length + 1) < 2));
  return Object.fromEntries(chosen.map((name) => [name, valueFor(properties[name], name, random, depth + 1)]));
}
