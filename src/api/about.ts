// What the server says about itself.
import { KUBERNETES_VERSION } from "../model/version.ts";
import type { Endpoint } from "./context.ts";
import { json, text, type ApiRequest } from "./exchange.ts";

export const version: Endpoint = ({ path }) => {
  if (path !== "/version" && path !== "/version/") return undefined;
  const [, major, minor] = /^v(\d+)\.(\d+)/.exec(KUBERNETES_VERSION) ?? [];
  return json({
    major,
    minor,
    emulationMajor: major,
    emulationMinor: minor,
    gitVersion: KUBERNETES_VERSION,
    gitCommit: "",
    gitTreeState: "",
    buildDate: "",
    goVersion: "",
    compiler: `node${process.versions.node}`,
    platform: `${process.platform}/${process.arch === "x64" ? "amd64" : process.arch}`,
  });
};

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
