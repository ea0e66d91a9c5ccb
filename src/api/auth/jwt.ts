// Signs and verifies JSON Web Tokens with the cluster's one key. The algorithm is always ES256, whatever a token claims.
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  type JsonWebKey,
  type KeyObject,
  sign,
  verify,
} from "node:crypto";
import { freeze } from "../../model/json.ts";

const MOST_REMEMBERED = 4096;
const SIGNATURE = { dsaEncoding: "ieee-p1363" } as const;

export class JwtKey<Claims extends object> {
  readonly #private: KeyObject;
  readonly #public: KeyObject;
  readonly #id: string;
  /** A signature costs far more to check than a request does to serve, so good ones are remembered, oldest first. */
  readonly #verified = new Map<string, Claims>();

  constructor(privatePem: string) {
    this.#private = createPrivateKey(privatePem);
    this.#public = createPublicKey(this.#private);
    this.#id = createHash("sha256")
      .update(this.#public.export({ type: "spki", format: "der" }))
      .digest("base64url");
  }

  publicJwk(): JsonWebKey {
    return { use: "sig", kid: this.#id, alg: "ES256", ...this.#public.export({ format: "jwk" }) };
  }

  sign(claims: Claims): string {
    const signed = `${encode({ alg: "ES256", kid: this.#id })}.${encode(claims)}`;
    return `${signed}.${sign("sha256", Buffer.from(signed), { key: this.#private, ...SIGNATURE }).toString("base64url")}`;
  }

  /** The claims of a token that this key signed. Whether they still hold is for the caller to check. */
  verify(token: string): Claims | undefined {
    const known = this.#verified.get(token);
    if (known) return known;
    const [, signed, payload = "", signature = ""] = /^([\w-]+\.([\w-]+))\.([\w-]{86})$/.exec(token) ?? [];
    const key = { key: this.#public, ...SIGNATURE };
    if (!signed || !verify("sha256", Buffer.from(signed), key, Buffer.from(signature, "base64url"))) return undefined;
    const claims = freeze(JSON.parse(Buffer.from(payload, "base64url").toString()) as Claims);
    const [oldest] = this.#verified.keys();
    if (oldest && this.#verified.size >= MOST_REMEMBERED) this.#verified.delete(oldest);
    this.#verified.set(token, claims);
    return claims;
  }
}

function encode(value: object): string {
  return Buffer.from(JSON.stringify(value)).toString("base64url");
}
