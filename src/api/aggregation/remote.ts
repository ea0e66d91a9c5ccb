// How this server speaks to an aggregated one: as the front proxy, naming the user in headers.
import type { OutgoingHttpHeaders } from "node:http";
import type { APIService } from "../../model/generated/apiregistration-v1.ts";
import { AUTHENTICATED, MASTERS } from "../auth/identities.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import type { Destination } from "../webhook-call.ts";

/** Who asks for discovery and OpenAPI documents. */
export const AGGREGATOR: User = { name: "system:kube-aggregator", groups: [MASTERS, AUTHENTICATED] };

export function destinationOf({ spec }: APIService, { settings }: ApiContext): Destination {
  const { service, caBundle, insecureSkipTLSVerify } = spec;
  return { service, caBundle, insecureSkipTLSVerify, identity: settings.frontProxy };
}

/** Node writes a header's characters as single bytes. */
const asBytes = (text: string): string => Buffer.from(text).toString("latin1");

export function identityHeaders({ name, uid, groups, extra = {} }: User): OutgoingHttpHeaders {
  const extras = Object.entries(extra).map(([key, values]) => [
    `x-remote-extra-${encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29")}`,
    values.map(asBytes),
  ]);
  return {
    "x-remote-user": asBytes(name),
    ...(uid && { "x-remote-uid": asBytes(uid) }),
    "x-remote-group": groups.map(asBytes),
    ...(Object.fromEntries(extras) as OutgoingHttpHeaders),
  };
}
