// One version of one Route, ready to serve: its options, and its endpoints with their connections.
import { createHash } from "node:crypto";
import { Pool } from "undici";
import type { Clock } from "../../model/clock.ts";
import type { Route } from "../../model/generated/openshift-route-v1.ts";
import { keyOf } from "../../model/object.ts";
import { type Balance, optionsOf, type RouteOptions } from "../../model/route-options.ts";
import { type Candidate, choose } from "./balancer.ts";
import { type Destination, destinationsOf, type EndpointFacts } from "./endpoints.ts";
import { type HeaderAction, headerActionsOf } from "./headers.ts";

export const CONNECT_TIMEOUT_MS = 5000;
/** An endpoint that could not be reached is a last resort for this long. */
const SUSPECT_MS = 5000;
const MOST_TRIES = 4;
/** Below the 5 s after which many servers close an idle connection. */
const KEEP_ALIVE_MS = 4000;

export interface SiteFacts extends EndpointFacts {
  readonly clock: Clock;
  /** Changes whenever endpoints or the service CA may have. */
  revision(): number;
  serviceCa(): string | undefined;
}

export interface Endpoint extends Candidate {
  readonly address: string;
  readonly port: number;
  /** For re-encryption: the name that is asked for, and the CA that must have signed the answer. */
  readonly servername?: string;
  readonly ca?: string;
  suspectUntilMs: number;
  /** Needs no closing: once it is out of use its connections time out, and it is garbage. */
  pool?: Pool;
}

const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

export class Site {
  readonly route: Route;
  readonly path: string;
  readonly termination: string | undefined;
  readonly options: RouteOptions;
  readonly requestActions: readonly HeaderAction[];
  readonly responseActions: readonly HeaderAction[];
  readonly #facts: SiteFacts;
  readonly #balance: Balance;
  readonly #cookieName: string;
  readonly #cookiePattern: RegExp;
  #revision = -1;
  #endpoints = new Map<string, Endpoint>();
  #weighted: readonly Endpoint[] = [];
  #problem = "";

  constructor(route: Route, facts: SiteFacts) {
    const { path = "", tls, httpHeaders, alternateBackends } = route.spec;
    this.route = route;
    this.path = path;
    this.termination = tls?.termination;
    this.options = optionsOf(route).options;
    this.requestActions = headerActionsOf(httpHeaders?.actions?.request, "req");
    this.responseActions = headerActionsOf(httpHeaders?.actions?.response, "res");
    this.#facts = facts;
    const usual = this.termination === "passthrough" ? "source" : "random";
    this.#balance = this.options.balance ?? (alternateBackends?.length ? "roundrobin" : usual);
    this.#cookieName = this.options.cookieName ?? digest(keyOf(route.metadata));
    this.#cookiePattern = new RegExp(`(?:^|;) *${this.#cookieName.replaceAll(".", "\\.")}=(\\w+)`);
  }

  /** Why a new client cannot be served, if it cannot. */
  get problem(): string | undefined {
    this.#refresh();
    return this.#weighted.length > 0 ? undefined : this.#problem;
  }

  admits(client: string): boolean {
    return this.options.allowlist?.check(client, client.includes(":") ? "ipv6" : "ipv4") ?? true;
  }

  /** The endpoint that a client's cookie names, if it still serves. */
  stickyEndpoint(cookies: string | undefined): Endpoint | undefined {
    if (!cookies || !this.options.hasCookie) return undefined;
    this.#refresh();
    return this.#endpoints.get(this.#cookiePattern.exec(cookies)?.[1] ?? "");
  }

  cookieFor({ id }: Endpoint): string {
    const isOnlySecure = this.termination && this.route.spec.tls?.insecureEdgeTerminationPolicy !== "Allow";
    const attributes = isOnlySecure ? `; Secure; SameSite=${this.options.sameSite}` : "";
    return `${this.#cookieName}=${id}; path=/; HttpOnly${attributes}`;
  }

  /** An endpoint other than those that this client has `tried` in vain. */
  choose(client: string, tried: readonly Endpoint[]): Endpoint | undefined {
    if (tried.length >= MOST_TRIES) return undefined;
    this.#refresh();
    const nowMs = this.#facts.clock.nowMs();
    const left = tried.length > 0 ? this.#weighted.filter((each) => !tried.includes(each)) : this.#weighted;
    const sound = left.filter(({ suspectUntilMs }) => suspectUntilMs <= nowMs);
    return choose(sound.length > 0 ? sound : left, this.#balance, client);
  }

  suspect(endpoint: Endpoint): void {
    endpoint.suspectUntilMs = this.#facts.clock.nowMs() + SUSPECT_MS;
  }

  poolOf(endpoint: Endpoint): Pool {
    const { address, port, servername, ca } = endpoint;
    // As on OpenShift, a Route's own CA vouches for any name, and the service CA only for the Service's.
    const anyName = this.route.spec.tls?.destinationCACertificate ? { checkServerIdentity: () => undefined } : {};
    return (endpoint.pool ??= new Pool(`${servername ? "https" : "http"}://${address}:${port}`, {
      connect: { timeout: CONNECT_TIMEOUT_MS, ...(servername ? { servername, ca: ca ?? [], ...anyName } : {}) },
      keepAliveTimeout: KEEP_ALIVE_MS,
      headersTimeout: this.options.timeoutMs,
      bodyTimeout: this.options.timeoutMs,
      maxHeaderSize: 65_536,
    }));
  }

  #refresh(): void {
    if (this.#revision === this.#facts.revision()) return;
    this.#revision = this.#facts.revision();
    const { destinations, problem } = destinationsOf(this.route, this.#facts);
    const endpoints = destinations.map((destination) => this.#endpointAt(destination));
    this.#endpoints = new Map(endpoints.map((endpoint) => [endpoint.id, endpoint]));
    this.#weighted = endpoints.filter(({ weight }) => weight > 0);
    this.#problem = problem;
  }

  #endpointAt({ address, port, service, weight }: Destination): Endpoint {
    const { metadata, spec } = this.route;
    const id = digest(`${metadata.uid} ${service} ${address}:${port}`);
    const isEncrypted = this.termination === "reencrypt";
    const servername = isEncrypted ? `${service}.${metadata.namespace}.svc` : undefined;
    const ca = isEncrypted ? spec.tls?.destinationCACertificate || this.#facts.serviceCa() : undefined;
    const known = this.#endpoints.get(id);
    if (known && known.ca === ca) return Object.assign(known, { weight });
    return { id, address, port, servername, ca, weight, active: 0, credit: 0, suspectUntilMs: 0 };
  }
}
