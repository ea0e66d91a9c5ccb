import { isIPv6 } from "node:net";
import type { Endpoint } from "../context.ts";
import type { ApiResponse } from "../exchange.ts";
import { ISSUER, signingKeyOf } from "./tokens.ts";

const KEYS_PATH = "/openid/v1/jwks";

/** OpenID discovery, with which another system can verify service account tokens by itself. */
export const issuerDiscovery: Endpoint = ({ method, path }, context) => {
  if (method !== "GET") return undefined;
  switch (path.replace(/\/$/, "")) {
    case "/.well-known/openid-configuration": {
      const { address, port } = context.settings.advertise;
      return cacheable("application/json", {
        issuer: ISSUER,
        jwks_uri: `https://${isIPv6(address) ? `[${address}]` : address}:${port}${KEYS_PATH}`,
        response_types_supported: ["id_token"],
        subject_types_supported: ["public"],
        id_token_signing_alg_values_supported: ["ES256"],
      });
    }
    case KEYS_PATH:
      return cacheable("application/jwk-set+json", { keys: [signingKeyOf(context).publicJwk()] });
    default:
      return undefined;
  }
};

function cacheable(contentType: string, value: unknown): ApiResponse {
  const headers = { "content-type": contentType, "cache-control": "public, max-age=3600" };
  return { type: "bytes", code: 200, body: JSON.stringify(value), headers };
}
