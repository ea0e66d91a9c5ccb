// Finds the Route for a host and a path, and the certificate for a host.
import { createSecureContext, type SecureContext } from "node:tls";
import type { Secret } from "../../model/generated/core-v1.ts";
import type { Route } from "../../model/generated/openshift-route-v1.ts";
import { type Log, messageOf } from "../../model/log.ts";
import { keyOf, type ObjectKey } from "../../model/object.ts";
import { type KeyMaterial, materialIn } from "../../model/route-tls.ts";
import { admittedHost, bySeniority, DEFAULT_CERTIFICATE, domainOf, isWildcard } from "../../model/routes.ts";
import type { Index, ReadonlyTable } from "../../model/table.ts";
import type { Idling } from "../idling/index.ts";
import { Site, type SiteFacts } from "./site.ts";

export interface RouterFacts extends SiteFacts {
  readonly log: Log;
  readonly routes: ReadonlyTable<Route>;
  secret(key: ObjectKey): Secret | undefined;
  readonly hold?: Idling["hold"];
}

const byAdmittedHost: Index<Route> = (route) => {
  const host = admittedHost(route);
  return host ? [isWildcard(route) ? `*.${domainOf(host)}` : host] : [];
};

export class Sites {
  readonly #facts: RouterFacts;
  readonly #sites = new WeakMap<Route, Site>();
  readonly #hosts = new WeakMap<readonly Route[], readonly Site[]>();
  readonly #contexts = new WeakMap<Route | Secret, SecureContext | undefined>();

  constructor(facts: RouterFacts) {
    this.#facts = facts;
  }

  /** The host's own Routes come before its domain's wildcards, and longer paths before shorter. */
  find(host: string, fits: (site: Site) => boolean): Site | undefined {
    return this.#at(host).find(fits) ?? this.#at(`*.${domainOf(host)}`).find(fits);
  }

  /** The certificate of any of the host's Routes, or else the default one. */
  contextFor(host: string): SecureContext | undefined {
    const own = this.find(host, ({ route }) => this.#contextOfRoute(route) !== undefined);
    return own ? this.#contextOfRoute(own.route) : this.#contextInSecret(DEFAULT_CERTIFICATE);
  }

  #at(name: string): readonly Site[] {
    const routes = this.#facts.routes.lookup(byAdmittedHost, name);
    let sites = this.#hosts.get(routes);
    if (sites) return sites;
    // While a host changes hands, or if a status was forged, two namespaces can seem to have it.
    const ranked = routes.toSorted(bySeniority);
    sites = ranked
      .filter(({ metadata }) => metadata.namespace === ranked[0]?.metadata.namespace)
      .map((route) => this.#siteOf(route))
      .toSorted((a, b) => b.path.length - a.path.length);
    this.#hosts.set(routes, sites);
    return sites;
  }

  #siteOf(route: Route): Site {
    const site = this.#sites.get(route) ?? new Site(route, this.#facts);
    this.#sites.set(route, site);
    return site;
  }

  #contextOfRoute(route: Route): SecureContext | undefined {
    const { certificate, key, caCertificate = "", externalCertificate } = route.spec.tls ?? {};
    const name = externalCertificate?.name;
    if (name) return this.#contextInSecret({ namespace: route.metadata.namespace, name });
    if (!certificate) return undefined;
    return this.#context(route, () => ({ certificate: `${certificate}\n${caCertificate}`, key }));
  }

  #contextInSecret(key: ObjectKey): SecureContext | undefined {
    const secret = this.#facts.secret(key);
    return secret && this.#context(secret, () => materialIn(secret));
  }

  #context(source: Route | Secret, material: () => KeyMaterial): SecureContext | undefined {
    if (this.#contexts.has(source)) return this.#contexts.get(source);
    this.#contexts.set(source, undefined);
    try {
      const { certificate, key } = material();
      this.#contexts.set(source, createSecureContext({ cert: certificate, key: key || certificate }));
    } catch (error) {
      const fields = { kind: source.kind, name: keyOf(source.metadata), error: messageOf(error) };
      this.#facts.log.warn("the router cannot use a certificate", fields);
    }
    return this.#contexts.get(source);
  }
}

/** A Route's path matches whole segments: `/shop` takes `/shop/cart` and `/shop?x`, but not `/shopping`. */
export function isUnder(url: string, path: string): boolean {
  if (!url.startsWith(path)) return false;
  const next = url[path.length];
  return next === undefined || next === "/" || next === "?" || path.endsWith("/");
}
