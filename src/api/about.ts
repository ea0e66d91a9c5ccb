// What the server says about itself.
import { versionInfo } from "../model/version.ts";
import type { Endpoint } from "./context.ts";
import { json, text, type ApiRequest } from "./exchange.ts";

export const version: Endpoint = ({ path }) =>
  path === "/version" || path === "/version/" ? json(versionInfo()) : undefined;

/** The one request that a server answers while it cannot reach its store, since restarting it would not help. */
export function isLivenessCheck({ path }: ApiRequest): boolean {
  return path === "/livez" || path === "/livez/ping";
}

/** The server listens only once it is ready, so a request that gets this far finds it healthy, until it begins to stop. */
export const health: Endpoint = ({ path }, { signal }) => {
  if (!/^\/(healthz|livez|readyz)(\/ping)?\/?$/.test(path)) return undefined;
  return signal.aborted ? text("shutting down", 503) : text("ok");
};

export const index: Endpoint = ({ path }) =>
  path === "/"
    ? json({
        paths: ["/api", "/apis", "/healthz", "/livez", "/metrics", "/openapi/v2", "/openapi/v3", "/readyz", "/version"],
      })
    : undefined;
