import { searchParams, type ClientRequest, type Transport } from "../client/transport.ts";
import { statusError } from "../model/status.ts";
import { MASTERS } from "./auth/identities.ts";
import { impersonate } from "./auth/impersonation.ts";
import type { ApiRequest, ApiResponse } from "./exchange.ts";
import type { User } from "./user.ts";

export type Handler = (request: ApiRequest) => Promise<ApiResponse>;

/** Calls the API's handler directly, as one user. Nothing is encoded, and authorization and admission apply as ever. */
export function inProcessTransport(handle: Handler, user: User, userAgent: string, signal: AbortSignal): Transport {
  const call = (request: ClientRequest): Promise<ApiResponse> =>
    handle({
      method: request.method,
      path: request.path,
      query: searchParams(request),
      headers: { "user-agent": userAgent, ...request.headers },
      user: actingUser(user, request),
      signal: request.signal ?? signal,
      body: async () => (request.body === undefined ? undefined : { value: request.body }),
      warn() {},
    });

  return {
    async send(request) {
      const response = await call(request);
      if (response.type === "json") return response.value;
      if (response.type !== "bytes") throw new Error(`${request.path} needs a connection of its own`);
      const text = typeof response.body === "string" ? response.body : Buffer.from(response.body).toString();
      return response.headers["content-type"]?.includes("json") ? JSON.parse(text) : text;
    },

    async *stream(request) {
      const response = await call(request);
      if (response.type !== "watch") throw new Error(`${request.path} cannot be watched`);
      for await (const batch of response.batches) yield* batch;
    },

    close() {},
  };
}

/** In this process only a user with every right may impersonate another. */
function actingUser(user: User, { headers }: ClientRequest): User {
  if (headers?.["impersonate-user"] === undefined) return user;
  if (!headers["impersonate-user"] || !user.groups.includes(MASTERS))
    throw statusError("Forbidden", `User "${user.name}" cannot impersonate "${headers["impersonate-user"]}"`);
  return impersonate(user, new Map(Object.entries(headers).map(([name, value]) => [name, [value].flat()])), () => {});
}
