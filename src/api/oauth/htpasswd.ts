// The file that Apache's `htpasswd` writes, and the three kinds of hash in it that OpenShift takes.
import { createHash } from "node:crypto";
import type { Secret } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";
import { isSameSecret } from "../auth/same-secret.ts";
import { userName } from "../resources/openshift/user/names.ts";

export const HTPASSWD_SECRET = "openshift-config/htpass-secret";

const BCRYPT = /^\$2[aby]\$(\d\d)\$[./A-Za-z0-9]{53}$/;
const APACHE_MD5 = /^\$apr1\$([^$]{0,8})\$[./A-Za-z0-9]{22}$/;
const SHA1 = /^\{SHA\}[A-Za-z0-9+/]{27}=$/;
/** Each step doubles the work that a stranger can cause with one request. */
const HIGHEST_COST = 14;

function linesOf(secret: Secret | undefined): { number: number; user: string; hash: string | undefined }[] {
  const text = Buffer.from(secret?.data?.htpasswd ?? "", "base64").toString();
  return text.split(/\r\n?|\n/).flatMap((line, index) => {
    const [user = "", hash] = line.trim().split(":");
    return (user || hash) && !user.startsWith("#") ? [{ number: index + 1, user, hash }] : [];
  });
}

/** Of several lines for one user, the last counts. */
export function hashOf(user: string, secret: Secret | undefined): string | undefined {
  return linesOf(secret).findLast((line) => line.user === user && line.hash !== undefined)?.hash;
}

function hashProblem(hash: string): string | undefined {
  const cost = BCRYPT.exec(hash)?.[1];
  if (cost && (Number(cost) < 4 || Number(cost) > HIGHEST_COST))
    return `the bcrypt cost is ${cost}, not from 4 to ${HIGHEST_COST}`;
  if (cost || APACHE_MD5.test(hash) || SHA1.test(hash)) return undefined;
  return 'the hash is not bcrypt, Apache MD5 or SHA-1; write it with "htpasswd -B"';
}

/** For whoever writes the Secret. A line that is not understood may be a password, so none is quoted. */
export function htpasswdWarnings(secret: Secret): string[] {
  if (keyOf(secret.metadata) !== HTPASSWD_SECRET) return [];
  if (linesOf(secret).length === 0) return ['the key "htpasswd" is missing or empty, so the Secret adds no users'];
  const warnings = linesOf(secret).flatMap(({ number, user, hash }) => {
    if (!user || hash === undefined) return [`htpasswd line ${number} is not USER:HASH, and is ignored`];
    const problem = userName(user).map((text) => `the name ${text}`)[0] ?? hashProblem(hash);
    return problem ? [`htpasswd line ${number}: ${JSON.stringify(user)} cannot log in, since ${problem}`] : [];
  });
  return warnings.slice(0, 20);
}

export async function matchesHash(password: string, hash: string): Promise<boolean> {
  if (hashProblem(hash)) return false;
  // The library gives way to the event loop every 100 ms.
  if (BCRYPT.test(hash)) return (await import("bcryptjs")).compare(password, hash);
  const salt = APACHE_MD5.exec(hash)?.[1];
  const sha1 = (): string => `{SHA}${createHash("sha1").update(password).digest("base64")}`;
  return isSameSecret(salt === undefined ? sha1() : apacheMd5(password, salt), hash);
}

const CRYPT_DIGITS = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const OUTPUT_ORDER = [[0, 6, 12], [1, 7, 13], [2, 8, 14], [3, 9, 15], [4, 10, 5], [11]];

function md5(...parts: readonly (string | Uint8Array)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash("md5")).digest();
}

/** MD5-crypt under Apache's prefix, which is what `htpasswd` writes without options. */
function apacheMd5(text: string, salt: string): string {
  const password = Buffer.from(text);
  const bits: Uint8Array[] = [];
  for (let rest = password.length; rest > 0; rest >>= 1) bits.push(rest & 1 ? Buffer.of(0) : password.subarray(0, 1));
  let digest = md5(password, "$apr1$", salt, Buffer.alloc(password.length, md5(password, salt, password)), ...bits);
  for (let round = 0; round < 1000; round++) {
    const [first, last] = round % 2 ? [password, digest] : [digest, password];
    digest = md5(first, round % 3 ? salt : "", round % 7 ? password : "", last);
  }
  const digits = OUTPUT_ORDER.flatMap((places) => {
    const value = places.reduce((sum, place) => sum * 256 + digest.readUInt8(place), 0);
    return Array.from({ length: places.length + 1 }, (_, index) => CRYPT_DIGITS[(value >> (6 * index)) & 63]);
  });
  return `$apr1$${salt}$${digits.join("")}`;
}
