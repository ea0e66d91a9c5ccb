// The server follows a Service to a webhook or an aggregated API, and whoever may edit that Service chooses where it
// leads. So only one who could have named loopback in a webhook's URL may make a Service an alias of it.
import { namesLoopback } from "../../model/dial.ts";
import { ValidatingWebhookConfiguration } from "../../model/generated/admissionregistration-v1.ts";
import { Service } from "../../model/generated/core-v1.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { refusal, writes } from "./requests.ts";

function aliasOf(service: Service | undefined): string {
  return (service?.spec.type === "ExternalName" && service.spec.externalName) || "";
}

export const loopbackAliases: AdmissionPlugin = {
  name: "LoopbackAliases",
  validate(request, { auth }) {
    if (!writes(request, Service)) return;
    const alias = aliasOf(request.object);
    if (!namesLoopback(alias) || alias === aliasOf(request.oldObject)) return;
    const { group, version, plural: resource } = ValidatingWebhookConfiguration;
    if (!auth.authorize(request.user, { verb: "create", group, version, resource }).allowed)
      throw refusal(request, `spec.externalName: only one who may create ${resource} may name ${alias}`);
  },
};
