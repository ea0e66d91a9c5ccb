import { DEFAULT_APPS_DOMAIN } from "../../model/routes.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import type { ControllerSettings } from "../index.ts";
import { ingressController } from "../ingress/controller.ts";
import { serviceAuthorityController } from "../service-ca/authority.ts";
import { bundleInjectors, bundlePublisher } from "../service-ca/bundles.ts";
import { servingCertificateController } from "../service-ca/serving-certificates.ts";
import { routeController } from "./controller.ts";
import { defaultCertificateController } from "./default-certificate.ts";

/** Routes, the Ingresses that become Routes, and the service CA. */
export function startRouteControllers(environment: LoopEnvironment, settings: ControllerSettings): void {
  const { appsDomain = DEFAULT_APPS_DOMAIN, clusterDomain = "cluster.local", caCert, caKey } = settings;
  runController(serviceAuthorityController, environment);
  runController(bundlePublisher, environment);
  for (const injector of bundleInjectors) runController(injector, environment);
  runController(servingCertificateController(clusterDomain), environment);
  runController(ingressController(appsDomain), environment);
  runController(routeController(appsDomain), environment);
  runController(defaultCertificateController({ cert: caCert, key: caKey }, appsDomain), environment);
}
