import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../../../model/generated/admissionregistration-v1.ts";
import type { Resource } from "../../../model/object.ts";
import type { ApiContext } from "../../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "../admission.ts";
import { isAdmissionConfiguration } from "../matching.ts";

let dispatch: Promise<typeof import("./dispatch.ts")> | undefined;

/** A cluster without webhooks loads nothing, and awaits nothing. */
function calling(resource: Resource<MutatingWebhookConfiguration>, phase: "callMutating" | "callValidating") {
  return (request: AdmissionRequest, context: ApiContext): Promise<void> | undefined => {
    const configurations = context.table(resource);
    // No webhook can answer before the server does, so what the server needs in order to start is not put to them.
    if (configurations.size === 0 || context.isStarting || isAdmissionConfiguration(request)) return undefined;
    return (dispatch ??= import("./dispatch.ts")).then((loaded) =>
      loaded[phase](configurations.all(), request, context),
    );
  };
}

export const mutatingWebhooks: AdmissionPlugin = {
  name: "MutatingAdmissionWebhook",
  mutate: calling(MutatingWebhookConfiguration, "callMutating"),
};

export const validatingWebhooks: AdmissionPlugin = {
  name: "ValidatingAdmissionWebhook",
  validate: calling(ValidatingWebhookConfiguration, "callValidating"),
};
