// Who is asking, and what they may do. A password and a bearer token are the same thing: any token that the API takes.
import { createHash } from "node:crypto";
import { Namespace } from "../../model/generated/core-v1.ts";
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { dnsLabel } from "../../model/names.ts";
import type { ObjectKey } from "../../model/object.ts";
import { isStatus } from "../../model/status.ts";
import type { Access } from "../auth/auth.ts";
import { ANONYMOUS } from "../auth/identities.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import { RegistryError, type RegistryRequest, type Repository } from "./exchange.ts";

/** Clients insist on a token, so one who gave no password gets this. */
const NO_TOKEN = "anonymous";

export function tokenIn(authorization = ""): string {
  const [, scheme, value = ""] = /^(basic|bearer) +(\S+)/i.exec(authorization) ?? [];
  if (scheme?.toLowerCase() !== "basic") return value || NO_TOKEN;
  const pair = Buffer.from(value, "base64").toString();
  return pair.slice(pair.indexOf(":") + 1).trim() || NO_TOKEN;
}

export async function holderOf(token: string, context: ApiContext): Promise<User> {
  if (token === NO_TOKEN) return ANONYMOUS;
  try {
    return await context.auth.authenticate({ rawHeaders: ["authorization", `Bearer ${token}`] });
  } catch (error) {
    if (!isStatus(error, "Unauthorized")) throw error;
    throw new RegistryError("UNAUTHORIZED", 'the password must be a valid token, such as "oc whoami -t" prints');
  }
}

export function repositoryNamed(path: string, context: ApiContext): Repository {
  const [namespace = "", name = "", ...rest] = path.split("/");
  if (rest.length > 0 || dnsLabel(namespace).length > 0 || !/^[a-z\d][a-z\d._-]*$/.test(name))
    throw new RegistryError("NAME_INVALID", `the repository ${JSON.stringify(path)} is not of the form PROJECT/NAME`);
  const uid = context.table(Namespace).get(namespace)?.metadata.uid;
  return { namespace, name, id: createHash("sha256").update(`${uid}/${name}`).digest("hex") };
}

type ImageAccess = Omit<Exclude<Access, { path: string }>, "group" | "version">;

export function imageAccess(access: ImageAccess): Access {
  return { group: ImageStream.group, version: ImageStream.version, ...access };
}

export function layerAccess(verb: "get" | "update", { namespace, name }: ObjectKey): Access {
  return imageAccess({ verb, resource: ImageStream.plural, subresource: "layers", namespace, name });
}

export const PRUNE = imageAccess({ verb: "delete", resource: "images" });

export function requireAccess({ user, context }: Pick<RegistryRequest, "user" | "context">, access: Access): void {
  try {
    context.auth.require(user, access);
  } catch (error) {
    if (!isStatus(error, "Forbidden")) throw error;
    throw user === ANONYMOUS
      ? new RegistryError("UNAUTHORIZED", "authentication required")
      : new RegistryError("DENIED", error.message);
  }
}
