// A join token is a bootstrap token and the hash of the CA's key: `abcdef.0123456789abcdef.<64 hex digits>`.
import { randomInt } from "node:crypto";
import type { Client } from "../../client/client.ts";
import { timestamp } from "../../model/clock.ts";
import { Secret } from "../../model/generated/core-v1.ts";
import { BOOTSTRAP_TOKEN, BOOTSTRAP_TOKEN_TYPE, bootstrapSecretKey, keyIdOfCertificate } from "../../model/joining.ts";

export interface JoinToken {
  readonly bearer: string;
  readonly caKeyId: string;
}

const randomText = (length: number): string => Array.from({ length }, () => randomInt(36).toString(36)).join("");

/** Without an expiry it lasts until its Secret is deleted. */
export async function createToken(client: Client, caCert: string, expiresAtMs: number | undefined): Promise<string> {
  const [id, proof] = [randomText(6), randomText(16)];
  await client.create(Secret, {
    metadata: bootstrapSecretKey(id),
    type: BOOTSTRAP_TOKEN_TYPE,
    stringData: {
      "token-id": id,
      "token-secret": proof,
      "usage-bootstrap-authentication": "true",
      ...(expiresAtMs !== undefined && { expiration: timestamp(expiresAtMs) }),
    },
  });
  return `${id}.${proof}.${keyIdOfCertificate(caCert)}`;
}

export function parseToken(text: string): JoinToken {
  const [, bearer = "", caKeyId = ""] = /^(.*)\.([0-9a-f]{64})$/.exec(text.trim()) ?? [];
  if (BOOTSTRAP_TOKEN.test(bearer)) return { bearer, caKeyId };
  throw new Error('That is not a whole token; give --token all that "underway token create" prints.');
}
