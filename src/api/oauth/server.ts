// The OAuth server's paths. It is loaded at the first request for one.
import { addressIn, parseCidr } from "../../model/ip.ts";
import { USER_SCOPES } from "../auth/scopes.ts";
import type { ApiContext } from "../context.ts";
import { type ApiRequest, type ApiResponse, text } from "../exchange.ts";
import { authorize } from "./authorize.ts";
import { OAuthError } from "./errors.ts";
import { METADATA_PATH } from "./index.ts";
import { errorPage } from "./pages.ts";
import { displayToken, requestToken, token } from "./token.ts";
import { NO_STORE, type Visit, visitOf } from "./visit.ts";

export const HANDLERS = new Map<string, (visit: Visit) => ApiResponse | Promise<ApiResponse>>([
  [`GET ${METADATA_PATH}`, metadata],
  ["GET /oauth/authorize", authorize],
  ["POST /oauth/authorize", authorize],
  ["POST /oauth/token", token],
  ["GET /oauth/token/request", requestToken],
  ["GET /oauth/token/display", displayToken],
  ["POST /oauth/token/display", displayToken],
  ["GET /oauth/token/implicit", () => text("The answer is in the address of this page.\n")],
]);

export async function serve(request: ApiRequest, context: ApiContext): Promise<ApiResponse> {
  const handler = HANDLERS.get(`${request.method} ${request.path}`);
  if (!handler) return text(`The OAuth server does not serve ${request.method} on this path.\n`, 404);
  try {
    return await handler(await visitOf(request, context));
  } catch (error) {
    if (!(error instanceof OAuthError)) throw error;
    const wantsPage = handler !== token && String(request.headers.accept).includes("text/html");
    return wantsPage
      ? errorPage(error)
      : { type: "json", code: error.httpCode, value: error.fields, headers: NO_STORE };
  }
}

/**
 * The server goes by the name that the client used, so that it works through a tunnel or a load balancer. A pod is the
 * exception: it sends a browser to the published address, and fetches the token itself by the address that it can reach.
 */
function metadata({ origin, context: { settings } }: Visit): ApiResponse {
  const { hostname } = new URL(origin);
  const isFromPod =
    /^kubernetes(\.default(\.svc(\..+)?)?)?$/.test(hostname) ||
    hostname === addressIn(parseCidr(settings.serviceCidr), 1);
  const issuer = isFromPod ? settings.publishedUrl : origin;
  const value = {
    issuer,
    authorization_endpoint: `${issuer}/oauth/authorize`,
    token_endpoint: `${origin}/oauth/token`,
    scopes_supported: [...USER_SCOPES.keys()].toSorted(),
    response_types_supported: ["code", "token"],
    grant_types_supported: ["authorization_code", "implicit"],
    code_challenge_methods_supported: ["plain", "S256"],
  };
  return { type: "json", code: 200, value, headers: NO_STORE };
}
