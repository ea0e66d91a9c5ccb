// Carries out an ImageStreamImport: first every look-up, then one write to the stream.
import { timestamp } from "../../../../model/clock.ts";
import { Image as ImageConfig } from "../../../../model/generated/openshift-config-v1.ts";
import {
  type Image,
  type ImageImportSpec,
  type ImageImportStatus,
  ImageStream,
  type ImageStreamImport,
  type RepositoryImportSpec,
} from "../../../../model/generated/openshift-image-v1.ts";
import { parseReference } from "../../../../model/image-reference.ts";
import {
  ANY_IMAGE,
  importSourceOf,
  NEXT_TRY,
  ON_FIRST_USE,
  REPOSITORY_CHECK,
  specTag,
} from "../../../../model/image-streams.ts";
import { statusError, StatusError } from "../../../../model/status.ts";
import type { Call } from "../../../kind.ts";
import { type Fetched, fetchImage, fetchTags, type Importer } from "./fetch.ts";
import { addToHistory, recordFailure } from "./history.ts";
import { storeImage } from "./image.ts";
import { tagName } from "./spec-tags.ts";
import { changeStream, setSpecTag } from "./tag-storage.ts";

const LOOK_UPS_AT_ONCE = 4;
/** OpenShift's limit. The other tags are named in the answer. */
const MOST_TAGS_OF_A_REPOSITORY = 50;
const SUCCESS = { metadata: {}, status: "Success" };

interface Outcome {
  readonly spec: ImageImportSpec;
  readonly tag: string;
  readonly result: Fetched | StatusError;
}

interface RepositoryOutcome {
  readonly failure?: StatusError;
  readonly outcomes: readonly Outcome[];
  readonly additionalTags?: string[];
}

/** Whoever could list a registry as insecure need not. The controller, in this process, imports for anybody. */
function isAdministrator({ context, request: { user, sourceIp } }: Call): boolean {
  const { group, version, plural: resource } = ImageConfig;
  return sourceIp !== undefined && context.auth.authorize(user, { verb: "update", group, version, resource }).allowed;
}

export async function runImport(sent: ImageStreamImport, call: Call): Promise<ImageStreamImport> {
  const { context, request, namespace = "" } = call;
  const { metadata, spec } = sent;
  const importer = { context, namespace, signal: request.signal, isAdministrator: isAdministrator(call) };
  const images = await fetchAll(spec.images ?? [], importer);
  const repository = spec.repository && (await fetchRepository(spec.repository, importer));
  const status = {
    images: images.map(statusOf),
    repository: repository && {
      status: repository.failure?.status ?? SUCCESS,
      images: repository.outcomes.map(statusOf),
      additionalTags: repository.additionalTags,
    },
  };
  if (!spec.import) return { ...sent, status };

  const outcomes = [...images, ...(repository?.outcomes ?? [])];
  if (!call.dryRun) await storeImages(outcomes, importer);
  const stream = metadata.annotations?.[NEXT_TRY]
    ? await refresh(sent, images, repository, call)
    : await retag(sent, outcomes, call);
  return { ...sent, status: { ...status, import: stream } };
}

export async function fetchAll(specs: readonly ImageImportSpec[], importer: Importer): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  const queue = specs.entries();
  const work = async (): Promise<void> => {
    for (const [position, spec] of queue) {
      const name = spec.from.name ?? "";
      if (name === ANY_IMAGE) {
        outcomes[position] = { spec, tag: "latest", result: statusError("NotFound", "registries cannot be searched") };
        continue;
      }
      const tag = spec.to?.name || parseReference(name).tag || "latest";
      outcomes[position] = { spec, tag, result: await fetchImage(name, spec.importPolicy, importer) };
    }
  };
  await Promise.all(Array.from({ length: LOOK_UPS_AT_ONCE }, work));
  return outcomes;
}

async function fetchRepository(spec: RepositoryImportSpec, importer: Importer): Promise<RepositoryOutcome> {
  const { name = "" } = spec.from;
  const listed = await fetchTags(name, spec.importPolicy, importer);
  if (listed instanceof StatusError) return { failure: listed, outcomes: [] };
  const tags = listed
    .filter((tag) => tagName(tag).length === 0)
    .toSorted((a, b) => Number(b === "latest") - Number(a === "latest") || b.localeCompare(a, "en", { numeric: true }));
  const specs = tags
    .slice(0, MOST_TAGS_OF_A_REPOSITORY)
    .map((tag) => ({ ...spec, from: { kind: "DockerImage", name: `${name}:${tag}` } }));
  return { outcomes: await fetchAll(specs, importer), additionalTags: tags.slice(MOST_TAGS_OF_A_REPOSITORY) };
}

function statusOf({ tag, result }: Outcome): ImageImportStatus {
  if (result instanceof StatusError) return { tag, status: result.status };
  return { tag, status: SUCCESS, image: result.image as Image, manifests: result.manifests as Image[] | undefined };
}

export async function storeImages(outcomes: readonly Outcome[], { context }: Importer): Promise<void> {
  const images = outcomes.flatMap(({ result }) =>
    result instanceof StatusError ? [] : [...(result.manifests ?? []), result.image],
  );
  await Promise.all(images.map((image) => storeImage(context, image)));
}

function record(stream: ImageStream, { tag, result }: Outcome, nowMs: number, outlook = ""): void {
  if (result instanceof StatusError)
    return recordFailure(stream, tag, result.status.reason ?? "", result.message + outlook, nowMs);
  const { metadata, dockerImageReference = "" } = result.image;
  addToHistory(stream, tag, { image: metadata.name ?? "", dockerImageReference }, nowMs);
}

/** Records the outcomes whose tags still ask for what was looked up. `outlook` follows the message of a failure. */
export function recordCurrent(stream: ImageStream, outcomes: readonly Outcome[], nowMs: number, outlook: string): void {
  for (const outcome of outcomes) {
    const tag = specTag(stream, outcome.tag);
    if (tag && importSourceOf(stream, tag) === outcome.spec.from.name) record(stream, outcome, nowMs, outlook);
  }
}

/** The controller's import, which leaves the spec alone. */
function refresh(
  { metadata, spec }: ImageStreamImport,
  images: readonly Outcome[],
  repository: RepositoryOutcome | undefined,
  { context, dryRun }: Call,
): Promise<ImageStream> {
  const outlook = `. The next try is at ${metadata.annotations?.[NEXT_TRY]}`;
  const edit = (stream: ImageStream): void => {
    const nowMs = context.clock.nowMs();
    if (repository && stream.spec.dockerImageRepository === spec.repository?.from.name) {
      const { failure, outcomes } = repository;
      for (const outcome of outcomes) if (!specTag(stream, outcome.tag)?.from) record(stream, outcome, nowMs);
      const problem = failure ?? outcomes.map(({ result }) => result).find((result) => result instanceof StatusError);
      const check = problem ? problem.message + outlook : timestamp(nowMs);
      stream.metadata.annotations = { ...stream.metadata.annotations, [REPOSITORY_CHECK]: check };
    }
    recordCurrent(stream, images, nowMs, outlook);
  };
  return context.change(ImageStream, metadata, edit, dryRun);
}

/** A user's import, which also points each tag of the spec at what was asked for. A failed tag stays, and says why. */
function retag({ metadata }: ImageStreamImport, outcomes: readonly Outcome[], call: Call): Promise<ImageStream> {
  const editSpec = (stream: ImageStream): void => {
    for (const { tag: name, spec } of outcomes) {
      const old = specTag(stream, name);
      const { from, importPolicy, referencePolicy } = spec;
      const { [ON_FIRST_USE]: _used, ...annotations } = old?.annotations ?? {};
      setSpecTag(stream, { ...old, name, annotations, from, importPolicy, referencePolicy, reference: false });
    }
  };
  return changeStream(call, metadata, editSpec, (stream) => {
    const nowMs = call.context.clock.nowMs();
    for (const outcome of outcomes) record(stream, outcome, nowMs);
  });
}
