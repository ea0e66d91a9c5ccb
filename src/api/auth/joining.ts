// Who a machine is before it has a certificate, and after that has expired.
import { Node, Secret } from "../../model/generated/core-v1.ts";
import {
  BOOTSTRAP_TOKEN,
  BOOTSTRAP_TOKEN_TYPE,
  BOOTSTRAPPERS,
  bootstrapSecretKey,
  NODE_IDENTITY,
  RETURNING_NODES,
} from "../../model/joining.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import { statusError } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import type { Credentials } from "./auth.ts";
import { AUTHENTICATED, nodeNameOf, withStandingGroup } from "./identities.ts";
import { isSameSecret } from "./same-secret.ts";

/** Undefined unless the text is a bootstrap token that is in force. */
export function bootstrapUser(token: string, context: ApiContext): User | undefined {
  const [, id, proof] = BOOTSTRAP_TOKEN.exec(token) ?? [];
  if (!id || !proof) return undefined;
  const secret = context.table(Secret).get(keyOf(bootstrapSecretKey(id)));
  if (secret?.type !== BOOTSTRAP_TOKEN_TYPE || isBeingDeleted(secret)) return undefined;
  const field = (name: string): string => Buffer.from(secret.data?.[name] ?? "", "base64").toString();
  const matches = isSameSecret(field("token-secret"), proof);
  const isCurrent = !field("expiration") || Date.parse(field("expiration")) > context.clock.nowMs();
  const extra = field("auth-extra-groups").split(",").filter(Boolean);
  const isMeant = field("token-id") === id && field("usage-bootstrap-authentication") === "true";
  if (!matches || !isCurrent || !isMeant || !extra.every((group) => group.startsWith(`${BOOTSTRAPPERS}:`))) {
    return undefined;
  }
  return { name: `system:bootstrap:${id}`, groups: [...new Set([BOOTSTRAPPERS, ...extra]), AUTHENTICATED] };
}

/**
 * The handshake proved that the client has the certificate's key. So a Node that names its machine's key shuts out the
 * machine that it replaced, and lets its own ask for a new certificate however old the last one is.
 */
export function certificateUser(certificate: NonNullable<Credentials["certificate"]>, context: ApiContext): User {
  const { commonName, organizations, sha256 } = certificate;
  const extra = sha256 ? { "authentication.kubernetes.io/credential-id": [`X509SHA256=${sha256}`] } : undefined;
  const user = withStandingGroup({ name: commonName, groups: organizations, extra });
  const node = nodeNameOf(user);
  const identity = node && context.table(Node).get(node)?.metadata.annotations?.[NODE_IDENTITY];
  if (identity ? identity !== certificate.keyId : certificate.isUnverified) {
    throw statusError("Unauthorized", "Unauthorized");
  }
  return certificate.isUnverified ? { name: `underway:returning-node:${node}`, groups: [RETURNING_NODES] } : user;
}
