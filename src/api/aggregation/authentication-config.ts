import { ConfigMap } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { keyOf } from "../../model/object.ts";
import { isStatus } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";

export const AUTHENTICATION_CONFIG = { namespace: "kube-system", name: "extension-apiserver-authentication" };

/** Tells aggregated API servers which client certificates to trust, and in which headers this server names the user. */
export async function publishAuthenticationConfig(context: ApiContext): Promise<void> {
  const data = {
    "client-ca-file": context.settings.caCert,
    "requestheader-client-ca-file": context.settings.frontProxy.caCert,
    "requestheader-allowed-names": "[]",
    "requestheader-username-headers": '["X-Remote-User"]',
    "requestheader-uid-headers": '["X-Remote-Uid"]',
    "requestheader-group-headers": '["X-Remote-Group"]',
    "requestheader-extra-headers-prefix": '["X-Remote-Extra-"]',
  };
  const stored = context.table(ConfigMap).get(keyOf(AUTHENTICATION_CONFIG));
  try {
    if (!stored) await context.client.create(ConfigMap, { metadata: { ...AUTHENTICATION_CONFIG }, data });
    else if (!equal(stored.data, data))
      await context.change(ConfigMap, stored.metadata, (map) => void (map.data = data));
  } catch (error) {
    // Another server that starts at the same time has stored the same.
    if (!isStatus(error, "AlreadyExists")) throw error;
  }
}
