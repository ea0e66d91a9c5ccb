import type {
  Container,
  DownwardAPIVolumeFile,
  LifecycleHandler,
  Pod,
  PodSpec,
  Probe,
  Volume,
} from "../../../../model/generated/core-v1.ts";
import { setOwn } from "../../../../model/json.ts";
import { allContainers, podResources } from "../../../../model/pod.ts";
import { defaultClaimSpec } from "../claim-spec.ts";
import { isHugePages, roundAmounts } from "../resource-lists.ts";
import { defaultSharedSources } from "../volume-sources.ts";

export const PROBES = ["livenessProbe", "readinessProbe", "startupProbe"] as const;

/** Whether an image is named by the tag `latest`, or by neither a tag nor a digest. */
function isLatest(image: string = ""): boolean {
  const [, path, tag, digest] =
    /^(?:[\w.-]+(?::\d+)?\/)?([a-z0-9][a-z0-9._/-]*)(?::([\w.-]+))?(@.+)?$/.exec(image) ?? [];
  const isValid = path !== undefined && path.length <= 255 && !/^[\da-f]{64}$/.test(image);
  return isValid && (tag === "latest" || (!tag && !digest));
}

function defaultHandler(handler: LifecycleHandler | undefined): void {
  if (!handler?.httpGet) return;
  handler.httpGet.path ??= "/";
  handler.httpGet.scheme ??= "HTTP";
}

function defaultProbe(probe: Probe | undefined): void {
  if (!probe) return;
  probe.timeoutSeconds ??= 1;
  probe.periodSeconds ??= 10;
  probe.successThreshold ??= 1;
  probe.failureThreshold ??= 3;
  if (probe.grpc) probe.grpc.service ??= "";
  defaultHandler(probe);
}

function defaultFieldRef(source: Pick<DownwardAPIVolumeFile, "fieldRef"> | undefined): void {
  if (source?.fieldRef) source.fieldRef.apiVersion ??= "v1";
}

function defaultContainer(container: Container): void {
  container.imagePullPolicy ??= isLatest(container.image) ? "Always" : "IfNotPresent";
  container.terminationMessagePath ??= "/dev/termination-log";
  container.terminationMessagePolicy ??= "File";
  for (const port of container.ports ?? []) port.protocol ??= "TCP";
  for (const variable of container.env ?? []) defaultFieldRef(variable.valueFrom);
  for (const probe of PROBES) defaultProbe(container[probe]);
  defaultHandler(container.lifecycle?.postStart);
  defaultHandler(container.lifecycle?.preStop);
  roundAmounts(container.resources?.limits, container.resources?.requests);
}

function defaultVolume(volume: Volume): void {
  if (Object.keys(volume).every((key) => key === "name")) volume.emptyDir = {};
  for (const files of [volume.secret, volume.configMap, volume.downwardAPI, volume.projected]) {
    if (files) files.defaultMode ??= 0o644;
  }
  volume.downwardAPI?.items?.forEach(defaultFieldRef);
  for (const { downwardAPI, serviceAccountToken } of volume.projected?.sources ?? []) {
    downwardAPI?.items?.forEach(defaultFieldRef);
    if (serviceAccountToken) serviceAccountToken.expirationSeconds ??= 3600;
  }
  if (volume.ephemeral?.volumeClaimTemplate) defaultClaimSpec(volume.ephemeral.volumeClaimTemplate.spec);
  defaultSharedSources(volume);
}

/** The defaults that pods and templates share. */
export function defaultPodSpec(spec: PodSpec): void {
  spec.dnsPolicy ??= "ClusterFirst";
  spec.restartPolicy ??= "Always";
  spec.schedulerName ??= "default-scheduler";
  spec.securityContext ??= {};
  spec.terminationGracePeriodSeconds ??= 30;
  const account = spec.serviceAccountName ?? spec.serviceAccount;
  if (account) spec.serviceAccountName = spec.serviceAccount = account;
  allContainers(spec).forEach(defaultContainer);
  spec.volumes?.forEach(defaultVolume);
  roundAmounts(spec.overhead, spec.resources?.limits, spec.resources?.requests);
}

export function isPodLevelResource(name: string): boolean {
  return name === "cpu" || name === "memory" || isHugePages(name);
}

/** A pod with limits of its own requests what its containers do, or else those limits. */
function defaultPodLevelResources(spec: PodSpec): void {
  const { resources } = spec;
  if (!resources?.limits && !resources?.requests) return;
  const ofContainers = (which: "requests" | "limits"): [string, string][] =>
    Object.entries(podResources({ ...spec, resources: undefined, overhead: undefined }, which));
  for (const [name, amount] of ofContainers("limits")) {
    if (isHugePages(name) && !resources.requests?.[name]) (resources.limits ??= {})[name] ??= amount;
  }
  if (!resources.limits) return;
  const candidates = [
    ...ofContainers("requests").filter(([name]) => !isHugePages(name)),
    ...Object.entries(resources.limits),
  ];
  for (const [name, amount] of candidates) {
    if (isPodLevelResource(name)) (resources.requests ??= {})[name] ??= amount;
  }
}

export function defaultPod({ spec, status }: Pod): void {
  defaultPodSpec(spec);
  spec.enableServiceLinks ??= true;
  if ((spec.terminationGracePeriodSeconds ?? 0) < 0) spec.terminationGracePeriodSeconds = 1;
  for (const { resources = {}, ports = [] } of [...(spec.initContainers ?? []), ...spec.containers]) {
    for (const [name, limit] of Object.entries(resources.limits ?? {})) {
      if (!Object.hasOwn((resources.requests ??= {}), name)) setOwn(resources.requests, name, limit);
    }
    for (const port of ports) {
      if (spec.hostNetwork && port.containerPort) port.hostPort ??= port.containerPort;
    }
  }
  defaultPodLevelResources(spec);
  // Where the two disagree the older field wins, since a client that knows only that one has changed it.
  if (status?.podIP && status.podIPs?.[0]?.ip !== status.podIP) status.podIPs = [{ ip: status.podIP }];
  if (status?.podIPs?.[0]) status.podIP = status.podIPs[0].ip;
}

function dropImageVolumes(spec: PodSpec): void {
  const names = new Set(spec.volumes?.filter(({ image }) => image).map(({ name }) => name));
  if (names.size === 0) return;
  spec.volumes = spec.volumes?.filter(({ image }) => !image);
  for (const container of allContainers(spec))
    container.volumeMounts = container.volumeMounts?.filter(({ name }) => !names.has(name));
}

/** Removes the fields that are behind feature gates which upstream leaves off. */
export function dropGatedFields(spec: PodSpec): void {
  delete spec.hostnameOverride;
  for (const container of allContainers(spec)) {
    delete container.restartPolicyRules;
    if (container.restartPolicy !== "Always" || !spec.initContainers?.includes(container))
      delete container.restartPolicy;
    for (const variable of container.env ?? []) delete variable.valueFrom?.fileKeyRef;
    if (container.lifecycle?.stopSignal === undefined) continue;
    delete container.lifecycle.stopSignal;
    if (Object.keys(container.lifecycle).length === 0) delete container.lifecycle;
  }
  dropImageVolumes(spec);
  for (const volume of spec.volumes ?? []) {
    for (const source of volume.projected?.sources ?? []) {
      delete source.clusterTrustBundle;
      delete source.podCertificate;
    }
  }
}
