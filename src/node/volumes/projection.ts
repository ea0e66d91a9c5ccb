// The files of the volumes whose content comes from the API.
import { posix } from "node:path";
import {
  ConfigMap,
  type DownwardAPIVolumeFile,
  type KeyToPath,
  type Pod,
  Secret,
  ServiceAccount,
  type ServiceAccountTokenProjection,
  type Volume,
  type VolumeProjection,
} from "../../model/generated/core-v1.ts";
import type { ObjectKey, Resource } from "../../model/object.ts";
import { allContainers } from "../../model/pod.ts";
import { awaiting } from "../../reconcile/wait.ts";
import { podField, resourceField } from "../environment/downward.ts";
import { Blocked, required } from "../environment/inputs.ts";
import type { ProjectedFile, VolumeInputs } from "./volumes.ts";

const DEFAULT_MODE = 0o644;

/** A ConfigMap, Secret or downward API volume is a projected volume with one source. Undefined: it is none of these. */
export function projectedFiles(pod: Pod, volume: Volume, inputs: VolumeInputs): ProjectedFile[] | undefined {
  const { configMap, secret, downwardAPI, projected } = volume;
  const whole = projected ?? configMap ?? secret ?? downwardAPI;
  if (!whole) return undefined;
  const sources = projected
    ? (projected.sources ?? [])
    : [{ configMap, downwardAPI, secret: secret && { ...secret, name: secret.secretName } }];
  const files = sources.flatMap((source) => filesOf(pod, source, whole.defaultMode ?? DEFAULT_MODE, inputs));
  const groupRead = pod.spec.securityContext?.fsGroup === undefined ? 0 : 0o440;
  const checked = files.map((file) => ({ ...file, path: cleanPath(file.path), mode: (file.mode & 0o777) | groupRead }));
  return [...new Map(checked.map((file) => [file.path, file])).values()];
}

/** The API refuses such paths too, but a node does not stake its files on that. */
function cleanPath(path: string): string {
  const clean = posix.normalize(path).replace(/\/$/, "");
  if (path.startsWith("/") || clean === "." || clean.startsWith("..") || path.split("/").includes("..")) {
    throw new Blocked("InvalidPath", `invalid path: must be relative and must not contain '..': ${path}`);
  }
  return clean;
}

function filesOf(pod: Pod, source: VolumeProjection, mode: number, inputs: VolumeInputs): ProjectedFile[] {
  const { configMap, secret, downwardAPI, serviceAccountToken } = source;
  const key = { namespace: pod.metadata.namespace, name: (configMap ?? secret)?.name ?? "" };
  if (configMap) {
    const found = required(ConfigMap, key, inputs.configMap(key.name), configMap.optional);
    const data = new Map([...decoded(found?.data, "utf8"), ...decoded(found?.binaryData, "base64")]);
    return selected(ConfigMap, key, data, configMap, mode);
  }
  if (secret) {
    const found = required(Secret, key, inputs.secret(key.name), secret.optional);
    return selected(Secret, key, new Map(decoded(found?.data, "base64")), secret, mode);
  }
  if (downwardAPI) return (downwardAPI.items ?? []).map((item) => downwardFile(pod, item, mode, inputs));
  if (serviceAccountToken) return [tokenFile(pod, serviceAccountToken, mode, inputs)];
  const [type] = Object.keys(source);
  if (type) throw new Blocked("VolumeTypeUnsupported", `this node cannot project a ${type}`);
  return [];
}

function decoded(data: Record<string, string> | undefined, encoding: BufferEncoding): [string, Buffer][] {
  return Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, encoding)]);
}

function selected(
  resource: Resource,
  object: ObjectKey,
  data: ReadonlyMap<string, Buffer>,
  { items, optional }: { items?: KeyToPath[]; optional?: boolean },
  defaultMode: number,
): ProjectedFile[] {
  if (!items?.length) return [...data].map(([path, content]) => ({ path, content, mode: defaultMode }));
  return items.flatMap(({ key, path, mode = defaultMode }) => {
    const content = data.get(key);
    if (content) return [{ path, content, mode }];
    if (optional) return [];
    const message =
      resource === Secret
        ? `references non-existent secret key: ${key}`
        : `configmap references non-existent config key: ${key}`;
    throw new Blocked(`${resource.kind}KeyMissing`, message, [awaiting(resource, object)]);
  });
}

function downwardFile(pod: Pod, item: DownwardAPIVolumeFile, mode: number, inputs: VolumeInputs): ProjectedFile {
  const text = item.resourceFieldRef
    ? resourceField(pod, item.resourceFieldRef, inputs)
    : podField(pod, item.fieldRef?.fieldPath ?? "", inputs);
  return { path: item.path, content: Buffer.from(text), mode: item.mode ?? mode };
}

/** A token is hidden from other users whenever the pod says who it runs as. */
function tokenFile(pod: Pod, source: ServiceAccountTokenProjection, mode: number, inputs: VolumeInputs): ProjectedFile {
  const token = inputs.token(source);
  if (token.state !== "present") {
    const name = pod.spec.serviceAccountName ?? "default";
    const on = [awaiting(ServiceAccount, { namespace: pod.metadata.namespace, name })];
    if (token.state === "loading") throw new Blocked("TokenLoading", "the token has not been issued yet", on);
    if (token.state === "unreadable") throw new Blocked("TokenRefused", `failed to fetch token: ${token.problem}`, on);
    throw new Blocked("ServiceAccountMissing", `failed to fetch token: serviceaccounts "${name}" not found`, on);
  }
  const { runAsUser, fsGroup } = pod.spec.securityContext ?? {};
  const users = new Set(allContainers(pod.spec).map((container) => container.securityContext?.runAsUser ?? runAsUser));
  const uid = users.size === 1 ? [...users][0] : undefined;
  const isPrivate = uid !== undefined || fsGroup !== undefined;
  return { path: source.path, content: Buffer.from(token.value), mode: isPrivate ? 0o600 : mode, uid };
}
