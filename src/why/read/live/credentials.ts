// Who the user of a kubeconfig is: a certificate, a token, or what an exec plugin answers.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { isJsonObject, type JsonObject } from "../../../model/json.ts";
import { messageOf } from "../../../model/log.ts";
import { type Context, type Entry, isSet, pemIn, textIn } from "./kubeconfig.ts";

export interface Credentials {
  readonly cert?: string;
  readonly key?: string;
  readonly headers: Readonly<Record<string, string | string[]>>;
}

/** Long enough to log in through a browser. */
const PLUGIN_TIMEOUT_MS = 300_000;

export async function credentialsOf(context: Context): Promise<Credentials> {
  const { user } = context;
  const { exec } = user.fields;
  const stored = await storedToken(user);
  const issued = { fields: isJsonObject(exec) && !stored ? await runPlugin({ ...user, fields: exec }, context) : {} };
  const token = stored ?? textIn(issued, "token");
  const password = textIn(user, "username") && `${textIn(user, "username")}:${textIn(user, "password") ?? ""}`;
  const authorization = token ? `Bearer ${token}` : password && `Basic ${Buffer.from(password).toString("base64")}`;
  const headers = {
    authorization,
    "impersonate-user": textIn(user, "as"),
    "impersonate-uid": textIn(user, "as-uid"),
    "impersonate-group": user.fields["as-groups"] ?? undefined,
  };
  return {
    cert: textIn(issued, "clientCertificateData") ?? (await pemIn(user, "client-certificate")),
    key: textIn(issued, "clientKeyData") ?? (await pemIn(user, "client-key")),
    headers: Object.fromEntries(Object.entries(headers).filter(([, value]) => value)) as Credentials["headers"],
  };
}

async function storedToken(user: Entry): Promise<string | undefined> {
  const file = textIn(user, "tokenFile");
  if (file) return (await readFile(resolve(user.dir, file), "utf8")).trim();
  const provider = user.fields["auth-provider"];
  const config = isJsonObject(provider) && isJsonObject(provider["config"]) ? provider["config"] : {};
  return textIn(user, "token") ?? textIn({ fields: config }, "id-token");
}

/** Resolves to the status of the plugin's ExecCredential. */
async function runPlugin(plugin: Entry, { server, cluster }: Context): Promise<JsonObject> {
  const name = textIn(plugin, "command") ?? "";
  const interactive = process.stdin.isTTY === true && textIn(plugin, "interactiveMode") !== "Never";
  const ca = await pemIn(cluster, "certificate-authority");
  const extensions = [cluster.fields["extensions"]].flat().filter(isJsonObject);
  const about = {
    server: textIn(cluster, "server") ?? server.href,
    "tls-server-name": textIn(cluster, "tls-server-name"),
    "proxy-url": textIn(cluster, "proxy-url"),
    "insecure-skip-tls-verify": isSet(cluster, "insecure-skip-tls-verify"),
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    config: extensions.find((each) => each["name"] === "client.authentication.k8s.io/exec")?.["extension"],
  };
  const spec = { interactive, ...(isSet(plugin, "provideClusterInfo") && { cluster: about }) };
  const variables = [plugin.fields["env"]].flat().filter(isJsonObject);
  const env = {
    ...process.env,
    ...Object.fromEntries(variables.map((each) => [String(each["name"]), String(each["value"] ?? "")])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: textIn(plugin, "apiVersion"), kind: "ExecCredential", spec }),
  };
  try {
    const args = [plugin.fields["args"] ?? []].flat().map(String);
    const child = spawn(/[/\\]/.test(name) ? resolve(plugin.dir, name) : name, args, {
      env,
      stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
      signal: AbortSignal.timeout(PLUGIN_TIMEOUT_MS),
    });
    const [output, [code, signal]] = await Promise.all([text(child.stdout), once(child, "close")]);
    if (code !== 0) throw new Error(`it ended with ${code ?? signal}`);
    return statusIn(output);
  } catch (cause) {
    const hint = (cause as NodeJS.ErrnoException).code === "ENOENT" && textIn(plugin, "installHint");
    throw new Error(`The kubeconfig's credential plugin "${name}" failed: ${hint || messageOf(cause)}`, { cause });
  }
}

function statusIn(output: string): JsonObject {
  try {
    const { status } = JSON.parse(output) as JsonObject;
    if (isJsonObject(status) && (status["token"] || status["clientCertificateData"])) return status;
  } catch {
    // The parser's message would quote the output, which may be a token.
  }
  throw new Error("it printed no ExecCredential with a token or a certificate");
}
