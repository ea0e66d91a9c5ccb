// Reading from an API server, politely: in pages, a few requests at a time, and never a Secret's values.
import { type Client, pathOf } from "../../../client/client.ts";
import { discover, type ServedResource } from "../../../client/discovery.ts";
import type { ClientRequest } from "../../../client/transport.ts";
import { Pod } from "../../../model/generated/core-v1.ts";
import type { APIResourceList } from "../../../model/generated/meta-v1.ts";
import { messageOf } from "../../../model/log.ts";
import {
  apiVersionOf,
  type KubeObject,
  type List,
  type ObjectKey,
  parseApiVersion,
  qualifiedName,
  type Resource,
} from "../../../model/object.ts";
import { StatusError } from "../../../model/status.ts";
import type { Skipped } from "../../capture.ts";

const PAGE_SIZE = 500;
const MOST_AT_ONCE = 8;
const METADATA_ONLY = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata";

/** Views of other kinds, credentials, and bulk that explains nothing. They are read only when asked for by name. */
const LEFT_OUT = new Set([
  "componentstatuses",
  "events.events.k8s.io",
  "waits.underway.dev",
  "waitreports.underway.dev",
  "projects.project.openshift.io",
  "projectrequests.project.openshift.io",
  "images.image.openshift.io",
  "imagestreamtags.image.openshift.io",
  "imagetags.image.openshift.io",
  "controllerconfigs.machineconfiguration.openshift.io",
  "apirequestcounts.apiserver.openshift.io",
]);
const LEFT_OUT_GROUPS =
  /^((oauth|authorization|user)\.openshift\.io|packages\.operators\.coreos\.com|.*metrics\.k8s\.io)$/;

export function isWorthReading(kind: ServedResource): boolean {
  return kind.verbs.includes("list") && !LEFT_OUT.has(qualifiedName(kind)) && !LEFT_OUT_GROUPS.test(kind.group);
}

export function codeOf(error: unknown): number | undefined {
  return error instanceof StatusError ? error.status.code : undefined;
}

/** Does the work for each item, a few at a time. */
export async function forEachAtOnce<T>(items: readonly T[], work: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: MOST_AT_ONCE }, worker));
}

export interface Served {
  readonly kinds: readonly ServedResource[];
  readonly skipped: readonly Skipped[];
}

export async function servedKinds(client: Client): Promise<Served> {
  const kinds = await discover(client);
  if (kinds.length === 0) return servedKindsByGroup(client);
  return { kinds, skipped: [] };
}

interface GroupList {
  readonly groups?: { preferredVersion?: { groupVersion: string }; versions: { groupVersion: string }[] }[];
}

/** For servers before Kubernetes 1.30. */
async function servedKindsByGroup(client: Client): Promise<Served> {
  const { groups } = await client.request<GroupList>({ method: "GET", path: "/apis" });
  if (!groups) throw new Error("it does not answer as a Kubernetes API server does");
  const versions = groups.flatMap((group) => [group.preferredVersion ?? [], group.versions].flat());
  const found = new Map<string, ServedResource[]>(["v1", ...versions.map((v) => v.groupVersion)].map((v) => [v, []]));
  const skipped: Skipped[] = [];
  await forEachAtOnce([...found], async ([apiVersion, kinds]) => {
    try {
      const path = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
      const { resources } = await client.request<APIResourceList>({ method: "GET", path });
      for (const { name: plural, kind, namespaced, verbs, shortNames } of resources) {
        if (plural.includes("/")) continue;
        kinds.push({ ...parseApiVersion(apiVersion), kind, plural, namespaced, verbs, shortNames, subresources: [] });
      }
    } catch (error) {
      skipped.push({ source: apiVersion, reason: messageOf(error) });
    }
  });
  const all = [...found.values()].flat();
  const preferred = new Map(all.toReversed().map((kind) => [qualifiedName(kind), kind]));
  return { kinds: all.filter((kind) => preferred.get(qualifiedName(kind)) === kind), skipped };
}

function isSecret(kind: Resource): boolean {
  return qualifiedName(kind) === "secrets";
}

/** A Secret's annotations can hold its values too, as kubectl's last applied configuration does. */
function typed(kind: Resource, object: KubeObject): KubeObject {
  const type = { apiVersion: apiVersionOf(kind), kind: kind.kind };
  const { managedFields: _managed, ...metadata } = object.metadata;
  const { annotations: _annotations, ...bare } = metadata;
  return isSecret(kind) ? { ...type, metadata: bare } : { ...object, ...type, metadata };
}

/** A busy server's 429 is a request to come back. */
async function get<Answer>(client: Client, request: Omit<ClientRequest, "method">): Promise<Answer> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await client.request<Answer>({ ...request, method: "GET" });
    } catch (error) {
      if (codeOf(error) !== 429 || attempt === 4) throw error;
      await new Promise((resolve) => setTimeout(resolve, attempt * 1000));
    }
  }
}

export async function getOne(client: Client, kind: Resource, key: ObjectKey): Promise<KubeObject> {
  const headers = isSecret(kind) ? { accept: METADATA_ONLY } : undefined;
  return typed(kind, await get(client, { path: pathOf(kind, key), headers }));
}

export async function listAll(client: Client, kind: Resource, namespace?: string): Promise<KubeObject[]> {
  const headers = isSecret(kind) ? { accept: `${METADATA_ONLY}List` } : undefined;
  const objects: KubeObject[] = [];
  let next: string | undefined;
  do {
    const query = { limit: PAGE_SIZE, continue: next };
    const page = await get<List<KubeObject>>(client, { path: pathOf(kind, { namespace }), query, headers });
    for (const item of page.items ?? []) objects.push(typed(kind, item));
    next = page.metadata.continue || undefined;
  } while (next);
  return objects;
}

export interface LogQuery {
  readonly container: string;
  readonly previous: boolean;
  readonly tailLines: number;
  readonly limitBytes: number;
  readonly timestamps?: boolean;
}

export async function readLog(client: Client, pod: ObjectKey, query: LogQuery): Promise<string> {
  const request = { path: pathOf(Pod, pod, "log"), query: { ...query }, signal: AbortSignal.timeout(10_000) };
  return String(await get(client, request));
}
