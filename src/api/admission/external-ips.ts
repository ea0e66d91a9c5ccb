// An external IP draws the whole cluster's traffic for that address to a Service. The right to add one is OpenShift's.
import { Service } from "../../model/generated/core-v1.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { refusal, writes } from "./requests.ts";

const RIGHT = { verb: "create", group: "network.openshift.io", resource: "service", subresource: "externalips" };

export const externalIps: AdmissionPlugin = {
  name: "ExternalIPRanger",
  validate(request, { auth }) {
    if (!writes(request, Service)) return;
    const added = request.object.spec.externalIPs?.find((ip) => !request.oldObject?.spec.externalIPs?.includes(ip));
    if (added === undefined || auth.authorize(request.user, { ...RIGHT, version: "v1" }).allowed) return;
    const right = `${RIGHT.resource}/${RIGHT.subresource} in ${RIGHT.group}`;
    throw refusal(request, `spec.externalIPs: only one who may create ${right} may add ${added}`);
  },
};
