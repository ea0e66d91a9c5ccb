import { header, type ApiRequest } from "./exchange.ts";

/** One entry of an Accept header. `as`, `g` and `v` ask for another kind in the object's place, such as a Table. */
export interface Accepted {
  readonly encoding: "json" | "yaml";
  readonly as?: string;
  readonly g?: string;
  readonly v?: string;
}

const ENCODINGS = new Map<string, Accepted["encoding"]>([
  ["application/json", "json"],
  ["application/yaml", "yaml"],
  ["application/*", "json"],
  ["*/*", "json"],
]);

/** Clients send few different headers, and the same ones again and again. */
const parsed = new Map<string, readonly Accepted[]>();
const MOST_PARSED = 64;

/** The entries that this server can encode, best first. Every client that asks for protobuf takes JSON too. */
export function acceptedTypes(request: Pick<ApiRequest, "headers">): readonly Accepted[] {
  const text = header(request, "accept") || "*/*";
  let entries = parsed.get(text);
  if (!entries) {
    if (parsed.size >= MOST_PARSED) parsed.clear();
    parsed.set(text, (entries = parse(text)));
  }
  return entries;
}

export function prefersYaml(request: Pick<ApiRequest, "headers">): boolean {
  return acceptedTypes(request)[0]?.encoding === "yaml";
}

function parse(text: string): Accepted[] {
  const entries = text.split(",").flatMap((entry) => {
    const [type = "", ...pairs] = entry.split(";").map((part) => part.trim());
    const parameters = new Map(pairs.map((pair) => pair.split("=", 2) as [string, string]));
    const encoding = ENCODINGS.get(type.toLowerCase());
    const quality = Number(parameters.get("q") ?? 1);
    return encoding
      ? [{ encoding, quality, as: parameters.get("as"), g: parameters.get("g"), v: parameters.get("v") }]
      : [];
  });
  return entries.toSorted((a, b) => b.quality - a.quality);
}
