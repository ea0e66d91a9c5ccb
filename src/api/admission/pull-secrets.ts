import { Pod, ServiceAccount } from "../../model/generated/core-v1.ts";
import { listPullSecret, pullSecretName } from "../registry/pull-secrets.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { creates, writes } from "./requests.ts";

/** Names an account's registry Secret from the first instant, in the account and in its pods. The Secret follows. */
export const pullSecrets: AdmissionPlugin = {
  name: "RegistryPullSecrets",

  mutate(request, context) {
    const { namespace } = request;
    if (writes(request, ServiceAccount)) {
      const account = request.object.metadata.name;
      const name = account && pullSecretName(namespace, account, context);
      if (name) listPullSecret(request.object, name);
    } else if (creates(request, Pod) && request.object.spec?.serviceAccountName) {
      const { spec } = request.object;
      const name = pullSecretName(namespace, spec.serviceAccountName ?? "", context);
      if (name) spec.imagePullSecrets ??= [{ name }];
    }
  },
};
