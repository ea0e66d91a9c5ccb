// JSON as expressions see it.
import { getOwn, isJsonObject, type JsonObject } from "../json.ts";
import { parseDuration, parseTimestamp } from "./library/time.ts";
import { RESERVED_WORDS } from "./parse.ts";
import { BYTES, DOUBLE, DYN, paramOf, type Type } from "./types.ts";
import { DURATION, Mapping, TIMESTAMP, unorderedLists, type List, type Value } from "./values.ts";

const ESCAPES = new Map(Object.entries({ underscores: "__", dot: ".", dash: "-", slash: "/" }));

/** The property that a field's name stands for: `x__dash__y` is `x-y`, and `__if__` is `if`. */
export function unescapeField(name: string): string {
  if (!name.includes("__")) return name;
  const word = /^__([a-z]+)__$/.exec(name)?.[1];
  if (word && RESERVED_WORDS.has(word)) return word;
  return name.replace(/__(underscores|dot|dash|slash)__/g, (_, escape: string) => ESCAPES.get(escape) ?? "");
}

/** Objects are read as far as an expression goes into them. Without a type, a whole number is an int. */
export function fromJson(json: unknown, type: Type = DYN): Value {
  if (typeof json === "number") return type.name !== DOUBLE.name && Number.isInteger(json) ? BigInt(json) : json;
  if (typeof json === "string") return fromText(json, type);
  if (isJsonObject(json)) return new JsonMapping(json, type);
  if (!Array.isArray(json)) return typeof json === "boolean" ? json : null;
  const list = json.map((item) => fromJson(item, paramOf(type)));
  if (type.identity) unorderedLists.set(list, type.identity);
  return list;
}

function fromText(text: string, { name }: Type): Value {
  if (name === BYTES.name) return Buffer.from(text, "base64");
  if (name === DURATION.name) return parseDuration(text, { calendarUnits: true });
  if (name === TIMESTAMP.name) return parseTimestamp(text.length === 10 ? `${text}T00:00:00Z` : text);
  return text;
}

class JsonMapping extends Mapping {
  readonly #json: JsonObject;
  readonly #type: Type;
  #read: Map<string, Value> | undefined;
  #keys: List | undefined;

  constructor(json: JsonObject, type: Type) {
    super();
    this.#json = json;
    this.#type = type;
  }

  get(key: Value): Value | undefined {
    if (typeof key !== "string" || !this.#has(key)) return undefined;
    this.#read ??= new Map();
    if (!this.#read.has(key)) {
      const type = this.#type.field ? this.#type.field(key) : paramOf(this.#type, 1);
      this.#read.set(key, fromJson(this.#json[key], type));
    }
    return this.#read.get(key);
  }

  keys(): List {
    return (this.#keys ??= Object.keys(this.#json).filter((key) => this.#has(key)));
  }

  override select(name: string): Value | undefined {
    return this.get(this.#type.field ? unescapeField(name) : name);
  }

  /** An object's field that is null counts as absent. A map's entry does not. */
  #has(key: string): boolean {
    const value = getOwn(this.#json, key);
    return value !== undefined && (value !== null || !this.#type.field);
  }
}
