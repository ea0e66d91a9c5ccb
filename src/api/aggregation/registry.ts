// Which group versions are served here and which by another server, and how they rank in discovery.
import { isConditionTrue } from "../../model/conditions.ts";
import { APIService, type APIServiceSpec } from "../../model/generated/apiregistration-v1.ts";
import type { Index } from "../../model/table.ts";
import { perServer, type ApiContext } from "../context.ts";
import type { DiscoveredResource } from "../discovery.ts";

export interface GroupVersion {
  readonly group?: string;
  readonly version?: string;
}

type Priorities = Pick<APIServiceSpec, "groupPriorityMinimum" | "versionPriority">;

/** Upstream's figures. They order discovery, and so decide what kubectl takes an ambiguous name to mean. */
const PRIORITIES: ReadonlyMap<string, readonly [group: number, version?: number]> = new Map([
  ["v1.", [18_000, 1]],
  ["v1.apiregistration.k8s.io", [18_000]],
  ["v1.apps", [17_800]],
  ["v1.events.k8s.io", [17_750]],
  ["v1.authentication.k8s.io", [17_700]],
  ["v1.authorization.k8s.io", [17_600]],
  ["v1.autoscaling", [17_500]],
  ["v2.autoscaling", [17_500, 30]],
  ["v1.batch", [17_400]],
  ["v1.certificates.k8s.io", [17_300]],
  ["v1.networking.k8s.io", [17_200]],
  ["v1.policy", [17_100]],
  ["v1.rbac.authorization.k8s.io", [17_000]],
  ["v1.storage.k8s.io", [16_800]],
  ["v1.admissionregistration.k8s.io", [16_700]],
  ["v1.apiextensions.k8s.io", [16_700]],
  ["v1.scheduling.k8s.io", [16_600]],
  ["v1.coordination.k8s.io", [16_500]],
  ["v1.node.k8s.io", [16_300]],
  ["v1.discovery.k8s.io", [16_200]],
  ["v1.resource.k8s.io", [16_200, 21]],
  ["v1.flowcontrol.apiserver.k8s.io", [16_100, 21]],
]);

/** OpenShift's own APIs rank above custom kinds. Its configuration does not, so `images` means those of image.openshift.io. */
const OPENSHIFT = /^v1\.(apps|authorization|build|image|oauth|project|route|security|template|user)\.openshift\.io$/;

export function apiServiceName({ group = "", version = "" }: GroupVersion): string {
  return `${version}.${group}`;
}

export function isUpstreams(served: GroupVersion): boolean {
  return PRIORITIES.has(apiServiceName(served));
}

export function prioritiesOf(served: GroupVersion, context: ApiContext): Priorities {
  const name = apiServiceName(served);
  const [groupPriorityMinimum, versionPriority = 15] =
    PRIORITIES.get(name) ?? (OPENSHIFT.test(name) ? [9900] : [1000, 100]);
  return context.table(APIService).get(name)?.spec ?? { groupPriorityMinimum, versionPriority };
}

/** Without these two groups, a mistaken APIService could be neither reached nor removed. */
export function isAlwaysLocal({ group }: GroupVersion): boolean {
  return !group || group === APIService.group;
}

export function isRemote(apiService: APIService | undefined): boolean {
  return apiService?.spec.service !== undefined && !isAlwaysLocal(apiService.spec);
}

export function isAvailable(apiService: APIService | undefined): boolean {
  return isConditionTrue(apiService?.status?.conditions, "Available");
}

const byPlace: Index<APIService> = (apiService) => (isRemote(apiService) ? ["remote"] : []);

export function remoteApiServices(context: ApiContext): readonly APIService[] {
  return context.table(APIService).lookup(byPlace, "remote");
}

/** What another server last said of its group version. Discovery is answered from this, and so never waits for one. */
export interface Learned {
  readonly resources: readonly DiscoveredResource[];
  /** The query, perhaps empty, of its OpenAPI v3 document. Absent if it has none. */
  readonly openApiQuery?: string;
}

/** By the APIService's name. */
export const learnedOf = perServer(() => new Map<string, Learned>());
