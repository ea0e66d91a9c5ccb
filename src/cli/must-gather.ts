// `/usr/bin/gather` in the pod of `oc adm must-gather`, which copies out what is left in /must-gather.
import { withContext } from "../why/read/live.ts";
import { gatherInto } from "./gather.ts";
import { exitWith } from "./output.ts";

const { KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT } = process.env;
const dir = "/var/run/secrets/kubernetes.io/serviceaccount";
const context = {
  server: new URL(`https://${KUBERNETES_SERVICE_HOST}:${KUBERNETES_SERVICE_PORT}`),
  namespace: "default",
  cluster: { dir, fields: { "certificate-authority": "ca.crt" } },
  user: { dir, fields: { tokenFile: "token" } },
};

await withContext(context, (connection) => gatherInto("/must-gather", connection)).catch(exitWith);
