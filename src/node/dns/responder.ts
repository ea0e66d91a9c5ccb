import { Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { parseCidr } from "../../model/ip.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { Forwarder } from "./forwarder.ts";
import {
  encodeQueryFor,
  encodeReply,
  parseQuery,
  parseReply,
  Rcode,
  type Query,
  type Reply,
  type Transport,
} from "./messages.ts";
import { isClusterName, resolve, resolveRouteHost, type Zone } from "./zone.ts";

/** Takes a query's bytes and gives the reply's, if it deserves one. */
export type Responder = (bytes: Buffer, transport: Transport) => Promise<Buffer | undefined>;

/** How long a query is held while an agent that has just started learns the Services. */
const LOADING_PATIENCE_MS = 2000;

export function createResponder(environment: NetworkEnvironment): Responder {
  const { settings, informers } = environment;
  const [services, slices] = [informers.of(Service), informers.of(EndpointSlice)];
  const zone: Zone = {
    services: services.table,
    slices: slices.table,
    domain: settings.clusterDomain.toLowerCase(),
    ranges: [settings.clusterCidr, settings.serviceCidr].map(parseCidr),
  };
  const forwarder = new Forwarder(environment);

  async function answer(query: Query, name: string, type: string): Promise<Reply> {
    const sources = [services, slices];
    await Promise.all(sources.map((source) => source.known(LOADING_PATIENCE_MS)));
    // Not NXDOMAIN, which clients would believe.
    if (!sources.every((source) => source.isKnown)) return { rcode: Rcode.serverFailure };

    const { exists, continueAt, ...records } = resolve(name, type, zone);
    const reply = { ...records, rcode: exists ? Rcode.ok : Rcode.noSuchName, isAuthoritative: true };
    if (continueAt === undefined) return { ...reply, answers: rotated(reply.answers) };
    // The alias is the answer even if its target cannot be looked up.
    const outside = await forwarder.ask(encodeQueryFor(continueAt, query), query.transport);
    if (!outside) return reply;
    const { answers = [], isTruncated } = parseReply(outside);
    return { ...reply, isTruncated, answers: [...reply.answers, ...answers] };
  }

  return async (bytes, transport) => {
    const query = parseQuery(bytes, transport);
    if (!query) return undefined;
    const { question, problem = Rcode.malformed } = query;
    if (!question) return encodeReply(query, { rcode: problem });
    if (isClusterName(question.name, zone))
      return encodeReply(query, await answer(query, question.name, question.type));
    const route = settings.router && resolveRouteHost(question, settings.router.appsDomain, settings.dnsAddress);
    if (route) return encodeReply(query, { answers: route, rcode: Rcode.ok, isAuthoritative: true });
    return (await forwarder.ask(bytes, transport)) ?? encodeReply(query, { rcode: Rcode.serverFailure });
  };
}

/** Most clients take the first address, so a headless Service's come in a changing order. Aliases stay in front. */
function rotated<T extends { type: string }>(answers: readonly T[]): T[] {
  const rest = answers.filter(({ type }) => type !== "CNAME");
  const start = Math.floor(Math.random() * rest.length);
  return [...answers.filter(({ type }) => type === "CNAME"), ...rest.slice(start), ...rest.slice(0, start)];
}
