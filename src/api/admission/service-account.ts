import { Namespace, Pod, type PodSpec, ServiceAccount, type Volume } from "../../model/generated/core-v1.ts";
import { clone } from "../../model/json.ts";
import { randomSuffix } from "../../model/names.ts";
import { keyOf } from "../../model/object.ts";
import { podInputs } from "../../model/pod.ts";
import { isProject } from "../../model/projects.ts";
import { SERVICE_CA_CONFIG_MAP, SERVICE_CA_KEY } from "../../model/routes.ts";
import { isStatus } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import { MOUNTED_TOKEN_SECONDS } from "../resources/core/service-account.ts";
import type { AdmissionPlugin, AdmissionRequest } from "./admission.ts";
import { creates, refusal, writes } from "./requests.ts";

const MOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount";
const VOLUME_PREFIX = "kube-api-access-";

/** Gives each pod a service account that exists, with its token and its pull secrets. */
export const serviceAccount: AdmissionPlugin = {
  name: "ServiceAccount",

  async mutate(request, context) {
    if (!creates(request, Pod) || !request.object.spec || isMirrorPod(request.object)) return;
    const { spec } = request.object;
    spec.serviceAccountName ||= "default";
    spec.serviceAccount = spec.serviceAccountName;
    if (spec.serviceAccountName === "default") await ensureDefaultAccount(request, context);
    const account = accountOf(spec, request, context);
    const namespace = context.table(Namespace).get(request.namespace ?? "");
    const isInProject = namespace !== undefined && isProject(namespace);
    if (spec.automountServiceAccountToken ?? account?.automountServiceAccountToken ?? true)
      mountToken(spec, isInProject);
    if (account?.imagePullSecrets) spec.imagePullSecrets ??= clone(account.imagePullSecrets);
  },

  validate(request, context) {
    if (!writes(request, Pod, "ephemeralcontainers") || !request.object.spec) return;
    if (request.operation === "UPDATE" && !request.subresource) return;
    const { spec } = request.object;
    if (isMirrorPod(request.object)) {
      const hasToken = spec.volumes?.some(({ projected }) =>
        projected?.sources?.some((source) => source.serviceAccountToken),
      );
      if (spec.serviceAccountName || hasToken)
        throw refusal(request, "a mirror pod may not reference service accounts");
      if (podInputs(spec).secrets.size > 0) throw refusal(request, "a mirror pod may not reference secrets");
      return;
    }
    const account = accountOf(spec, request, context);
    if (account?.metadata.annotations?.["kubernetes.io/enforce-mountable-secrets"] !== "true") return;
    const listed = [...(account.secrets ?? []), ...(account.imagePullSecrets ?? [])].map(({ name }) => name);
    const stray = [...podInputs(spec).secrets].find((name) => !listed.includes(name));
    if (stray) {
      const cause = `secret "${stray}" is not allowed because service account ${account.metadata.name} does not reference that secret`;
      throw refusal(request, cause);
    }
  },
};

export function isMirrorPod({ metadata }: Pod): boolean {
  return metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;
}

/** A pod may follow its namespace more closely than the controller that makes this account does. */
async function ensureDefaultAccount({ namespace, dryRun }: AdmissionRequest, context: ApiContext): Promise<void> {
  const metadata = { namespace, name: "default" };
  if (dryRun || context.table(ServiceAccount).get(keyOf(metadata))) return;
  try {
    await context.client.create(ServiceAccount, { metadata });
  } catch (error) {
    if (!isStatus(error, "AlreadyExists")) throw error;
  }
}

/** Undefined only for a default account that is about to exist. */
function accountOf(spec: PodSpec, request: AdmissionRequest, context: ApiContext): ServiceAccount | undefined {
  const name = spec.serviceAccountName ?? "";
  const key = keyOf({ namespace: request.namespace, name });
  const account = context.table(ServiceAccount).get(key);
  if (account || name === "default") return account;
  throw refusal(request, `error looking up service account ${key}: serviceaccount "${name}" not found`);
}

function mountToken(spec: PodSpec, isInProject: boolean): void {
  const existing = spec.volumes?.find(({ name }) => name.startsWith(VOLUME_PREFIX));
  const name = existing?.name ?? VOLUME_PREFIX + randomSuffix();
  const lacking = [...(spec.initContainers ?? []), ...(spec.containers ?? [])].filter(
    ({ volumeMounts }) => !volumeMounts?.some(({ mountPath }) => mountPath === MOUNT_PATH),
  );
  for (const container of lacking)
    (container.volumeMounts ??= []).push({ name, readOnly: true, mountPath: MOUNT_PATH });
  if (!existing && lacking.length > 0) (spec.volumes ??= []).push(tokenVolume(name, isInProject));
}

function tokenVolume(name: string, isInProject: boolean): Volume {
  // Optional, so that no pod waits for it.
  const serviceCa = {
    name: SERVICE_CA_CONFIG_MAP,
    items: [{ key: SERVICE_CA_KEY, path: SERVICE_CA_KEY }],
    optional: true,
  };
  const sources = [
    { serviceAccountToken: { expirationSeconds: MOUNTED_TOKEN_SECONDS, path: "token" } },
    { configMap: { name: "kube-root-ca.crt", items: [{ key: "ca.crt", path: "ca.crt" }] } },
    {
      downwardAPI: { items: [{ path: "namespace", fieldRef: { apiVersion: "v1", fieldPath: "metadata.namespace" } }] },
    },
    ...(isInProject ? [{ configMap: serviceCa }] : []),
  ];
  return { name, projected: { sources, defaultMode: 0o644 } };
}
