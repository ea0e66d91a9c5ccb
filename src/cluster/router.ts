// Where the router is published. All local nodes accept from one pair of sockets, which their supervisors hold: so
// the ports outlive any agent and any one node, and no connection passes through the server.
import { closeSync, statSync, watch } from "node:fs";
import { duplicateFrom } from "../linux/descriptors.ts";
import { hasCode } from "../linux/libc.ts";
import { openListener } from "../linux/sockets.ts";
import { LOOPBACK } from "../model/load-balancer.ts";
import { type PerScheme, type RouterSettings, type Scheme, USUAL_PORTS } from "../node/router/settings.ts";
import type { Daemon } from "./daemon.ts";
import type { ClusterDir } from "./directory.ts";
import { faultOf, soundNodes } from "./faults.ts";
import { type ClusterSettings, readSettings, type RouterWishes } from "./settings.ts";
import { descriptorPath, Inherited, supervisorOf } from "./supervisor.ts";

/** The next best, for a cluster that may not have the usual ones. */
const ROOTLESS_PORTS: PerScheme = { http: 8080, https: 8443 };

export interface RouterSockets {
  readonly descriptors: PerScheme;
  readonly ports: Pick<ClusterSettings, "httpPort" | "httpsPort">;
}

/** A supervisor from before there was a router has none. */
function holdsSockets(pid: number): boolean {
  return statSync(descriptorPath(Inherited.agent.router.https, pid), { throwIfNoEntry: false })?.isSocket() ?? false;
}

/** Those that a running node has, or else new ones. A port that is `wished` for has no substitute. */
export function openRouterSockets(dir: ClusterDir, settings: ClusterSettings, wished: RouterWishes): RouterSockets {
  const { httpPort, httpsPort, routerAddress = LOOPBACK } = settings;
  const holder = settings.nodes.map(({ name }) => supervisorOf(dir, name)?.pid).find((pid) => pid && holdsSockets(pid));
  if (holder) {
    const { http, https } = Inherited.agent.router;
    const descriptors = { http: duplicateFrom(holder, http), https: duplicateFrom(holder, https) };
    return { descriptors, ports: { httpPort, httpsPort } };
  }
  const open = (scheme: Scheme): ReturnType<typeof openListener> => {
    const [last, wish] = [settings[`${scheme}Port`], wished[`${scheme}Port`]];
    const usual = [USUAL_PORTS[scheme], ...(settings.rootless ? [ROOTLESS_PORTS[scheme]] : [])];
    for (const port of wish ? [wish] : [last, ...usual, 0]) {
      try {
        if (port !== settings.apiPort) return openListener(undefined, routerAddress, port);
      } catch (error) {
        if (hasCode(error, "EADDRNOTAVAIL"))
          throw new Error(`This machine has no address ${routerAddress}; name another with --router-address.`);
        if (wish && hasCode(error, "EACCES"))
          throw new Error(`Port ${wish} needs root; name a higher one with --${scheme}-port.`);
        if (!hasCode(error, "EADDRINUSE", "EACCES")) throw error;
      }
    }
    throw new Error(
      `Port ${last} on ${routerAddress} is taken; free it, or leave out --${scheme}-port to get a free one.`,
    );
  };
  const http = open("http");
  try {
    const https = open("https");
    return { descriptors: { http: http.fd, https: https.fd }, ports: { httpPort: http.port, httpsPort: https.port } };
  } catch (error) {
    closeSync(http.fd);
    throw error;
  }
}

export function routerSettings(settings: ClusterSettings, usualAddress: string): RouterSettings {
  const { appsDomain, routerAddress = usualAddress, httpPort, httpsPort } = settings;
  return { appsDomain, address: routerAddress, ports: { http: httpPort, https: httpsPort } };
}

/** A node that is cut off leaves the connections to the others, as a load balancer's health check would have it. */
export function localRouterSettings({ name, dir, settings, signal }: Daemon): RouterSettings {
  const followDuty = (listener: (isOnDuty: boolean) => void): void => {
    const tell = (): void => listener(!faultOf(dir, name) || soundNodes(dir, readSettings(dir)).length === 0);
    watch(dir.run, { signal }, tell);
    tell();
  };
  const shared = holdsSockets(process.ppid) ? { descriptors: Inherited.agent.router, followDuty } : undefined;
  return { ...routerSettings(settings, LOOPBACK), shared };
}

/** With `*` for a Route's own part of the host. */
export function routeUrls({ appsDomain, httpPort, httpsPort }: ClusterSettings): string {
  const url = (scheme: Scheme, port: number): string =>
    `${scheme}://*.${appsDomain}${port === USUAL_PORTS[scheme] ? "" : `:${port}`}`;
  return `${url("http", httpPort)} and ${url("https", httpsPort)}`;
}
