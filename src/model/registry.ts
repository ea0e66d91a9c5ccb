// Where the integrated registry is.
import { REGISTRY_HOST } from "./image-streams.ts";
import type { ObjectKey } from "./object.ts";

export const REGISTRY_SERVICE: ObjectKey = { namespace: "openshift-image-registry", name: "image-registry" };
export const REGISTRY_PORT = 5000;

/** What the server's certificate names it, and pull secrets with a port. */
export const REGISTRY_NAME = REGISTRY_HOST.replace(/:\d+$/, "");
export const REGISTRY_HOSTS: readonly string[] = [REGISTRY_HOST, `${REGISTRY_NAME}.cluster.local:${REGISTRY_PORT}`];
