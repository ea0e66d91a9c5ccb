// OpenAPI v2 in the protobuf form of the gnostic project, the only one that kubectl reads. It carries what clients act on:
// the definitions, for validation and patches, and each operation's kind and query parameters. The numbers are gnostic's.
import protobuf from "protobufjs/minimal.js";
import { isJsonObject, type JsonObject } from "../../model/json.ts";

class Message {
  readonly #writer = protobuf.Writer.create();

  /** Writes each string of a list, or one string, or nothing for undefined. */
  text(number: number, value: unknown): this {
    for (const item of [value ?? []].flat()) this.#writer.uint32((number << 3) | 2).string(String(item));
    return this;
  }

  child(number: number, write: () => unknown): this {
    this.#writer.uint32((number << 3) | 2).fork();
    write();
    this.#writer.ldelim();
    return this;
  }

  /** Gnostic holds a map as a list of name and value pairs. */
  pairs(number: number, map: unknown, write: (value: JsonObject) => unknown): this {
    for (const [name, value] of Object.entries(map ?? {})) {
      if (value !== undefined) this.child(number, () => this.text(1, name).child(2, () => write(value as JsonObject)));
    }
    return this;
  }

  /** An extension's value travels as YAML, of which JSON is a part. */
  extensions(number: number, holder: JsonObject): this {
    const extensions = Object.fromEntries(Object.entries(holder).filter(([name]) => name.startsWith("x-")));
    return this.pairs(number, extensions, (value) => this.text(2, JSON.stringify(value)));
  }

  finish(): Buffer {
    return Buffer.from(this.#writer.finish());
  }
}

export function encodeGnostic(document: JsonObject): Buffer {
  const out = new Message();
  const info = document.info as JsonObject;
  return out
    .text(1, document.swagger)
    .child(2, () => out.text(1, info.title).text(2, info.version))
    .child(8, () => out.pairs(2, document.paths, (item) => writePathItem(out, item)))
    .child(9, () => out.pairs(1, document.definitions, (schema) => writeSchema(out, schema)))
    .finish();
}

const METHODS = { get: 2, put: 3, post: 4, delete: 5, patch: 8 };

function writePathItem(out: Message, item: JsonObject): void {
  for (const [method, number] of Object.entries(METHODS)) {
    const operation = item[method];
    if (!isJsonObject(operation)) continue;
    out.child(number, () => {
      out.text(5, operation.operationId).text(6, operation.produces).text(7, operation.consumes);
      for (const parameter of operation.parameters as JsonObject[]) {
        if (parameter.in === "query") out.child(8, () => writeQueryParameter(out, parameter));
      }
      out.extensions(13, operation);
    });
  }
}

function writeQueryParameter(out: Message, { name, type }: JsonObject): void {
  // It is a choice within a choice within a choice: no reference, no body, a query parameter.
  out.child(1, () => out.child(2, () => out.child(3, () => out.text(2, "query").text(4, name).text(6, type))));
}

function writeSchema(out: Message, schema: JsonObject): void {
  const { type, items, properties, additionalProperties } = schema;
  const wrapped = (inner: JsonObject) => () => out.child(1, () => writeSchema(out, inner));
  out.text(1, schema.$ref).text(2, schema.format).text(4, schema.description).text(19, schema.required);
  if (isJsonObject(additionalProperties)) out.child(21, wrapped(additionalProperties));
  if (type) out.child(22, () => out.text(1, type));
  if (isJsonObject(items)) out.child(23, wrapped(items));
  if (properties) out.child(25, () => out.pairs(1, properties, (property) => writeSchema(out, property)));
  out.extensions(31, schema);
}
