import type { UserInfo } from "../model/generated/authentication-v1.ts";
import type { Client } from "./client.ts";
import type { ClientRequest } from "./transport.ts";

/** Sends requests that are authorized and admitted as another user's. The client needs the right to impersonate. */
export function actingAs({ username = "", uid, groups = [], extra = {} }: UserInfo, client: Client): Client["request"] {
  const headers = {
    "impersonate-user": username,
    ...(uid && { "impersonate-uid": uid }),
    ...(groups.length > 0 && { "impersonate-group": groups }),
    ...Object.fromEntries(
      Object.entries(extra).map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values]),
    ),
  };
  return <Answer>(request: ClientRequest) =>
    client.request<Answer>({ ...request, headers: { ...request.headers, ...headers } });
}
