import { backOffMs, type Clock, timestamp } from "../../model/clock.ts";
import { ConfigMap, Secret } from "../../model/generated/core-v1.ts";
import {
  Image as ImageConfig,
  ImageDigestMirrorSet,
  ImageTagMirrorSet,
} from "../../model/generated/openshift-config-v1.ts";
import { ImageStream, ImageStreamImport, type TagReference } from "../../model/generated/openshift-image-v1.ts";
import { RoleBinding } from "../../model/generated/rbac-v1.ts";
import {
  awaitsFirstUse,
  historyOf,
  importFailure,
  importRequest,
  importSourceOf,
  isPullSecret,
  needsImport,
  NEXT_TRY,
  REPOSITORY_CHECK,
  specTag,
  trackedBy,
} from "../../model/image-streams.ts";
import { authoritiesKey, CLUSTER_PULL_SECRET, IMAGE_CONFIG } from "../../model/mirrors.ts";
import { controllerOf, isBeingDeleted, keyOf, type KubeObject } from "../../model/object.ts";
import { Table } from "../../model/table.ts";
import { patch, step } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { earliest } from "../lists.ts";

export const SCHEDULE_MS = 15 * 60_000;
const FIRST_RETRY_MS = 30_000;
const LONGEST_RETRY_MS = 60 * 60_000;

/** A tag, or without one the stream's whole repository. */
interface Wanted {
  readonly tag?: TagReference;
  readonly source: string;
  /** Whether the stream lacks its result. Otherwise it is only scheduled. */
  readonly isBehind: boolean;
  /** Changes with anything that could change the result. */
  readonly inputs: string;
}

interface Try {
  readonly inputs: string;
  readonly atMs: number;
  /** How many in a row, up to this one, began with the stream behind. */
  readonly count: number;
}

interface Import {
  readonly due: readonly Wanted[];
}

/**
 * Imports the tags whose spec is ahead of their status, those that failed, and the scheduled ones. When each was last
 * tried is kept in memory, so a scheduled import that finds nothing new writes nothing.
 */
export function imageImportController(clock: Clock): Controller<ImageStream, Import> {
  const tries = new Table<Try>();
  const keyFor = ({ metadata }: ImageStream, { tag }: Wanted): string => `${metadata.uid}/${tag?.name ?? ""}`;
  const retryDelayMs = (count: number): number => backOffMs(Math.max(count, 1), FIRST_RETRY_MS, LONGEST_RETRY_MS);

  return {
    name: "image-import-controller",
    resource: ImageStream,
    selects: (stream) => !isBeingDeleted(stream),
    concurrency: 8,

    decide(stream, world) {
      const timed = wantedIn(stream, world).map((wanted) => {
        const last = world.read(tries, keyFor(stream, wanted));
        const delayMs = wanted.isBehind ? retryDelayMs(last?.count ?? 0) : SCHEDULE_MS;
        return { wanted, dueAtMs: last?.inputs === wanted.inputs ? last.atMs + delayMs : world.nowMs };
      });
      const due = timed.filter(({ dueAtMs }) => dueAtMs <= world.nowMs).map(({ wanted }) => wanted);
      const later = timed.map(({ dueAtMs }) => dueAtMs).filter((dueAtMs) => dueAtMs > world.nowMs);
      return {
        actions: [...firstUses(stream, world), ...(due.length > 0 ? [step({ due })] : [])],
        wait: world.failure
          ? undefined
          : waitForImport(
              stream,
              timed.map(({ wanted }) => wanted),
            ),
        revisitAtMs: earliest(later),
      };
    },

    async perform({ due }, { subject, client, signal }) {
      const atMs = clock.nowMs();
      const countOf = (wanted: Wanted): number => {
        const last = tries.get(keyFor(subject, wanted));
        return wanted.isBehind ? (last?.inputs === wanted.inputs ? last.count : 0) + 1 : 0;
      };
      // They fail together and are tried again together, so that a stream of many tags costs one write a try.
      const count = Math.min(...due.map(countOf));
      const { namespace, name } = subject.metadata;
      const metadata = { namespace, name, annotations: { [NEXT_TRY]: timestamp(atMs + retryDelayMs(count)) } };
      await client.create(ImageStreamImport, { metadata, spec: specFor(due), status: {} }, { signal });

      // Whatever is still wanted is tried at least this often.
      for (const key of tries.keys())
        if ((tries.get(key)?.atMs ?? 0) < atMs - 2 * LONGEST_RETRY_MS) tries.set(key, undefined);
      for (const wanted of due) tries.set(keyFor(subject, wanted), { inputs: wanted.inputs, atMs, count });
    },
  };
}

/** The failure's own words say when the next try is. */
function waitForImport(stream: ImageStream, wanted: readonly Wanted[]): Wait | undefined {
  const [first, ...others] = wanted.flatMap(({ tag, isBehind }) => {
    const failure = tag && isBehind && importFailure(stream, tag.name);
    return failure ? { name: tag.name, failure } : [];
  });
  if (!first) return undefined;
  const more = others.length > 0 ? ` (and ${others.length} more)` : "";
  return { reason: "ImportFailed", message: `Tag ${first.name}${more}: ${first.failure.message}`, on: [] };
}

function specFor(due: readonly Wanted[]): ImageStreamImport["spec"] {
  const from = (name: string): { kind: string; name: string } => ({ kind: "DockerImage", name });
  const repository = due.find(({ tag }) => !tag);
  return {
    import: true,
    repository: repository && { from: from(repository.source) },
    images: due.flatMap(({ tag, source }) =>
      tag ? [{ from: from(source), to: { name: tag.name }, importPolicy: tag.importPolicy }] : [],
    ),
  };
}

function wantedIn(stream: ImageStream, world: World): Wanted[] {
  const { metadata, spec } = stream;
  const tags = (spec.tags ?? []).flatMap((tag) => wantedTag(stream, tag, world) ?? []);
  const check = metadata.annotations?.[REPOSITORY_CHECK];
  const source = spec.dockerImageRepository;
  if (!source || /^\d{4}-/.test(check ?? "")) return tags;
  return [...tags, { source, isBehind: true, inputs: `${source} ${accessTo(stream, world)}` }];
}

function wantedTag(stream: ImageStream, tag: TagReference, world: World): Wanted | undefined {
  const source = importSourceOf(stream, tag);
  if (!source || awaitsFirstUse(tag)) return undefined;
  const [newest] = historyOf(stream, tag.name);
  const tracked = trackedBy(stream, tag);
  if (tracked) {
    const image = historyOf(world.get(ImageStream, tracked), tracked.tag)[0]?.image;
    if ((image ? image === newest?.image : newest) || followsItself(stream, tag, world)) return undefined;
    const grants = versionsOf(world.list(RoleBinding, tracked.namespace));
    return { tag, source, isBehind: true, inputs: `${tag.generation} ${image} ${grants} ${newest?.created}` };
  }
  const isBehind = !newest || newest.generation < (tag.generation ?? 0) || !!importFailure(stream, tag.name);
  if (!isBehind && !tag.importPolicy?.scheduled) return undefined;
  return { tag, source, isBehind, inputs: `${tag.generation} ${accessTo(stream, world)}` };
}

/** Tags of several streams that follow each other in a circle would pass their images round for ever. */
function followsItself(stream: ImageStream, tag: TagReference, world: World): boolean {
  const seen = new Set<string>();
  for (let next = trackedBy(stream, tag); next;) {
    const name = `${keyOf(next)}:${next.tag}`;
    if (seen.has(name)) return seen.has(`${keyOf(stream.metadata)}:${tag.name}`);
    seen.add(name);
    const source = world.get(ImageStream, next);
    const reference = specTag(source, next.tag);
    next = source && reference && trackedBy(source, reference);
  }
  return false;
}

/** The versions of the objects that decide where an import goes, and as whom. */
function accessTo({ metadata }: ImageStream, world: World): string {
  const config = world.get(ImageConfig, IMAGE_CONFIG);
  const authorities = authoritiesKey(config);
  return versionsOf([
    // Those of service accounts are for the integrated registry, and are renewed often.
    ...world.list(
      Secret,
      metadata.namespace,
      (secret) => isPullSecret(secret) && controllerOf(secret)?.kind !== "ServiceAccount",
    ),
    world.get(Secret, CLUSTER_PULL_SECRET),
    ...world.list(ImageTagMirrorSet),
    ...world.list(ImageDigestMirrorSet),
    config,
    authorities && world.get(ConfigMap, authorities),
  ]);
}

function versionsOf(objects: readonly (KubeObject | undefined)[]): string {
  return objects.map((object) => object?.metadata.resourceVersion).join();
}

/** To follow a tag of another stream is to use it. */
function firstUses(stream: ImageStream, world: World): Action[] {
  return (stream.spec.tags ?? []).flatMap((tag) => {
    const tracked = trackedBy(stream, tag);
    const source = tracked && !tracked.isOwn && world.get(ImageStream, tracked);
    if (!source || !needsImport(source, tracked.tag)) return [];
    return [patch(ImageStream, source, importRequest(source, tracked.tag), { type: "strategic" })];
  });
}
