import { DEFAULT_APPS_DOMAIN } from "../../model/routes.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import type { ControllerSettings } from "../index.ts";
import { routeController } from "./controller.ts";
import { defaultCertificateController } from "./default-certificate.ts";

export function startRouteControllers(environment: LoopEnvironment, settings: ControllerSettings): void {
  const { appsDomain = DEFAULT_APPS_DOMAIN, caCert, caKey } = settings;
  runController(routeController(appsDomain), environment);
  runController(defaultCertificateController({ cert: caCert, key: caKey }, appsDomain), environment);
}
