import { AUTHENTICATED, BUILD_CONTROLLER, CONTROLLERS, MASTERS } from "../api/auth/identities.ts";
import { type Handler, inProcessTransport } from "../api/in-process.ts";
import { Client } from "../client/client.ts";
import { Build } from "../model/generated/openshift-build-v1.ts";
import type { LoopEnvironment } from "../reconcile/loop.ts";

/** Who the controllers are to the API. Admission knows these names, and judges their pods by them. */
export function controllerClients(handle: Handler, signal: AbortSignal): Pick<LoopEnvironment, "client" | "actors"> {
  const clientOf = (name: string): Client =>
    new Client(inProcessTransport(handle, { name, groups: [MASTERS, AUTHENTICATED] }, "underway", signal));
  return { client: clientOf(CONTROLLERS), actors: new Map([[Build, clientOf(BUILD_CONTROLLER)]]) };
}
