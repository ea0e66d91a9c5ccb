// Which Route has a host. The oldest claim wins, and its namespace then owns the host with all of its paths.
import { Secret } from "../../model/generated/core-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { keyPairProblem, materialIn, tlsProblems } from "../../model/route-tls.ts";
import { bySeniority, domainOf, isWildcard } from "../../model/routes.ts";
import type { Index } from "../../model/table.ts";
import type { World } from "../../reconcile/world.ts";

export interface Refusal {
  readonly reason: string;
  readonly message: string;
}

export interface Claims {
  hostOf(route: Route): string;
  refusalOf(route: Route, world: World): Refusal | undefined;
}

export function claimsUnder(appsDomain: string): Claims {
  const hostOf = ({ spec }: Route): string => spec.host || `${spec.subdomain}.${appsDomain}`;
  const byHost: Index<Route> = (route) => [isWildcard(route) ? `*.${domainOf(hostOf(route))}` : hostOf(route)];
  const byDomain: Index<Route> = (route) => [domainOf(hostOf(route))];

  function rivalsOf(route: Route, world: World): Route[] {
    const host = hostOf(route);
    const overlapping = isWildcard(route)
      ? world.lookup(Route, byDomain, domainOf(host))
      : [host, `*.${domainOf(host)}`].flatMap((name) => world.lookup(Route, byHost, name));
    const isSamePlace = (other: Route): boolean =>
      isWildcard(other) === isWildcard(route) && (other.spec.path || "/") === (route.spec.path || "/");
    return overlapping
      .filter((other) => other.metadata.uid !== route.metadata.uid && bySeniority(other, route) < 0)
      .filter((other) => other.metadata.namespace !== route.metadata.namespace || isSamePlace(other));
  }

  function unfitness(route: Route, world: World): Refusal | undefined {
    const domain = domainOf(hostOf(route));
    if (isWildcard(route) && (domain === appsDomain || !domain.includes(".")))
      return { reason: "RouteNotAdmitted", message: `no project may have all of *.${domain}` };
    const problems = tlsProblems(route.spec.tls);
    if (problems.length > 0) return { reason: "ExtendedValidationFailed", message: problems.join("; ") };
    const name = route.spec.tls?.externalCertificate?.name;
    if (!name) return undefined;
    const secret = world.get(Secret, { namespace: route.metadata.namespace, name });
    const problem =
      secret?.type === "kubernetes.io/tls"
        ? keyPairProblem(materialIn(secret))
        : "it does not exist, or is not of the type kubernetes.io/tls";
    return problem
      ? { reason: "ExternalCertificateValidationFailed", message: `Secret ${name}: ${problem}` }
      : undefined;
  }

  function refusalOf(subject: Route, world: World): Refusal | undefined {
    // Only an admitted Route holds a host. Rivals are always older, so this ends.
    const known = new Map<Route, Refusal | undefined>();
    const judge = (route: Route): Refusal | undefined => {
      if (!known.has(route)) known.set(route, unfitness(route, world) ?? conflict(route));
      return known.get(route);
    };
    const conflict = (route: Route): Refusal | undefined => {
      const holder = rivalsOf(route, world)
        .toSorted(bySeniority)
        .find((rival) => !judge(rival));
      if (!holder) return undefined;
      const isNeighbour = holder.metadata.namespace === route.metadata.namespace;
      const who = isNeighbour ? `route ${holder.metadata.name}` : "a route in another namespace";
      return { reason: "HostAlreadyClaimed", message: `${who} already exposes ${hostOf(route)} and is older` };
    };
    return judge(subject);
  }

  return { hostOf, refusalOf };
}
