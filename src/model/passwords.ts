// The two accounts that every cluster has.
import { createHmac } from "node:crypto";
import { NAME_ALPHABET } from "./names.ts";

export const ADMINISTRATOR = "kubeadmin";

/**
 * Passwords by user name, each of about 95 bits. They are derived from the key that signs tokens, which only the cluster's
 * owner can read. So every server of a cluster has the same ones, and there is nothing to hash when it starts.
 */
export function generatedPasswords(signingKey: string): Record<string, string> {
  const passwordOf = (user: string): string =>
    [...createHmac("sha256", signingKey).update(`password of ${user}`).digest().subarray(0, 20)]
      .map((byte, index) => (index > 0 && index % 5 === 0 ? "-" : "") + NAME_ALPHABET[byte % NAME_ALPHABET.length])
      .join("");
  return { developer: passwordOf("developer"), [ADMINISTRATOR]: passwordOf(ADMINISTRATOR) };
}
