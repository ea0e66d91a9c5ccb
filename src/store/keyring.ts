// How objects are written at rest: as JSON, which is encrypted for the kinds that hold credentials.
import { createCipheriv, createDecipheriv, createHash, randomBytes } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import type { KubeObject } from "../model/object.ts";
import { serialized, type Location } from "./store.ts";

export const ENCRYPTED_COLLECTIONS = ["secrets", "routes.route.openshift.io", "oauthclients.oauth.openshift.io"];

const CIPHER = "aes-256-gcm";
const [KEY_BYTES, NONCE_BYTES, TAG_BYTES] = [32, 12, 16];
/** Base64 adds a third, which would take the largest Secrets past etcd's limit. Deflating first wins that back. */
const DEFLATE_ABOVE_BYTES = 256 * 1024;

export function generateStoreKey(): string {
  return randomBytes(KEY_BYTES).toString("base64");
}

/**
 * An encrypted object reads `aes-256-gcm:KEY-ID:json|deflate:BASE64`, the last part being nonce, ciphertext and tag. Its
 * place is authenticated with it, so it cannot be copied to another name or namespace.
 */
export class Keyring {
  /** What everything that the present key encrypted starts with. Empty if there is no key, and nothing is encrypted. */
  readonly prefix: string = "";
  readonly #keys = new Map<string, Buffer>();
  readonly #present: Buffer | undefined;

  /** The first key encrypts, and any of them decrypts. */
  constructor(keys: readonly string[]) {
    for (const key of keys.map((text) => Buffer.from(text, "base64"))) {
      if (key.length !== KEY_BYTES) throw new Error("its encryption key is damaged");
      const id = createHash("sha256").update(key).digest("hex").slice(0, 12);
      this.#keys.set(id, key);
      this.#present ??= key;
      this.prefix ||= `${CIPHER}:${id}:`;
    }
  }

  encode({ collection, key }: Location, object: KubeObject): string {
    const json = serialized(object);
    if (!this.#present || !ENCRYPTED_COLLECTIONS.includes(collection)) return json;
    const isLarge = json.length > DEFLATE_ABOVE_BYTES;
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#present, nonce).setAAD(Buffer.from(`${collection}/${key}`));
    const parts = [nonce, cipher.update(isLarge ? deflateRawSync(json) : json), cipher.final(), cipher.getAuthTag()];
    return `${this.prefix}${isLarge ? "deflate" : "json"}:${Buffer.concat(parts).toString("base64")}`;
  }

  decode({ collection, key }: Location, text: string): KubeObject {
    if (!text.startsWith(CIPHER)) return parsed(collection, key, text);
    const place = `${collection}/${key}`;
    const [, id = "", form, base64 = ""] = text.split(":");
    const secret = this.#keys.get(id);
    if (!secret) throw new MissingKey(`${place} is encrypted with the key ${id}, which is missing`);
    try {
      const bytes = Buffer.from(base64, "base64");
      const decipher = createDecipheriv(CIPHER, secret, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(place)).setAuthTag(bytes.subarray(-TAG_BYTES));
      const plain = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return JSON.parse((form === "deflate" ? inflateRawSync(plain) : plain).toString());
    } catch (error) {
      throw new Error(`${place} cannot be decrypted: it is damaged, or was changed outside the API`, { cause: error });
    }
  }
}

/** The parser's own message would quote the text. */
function parsed(collection: string, key: string, json: string): KubeObject {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new Error(`${collection}/${key} is damaged in the store; go back to a backup`, { cause: error });
  }
}

export class MissingKey extends Error {
  override readonly name = "MissingKey";
}
