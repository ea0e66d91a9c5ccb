// Fills in Secrets of the service account token type, and deletes those whose account is gone. It runs in the API
// server, not as a controller, so that the signing key stays there. The token is added after the Secret is stored, so
// that the right to create Secrets is not the right to read tokens.
import { Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import { isStatus } from "../../model/status.ts";
import type { Index } from "../../model/table.ts";
import type { ApiContext } from "../context.ts";
import { issueLegacyToken } from "./tokens.ts";

const ACCOUNT_NAME = "kubernetes.io/service-account.name";
const ACCOUNT_UID = "kubernetes.io/service-account.uid";
const RETRY_AFTER_MS = 5000;

const byAccount: Index<Secret> = ({ type, metadata: { namespace, annotations } }) =>
  type === "kubernetes.io/service-account-token" ? [keyOf({ namespace, name: annotations?.[ACCOUNT_NAME] ?? "" })] : [];

export function keepTokenSecrets(context: ApiContext): void {
  const secrets = context.table(Secret);
  function look(secret: Secret | undefined): void {
    if (!secret || byAccount(secret).length === 0) return;
    const key = keyOf(secret.metadata);
    // The write starts outside the table's notification, and from the Secret as it is by then.
    Promise.resolve()
      .then(() => settle(secrets.get(key), context))
      .catch((error: unknown) => {
        if (context.signal.aborted || isStatus(error, "NotFound", "Conflict")) return;
        context.log.warn("cannot update a token Secret", { secret: key, error: messageOf(error) });
        context.clock.after(RETRY_AFTER_MS, () => look(secrets.get(key)));
      });
  }
  secrets.subscribe((_key, secret) => look(secret));
  context.table(ServiceAccount).subscribe((key) => secrets.lookup(byAccount, key).forEach(look));
  secrets.all().forEach(look);
}

async function settle(secret: Secret | undefined, context: ApiContext): Promise<void> {
  const [accountKey] = secret ? byAccount(secret) : [];
  if (!secret || !accountKey || isBeingDeleted(secret)) return;
  const { namespace, uid, annotations = {} } = secret.metadata;
  const account = context.table(ServiceAccount).get(accountKey);

  if (!account || (annotations[ACCOUNT_UID] && annotations[ACCOUNT_UID] !== account.metadata.uid)) {
    const causedBy = { apiVersion: "v1", kind: "ServiceAccount", namespace, name: annotations[ACCOUNT_NAME] ?? "" };
    const message = `The service account ${causedBy.name}, whose token it is to hold, does not exist or was replaced.`;
    const cause = { reason: "ServiceAccountMissing", message, causedBy };
    await context.client.delete(Secret, secret.metadata, { preconditions: { uid }, cause });
    return;
  }

  const caCert = base64(context.settings.caCert);
  if (secret.data?.token && secret.data.namespace && secret.data["ca.crt"] === caCert) return;
  await context.change(Secret, secret.metadata, (current) => {
    if (current.metadata.uid !== uid || byAccount(current)[0] !== accountKey) return;
    const token = current.data?.token || base64(issueLegacyToken(account, current, context));
    current.data = { ...current.data, "ca.crt": caCert, namespace: base64(namespace ?? ""), token };
    current.metadata.annotations = { ...current.metadata.annotations, [ACCOUNT_UID]: account.metadata.uid };
  });
}

function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}
