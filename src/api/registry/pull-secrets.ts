// Gives each service account of a project a Secret with which it logs in to the registry. Like token Secrets, these are
// kept by the API server, so that the signing key stays there.
import { createHash } from "node:crypto";
import { timestamp } from "../../model/clock.ts";
import { Namespace, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import { NAME_ALPHABET } from "../../model/names.ts";
import { controlledBy, controllerOf, isBeingDeleted, keyOf } from "../../model/object.ts";
import { isProject } from "../../model/projects.ts";
import { REGISTRY_HOSTS } from "../../model/registry.ts";
import { byNamespace } from "../../model/table.ts";
import { ISSUER, issueToken } from "../auth/tokens.ts";
import type { ApiContext } from "../context.ts";
import { startUpkeep } from "../upkeep.ts";

const ACCOUNT = "openshift.io/internal-registry-auth-token.service-account";
const RENEW_AT = "underway.dev/renew-at";
const LIFETIME_MS = 24 * 3600_000;
const TYPE = "kubernetes.io/dockercfg";

const base64 = (text: string): string => Buffer.from(text).toString("base64");

/** Known before the account or its Secret exists, so that a project's first pod can name it. Undefined outside projects. */
export function pullSecretName(
  namespace: string | undefined,
  account: string,
  context: ApiContext,
): string | undefined {
  const project = context.table(Namespace).get(namespace ?? "");
  if (!project || !isProject(project) || isBeingDeleted(project)) return undefined;
  const hash = createHash("sha256").update(`${project.metadata.uid}/${account}`).digest();
  const suffix = [...hash.subarray(0, 5)].map((byte) => NAME_ALPHABET[byte % NAME_ALPHABET.length]).join("");
  return `${account.slice(0, 237).replace(/\.$/, "")}-dockercfg-${suffix}`;
}

export function listPullSecret(account: ServiceAccount, name: string): void {
  for (const list of [(account.secrets ??= []), (account.imagePullSecrets ??= [])])
    if (!list.some((listed) => listed.name === name)) list.push({ name });
}

export function keepPullSecrets(context: ApiContext): void {
  const accounts = context.table(ServiceAccount);
  const { wake } = startUpkeep("pull secret", context, async (key) => {
    const account = accounts.get(key);
    return account && !isBeingDeleted(account) ? settle(account, context) : undefined;
  });
  accounts.subscribe(wake);
  context.table(Secret).subscribe((_key, secret, old) => {
    const { namespace, annotations } = (old ?? secret)?.metadata ?? {};
    if (annotations?.[ACCOUNT]) wake(keyOf({ namespace, name: annotations[ACCOUNT] }));
  });
  context.table(Namespace).subscribe((name, namespace, old) => {
    if (namespace && old && isProject(namespace) && !isProject(old))
      for (const { metadata } of accounts.lookup(byNamespace, name)) wake(keyOf(metadata));
  });
  for (const key of accounts.keys()) wake(key);
}

/** Resolves to the time after which the token must be renewed. */
async function settle(account: ServiceAccount, context: ApiContext): Promise<number | undefined> {
  const { namespace } = account.metadata;
  const name = pullSecretName(namespace, account.metadata.name, context);
  if (!name) return undefined;
  const secret =
    context.table(Secret).get(keyOf({ namespace, name })) ??
    (await context.client.create(Secret, {
      metadata: {
        namespace,
        name,
        annotations: { [ACCOUNT]: account.metadata.name },
        ownerReferences: [{ ...controlledBy(account), blockOwnerDeletion: false }],
      },
      type: TYPE,
      data: { ".dockercfg": base64("{}") },
    }));
  // That of an earlier account of this name is about to be collected, which wakes this again.
  if (secret.type !== TYPE || controllerOf(secret)?.uid !== account.metadata.uid) return undefined;

  const leftMs = Date.parse(secret.metadata.annotations?.[RENEW_AT] ?? "") - context.clock.nowMs();
  const isFresh = leftMs > 0 && leftMs <= LIFETIME_MS;
  if (!isFresh) await context.change(Secret, secret.metadata, (current) => fill(current, account, context));
  if (![account.secrets, account.imagePullSecrets].every((list) => list?.some((listed) => listed.name === name)))
    await context.change(ServiceAccount, account.metadata, (current) => listPullSecret(current, name));
  return isFresh ? leftMs : LIFETIME_MS / 2;
}

/** The token is bound to its Secret, so deleting the Secret revokes it. */
function fill(secret: Secret, account: ServiceAccount, context: ApiContext): void {
  const { metadata } = secret;
  const bound = { secret: { name: metadata.name, uid: metadata.uid } };
  const token = issueToken(account, { audiences: [ISSUER], lifetimeSeconds: LIFETIME_MS / 1000, bound }, context);
  const entry = { auth: base64(`<token>:${token}`) };
  secret.data = {
    ".dockercfg": base64(JSON.stringify(Object.fromEntries(REGISTRY_HOSTS.map((host) => [host, entry])))),
  };
  metadata.annotations = { ...metadata.annotations, [RENEW_AT]: timestamp(context.clock.nowMs() + LIFETIME_MS / 2) };
}
