import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { HttpSettings } from "./http.ts";

type Section = Record<string, string | undefined>;

interface Kubeconfig {
  "current-context"?: string;
  contexts?: { name: string; context?: Section }[];
  clusters?: { name: string; cluster?: Section }[];
  users?: { name: string; user?: Section }[];
}

/** Reads the server and the credentials of a kubeconfig's current context: a client certificate or a token. */
export async function readKubeconfig(path: string): Promise<HttpSettings> {
  const text = await readFile(path, "utf8");
  const config: Kubeconfig = text.startsWith("{")
    ? JSON.parse(text)
    : ((await import("../model/yaml.ts")).parse(text) ?? {});
  const context = config.contexts?.find(({ name }) => name === config["current-context"])?.context;
  const cluster = config.clusters?.find(({ name }) => name === context?.["cluster"])?.cluster;
  const user = config.users?.find(({ name }) => name === context?.["user"])?.user ?? {};
  if (!cluster?.["server"]) throw new Error(`${path} has no current context that names a server`);

  const pem = async (section: Section, field: string): Promise<string | undefined> => {
    const inline = section[`${field}-data`];
    const file = section[field];
    if (inline) return Buffer.from(inline, "base64").toString();
    return file ? readFile(resolve(dirname(path), file), "utf8") : undefined;
  };
  return {
    server: cluster["server"],
    caCert: await pem(cluster, "certificate-authority"),
    cert: await pem(user, "client-certificate"),
    key: await pem(user, "client-key"),
    token: user["token"],
  };
}
