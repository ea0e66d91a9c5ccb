import { createHash, timingSafeEqual } from "node:crypto";

/** Takes the same time wherever the two differ. Their digests are compared, which are of one length. */
export function isSameSecret(one: string | Buffer, other: string | Buffer): boolean {
  return timingSafeEqual(createHash("sha256").update(one).digest(), createHash("sha256").update(other).digest());
}
