import type { ApiContext } from "../context.ts";
import type { ApiRequest, ApiResponse } from "../exchange.ts";

export const METADATA_PATH = "/.well-known/oauth-authorization-server";

/** These are open to everyone, and their queries may hold codes and secrets. */
export function isOAuthPath(path: string): boolean {
  return path === METADATA_PATH || path.startsWith("/oauth/");
}

export async function serveOAuth(request: ApiRequest, context: ApiContext): Promise<ApiResponse> {
  return (await import("./server.ts")).serve(request, context);
}
