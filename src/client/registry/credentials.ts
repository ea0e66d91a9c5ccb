// Which of a pod's pull secrets apply to an image.
import type { Secret } from "../../model/generated/core-v1.ts";
import { asText, isJsonObject, type JsonObject } from "../../model/json.ts";
import { DOCKER_HUB } from "../../model/image-reference.ts";

export interface Credential {
  readonly username: string;
  readonly password: string;
}

/** All that match, to be tried in turn, the most specific first. `problems` names the secrets that cannot be read. */
export function credentialsFor(
  secrets: readonly Secret[],
  registry: string,
  repository: string,
): { credentials: Credential[]; problems: string[] } {
  const problems: string[] = [];
  const entries = secrets.flatMap((secret) => {
    const auths = authsIn(secret);
    if (!auths) problems.push(`the pull secret ${secret.metadata.name} holds no valid Docker configuration`);
    return Object.entries(auths ?? {}).map(([key, entry]) => ({ pattern: patternOf(key), entry }));
  });
  const credentials = entries
    .filter(({ pattern }) => matches(pattern, registry, repository))
    .toSorted((a, b) => (a.pattern === b.pattern ? 0 : a.pattern < b.pattern ? 1 : -1))
    .flatMap(({ entry }) => (isJsonObject(entry) ? [credentialOf(entry)] : []));
  return { credentials, problems };
}

function authsIn({ type, data }: Secret): JsonObject | undefined {
  const isLegacy = type === "kubernetes.io/dockercfg";
  if (!isLegacy && type !== "kubernetes.io/dockerconfigjson") return undefined;
  try {
    const text = Buffer.from(data?.[isLegacy ? ".dockercfg" : ".dockerconfigjson"] ?? "", "base64").toString();
    const parsed = JSON.parse(text) as JsonObject;
    const auths = isLegacy ? parsed : parsed.auths;
    return isJsonObject(auths) ? auths : undefined;
  } catch {
    // The parser's message would quote the secret.
    return undefined;
  }
}

function credentialOf({ auth, username, password }: JsonObject): Credential {
  if (typeof auth !== "string" || !auth) return { username: asText(username ?? ""), password: asText(password ?? "") };
  const [user = "", ...rest] = Buffer.from(auth, "base64").toString().split(":");
  return { username: user, password: rest.join(":") };
}

/** `https://index.docker.io/v1/` and `docker.io` say the same. */
function patternOf(key: string): string {
  return key
    .replace(/^https?:\/\//, "")
    .replace(/^([^/]*)\/v[12]\//, "$1/")
    .replace(/\/$/, "")
    .replace(/^(index|registry-1)\.docker\.io(?=\/|$)/, DOCKER_HUB);
}

/** The ports are equal, each label of the host matches its glob, and the path is a prefix. */
function matches(pattern: string, registry: string, repository: string): boolean {
  const [host = "", ...path] = pattern.split("/");
  const [globs, labels] = [host.split(/[.:]/), registry.split(/[.:]/)];
  const portOf = (text: string): string | undefined => /:(\d+)$/.exec(text)?.[1];
  return (
    portOf(host) === portOf(registry) &&
    globs.length === labels.length &&
    globs.every((glob, position) => matchesGlob(glob, labels[position] ?? "")) &&
    repository.startsWith(path.join("/"))
  );
}

function matchesGlob(glob: string, label: string): boolean {
  const [first = "", ...parts] = glob.split("*");
  const last = parts.pop();
  if (last === undefined) return glob === label;
  let at = first.length;
  for (const part of parts) {
    const found = label.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return label.startsWith(first) && label.slice(at).endsWith(last);
}
