// How to reach registries: the settings in registries.yaml, and the proxy variables.
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { cidrContains, parseCidr, parseIPv4 } from "../../model/ip.ts";
import { isJsonObject } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { hostsIn, type RegistryPolicy } from "../../model/mirrors.ts";

export interface RegistrySettings {
  /** Tried in order before the registry itself. A mirror's path goes in front of the repository. */
  readonly mirrors: readonly URL[];
  /** PEM, trusted beside the usual authorities. */
  readonly ca?: string;
  readonly plainHttp: boolean;
}

/** By host, with the port if it is not the scheme's own. */
export type Registries = ReadonlyMap<string, RegistrySettings>;

export async function readRegistries(file: string): Promise<Registries> {
  try {
    const bytes = await readFile(file).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "ENOENT") throw error;
    });
    if (!bytes) return new Map();
    const { parse, savedText } = await import("../../model/yaml.ts");
    const { registries } = mapping(parse(savedText(bytes), { version: "1.1" }), "the file", ["registries"]);
    const entries = Object.entries(mapping(registries, "registries"));
    return new Map(await Promise.all(entries.map(([host, given]) => settingsOf(host, given, dirname(file)))));
  } catch (cause) {
    throw new Error(`cannot use ${file}: ${messageOf(cause).split("\n")[0]}`, { cause });
  }
}

function mapping(value: unknown, what: string, keys?: readonly string[]): Record<string, unknown> {
  if (value === null || value === undefined) return {};
  if (!isJsonObject(value)) throw new Error(`${what} must be a mapping`);
  const unknown = Object.keys(value).find((key) => keys && !keys.includes(key));
  if (unknown)
    throw new Error(`${what} has the unknown key ${JSON.stringify(unknown)}; it may have ${keys?.join(", ")}`);
  return value;
}

async function settingsOf(host: string, given: unknown, dir: string): Promise<[string, RegistrySettings]> {
  const { mirrors = [], caFile, plainHttp = false } = mapping(given, host, ["mirrors", "caFile", "plainHttp"]);
  if (host.includes("/") || !URL.canParse(`https://${host}`))
    throw new Error(`${host} must be a host, or a host and port`);
  if (typeof plainHttp !== "boolean") throw new Error(`plainHttp of ${host} must be true or false`);
  if (!Array.isArray(mirrors)) throw new Error(`mirrors of ${host} must be a list`);
  const urls = mirrors.map(String).map((text) => {
    const url = text.includes("://") ? text : `https://${text}`;
    if (!/^https?:/.test(url) || !URL.canParse(url)) throw new Error(`the mirror ${text} is not an HTTP or HTTPS URL`);
    return new URL(url);
  });
  const ca = caFile === undefined ? undefined : await readFile(resolve(dir, String(caFile)), "utf8");
  if (ca !== undefined && !ca.includes("BEGIN CERTIFICATE"))
    throw new Error(`caFile of ${host} holds no PEM certificate`);
  return [new URL(`https://${host}`).host, { mirrors: urls, ca, plainHttp }];
}

export function isLoopback({ hostname }: URL): boolean {
  const isAddress = parseIPv4(hostname) !== undefined;
  return isAddress ? hostname.startsWith("127.") : hostname === "[::1]" || /(^|\.)localhost$/.test(hostname);
}

/** Listing a mirror with `http://` is as good as `plainHttp`. */
export function allowsPlainHttp(registries: Registries, url: URL): boolean {
  const isMirror = [...registries.values()].some(({ mirrors }) =>
    mirrors.some(({ origin }) => origin === `http://${url.host}`),
  );
  return isLoopback(url) || isMirror || !!registries.get(url.host)?.plainHttp;
}

/** The hosts that an administrator has named, in the file or in the cluster's objects. */
export function configuredHosts(registries: Registries, policy: RegistryPolicy | undefined): string[] {
  const listed = [...registries].flatMap(([host, { mirrors }]) => [host, ...mirrors.map((mirror) => mirror.host)]);
  return [...listed, ...(policy ? hostsIn(policy) : [])];
}

export function portOf(url: URL): number {
  return Number(url.port || (url.protocol === "https:" ? 443 : 80));
}

export function proxyFor(url: URL, environment: NodeJS.ProcessEnv): URL | undefined {
  const read = (name: string): string => environment[name] || environment[name.toLowerCase()] || "";
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = read(variable);
  const exceptions = read("NO_PROXY")
    .toLowerCase()
    .split(/[\s,]+/);
  if (!proxy || isLoopback(url) || exceptions.some((exception) => exception && covers(exception, url)))
    return undefined;
  const text = proxy.includes("://") ? proxy : `http://${proxy}`;
  if (!/^https?:/.test(text) || !URL.canParse(text)) throw new Error(`${variable} is not an HTTP or HTTPS URL`);
  return new URL(text);
}

function covers(exception: string, url: URL): boolean {
  if (exception === "*") return true;
  if (exception.includes("/")) {
    try {
      return cidrContains(parseCidr(exception), url.hostname);
    } catch {
      // Other programs read the same variable, and may know ranges that this one does not.
      return false;
    }
  }
  const [, domain = "", port] = /^\*?\.?(.*?)(?::(\d+))?$/.exec(exception) ?? [];
  return (url.hostname === domain || url.hostname.endsWith(`.${domain}`)) && (!port || Number(port) === portOf(url));
}
