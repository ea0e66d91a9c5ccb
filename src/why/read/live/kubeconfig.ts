// A user's kubeconfig, read as kubectl reads it.
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { isJsonObject, type JsonObject } from "../../../model/json.ts";
import { messageOf } from "../../../model/log.ts";

/** One entry of `clusters`, `users` or `contexts`. Its relative paths start at `dir`. */
export interface Entry {
  readonly fields: JsonObject;
  readonly dir: string;
}

export interface Context {
  readonly server: URL;
  readonly namespace: string;
  readonly cluster: Entry;
  readonly user: Entry;
}

interface File {
  readonly path: string;
  readonly config: JsonObject;
}

export function textIn({ fields }: Pick<Entry, "fields">, name: string): string | undefined {
  const value = fields[name];
  return typeof value === "string" && value ? value : undefined;
}

/** The PEM that an entry holds as `NAME-data`, or in the file `NAME`. */
export async function pemIn(entry: Entry, name: string): Promise<string | undefined> {
  const inline = textIn(entry, `${name}-data`);
  const file = textIn(entry, name);
  if (inline) return Buffer.from(inline, "base64").toString();
  return file && readFile(resolve(entry.dir, file), "utf8");
}

/** Of several files, the first that sets something is the one. */
export async function readContext(paths: readonly string[], asked?: string): Promise<Context> {
  const files = await Promise.all(paths.map(readConfig));
  const where = paths.join(", ");
  const name = asked ?? files.map(({ config }) => textIn({ fields: config }, "current-context")).find(Boolean);
  if (!name) throw new Error(`There is no current context in ${where}; name one with --context.`);
  const context = entryOf(files, "context", name);
  if (!context) throw new Error(`There is no context "${name}" in ${where}.`);
  const cluster = entryOf(files, "cluster", textIn(context, "cluster"));
  const server = cluster && textIn(cluster, "server")?.replace(/^(?!https?:\/\/)/, "https://");
  if (!cluster || !server || !URL.canParse(server))
    throw new Error(`The context "${name}" in ${where} names no cluster with a server's URL.`);
  const user = entryOf(files, "user", textIn(context, "user")) ?? { fields: {}, dir: "." };
  return { server: new URL(server), namespace: textIn(context, "namespace") ?? "default", cluster, user };
}

async function readConfig(path: string): Promise<File> {
  const bytes = await readFile(path).catch((cause: unknown) => {
    throw new Error(`Cannot read the kubeconfig ${path}: ${messageOf(cause)}`, { cause });
  });
  const { parse, savedText } = await import("../../../model/yaml.ts");
  let config: unknown;
  try {
    // Every scalar stays text, so that a context may be called 1.30 and a namespace 007.
    const options = { schema: "failsafe", customTags: ["null" as const], merge: true, uniqueKeys: false };
    config = parse(savedText(bytes), { ...options, logLevel: "error" }) ?? {};
  } catch (error) {
    // The parser's own message quotes the line, which may hold a token.
    const line = (error as { linePos?: { line: number }[] }).linePos?.[0]?.line;
    throw new Error(`The kubeconfig ${path} is not valid YAML${line ? ` at line ${line}` : ""}.`, { cause: error });
  }
  if (!isJsonObject(config)) throw new Error(`${path} is not a kubeconfig.`);
  return { path, config };
}

function entryOf(files: readonly File[], kind: "context" | "cluster" | "user", name?: string): Entry | undefined {
  for (const { path, config } of files) {
    const entries = [config[`${kind}s`]].flat().filter(isJsonObject);
    const fields = entries.find((entry) => entry["name"] === name)?.[kind];
    if (isJsonObject(fields)) return { fields, dir: dirname(resolve(path)) };
  }
  return undefined;
}

export function isSet({ fields }: Pick<Entry, "fields">, name: string): boolean {
  return /^(true|yes|on)$/i.test(String(fields[name]));
}
