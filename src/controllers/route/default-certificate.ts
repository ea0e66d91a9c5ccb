import { Namespace, Secret } from "../../model/generated/core-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { DEFAULT_CERTIFICATE, ROUTER_NAMESPACE } from "../../model/routes.ts";
import type { Credential } from "../../model/x509.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { keepIssued } from "./issuing.ts";

/** Marks the Secret as this controller's. One without it is the administrator's own, and is left alone. */
const ISSUED = "underway.dev/issued-by-cluster";

/** Keeps the router's wildcard certificate, from when the first Route exists. */
export function defaultCertificateController(authority: Credential, appsDomain: string): Controller<Namespace> {
  const metadata = { ...DEFAULT_CERTIFICATE, annotations: { [ISSUED]: "true" } };
  return {
    name: "router-certificate-controller",
    resource: Namespace,
    waitCondition: "RouterCertificateWaiting",
    selects: (namespace) => namespace.metadata.name === ROUTER_NAMESPACE,

    decide(_namespace, world) {
      const secret = world.get(Secret, DEFAULT_CERTIFICATE);
      // Routes are read only while it is missing, or a change of any would have the certificate checked again.
      if (!secret && world.list(Route).length === 0) return {};
      if (secret && !secret.metadata.annotations?.[ISSUED]) return {};
      return keepIssued({ authority, dnsNames: [`*.${appsDomain}`], metadata }, secret, world.nowMs);
    },
  };
}
