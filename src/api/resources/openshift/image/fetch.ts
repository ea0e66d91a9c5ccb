// Asks registries about images. Nothing is stored here, and no layer is downloaded.
import { collect } from "../../../../client/registry/bytes.ts";
import {
  choosePlatform,
  type Descriptor,
  descriptorsIn,
  digestOf,
  LARGEST_DOCUMENT_BYTES,
  parseDocument,
  resolveManifest,
  verified,
} from "../../../../client/registry/manifest.ts";
import { configuredHosts, readRegistries } from "../../../../client/registry/registries.ts";
import { Refused, type Repository } from "../../../../client/registry/repository.ts";
import { atFirstSource, scoped, sourcesOf } from "../../../../client/registry/sources.ts";
import { Secret } from "../../../../model/generated/core-v1.ts";
import { equal } from "../../../../model/json.ts";
import { Image, ImageStream, type TagImportPolicy } from "../../../../model/generated/openshift-image-v1.ts";
import { type ImageReference, parseReference } from "../../../../model/image-reference.ts";
import {
  eventsIn,
  pinned,
  pushedEventsIn,
  REGISTRY_HOST,
  resolveDigest,
  resolveTag,
} from "../../../../model/image-streams.ts";
import { messageOf } from "../../../../model/log.ts";
import { CLUSTER_PULL_SECRET } from "../../../../model/mirrors.ts";
import { type Draft, keyOf } from "../../../../model/object.ts";
import { statusError, StatusError } from "../../../../model/status.ts";
import { serviceAccountUser } from "../../../auth/identities.ts";
import type { ApiContext } from "../../../context.ts";
import { layerAccess } from "../../../registry/access.ts";
import { describeImage } from "./describe.ts";
import { pullSecretsIn, registryPolicyOf } from "./registry-access.ts";

const DEADLINE_MS = 120_000;
const MOST_LISTED_IMAGES = 64;

export interface Fetched {
  readonly image: Draft<Image>;
  /** For a manifest list that is kept whole. */
  readonly manifests?: readonly Draft<Image>[];
}

/** Who imports: the project decides which credentials are tried. */
export interface Importer {
  readonly context: ApiContext;
  readonly namespace: string;
  readonly signal: AbortSignal;
  /** No registry but a mirror is asked. */
  readonly onlyMirrors?: boolean;
  /** The digest may have come from a tag's manifest, so the mirrors for tags are asked for it too. */
  readonly followsTag?: boolean;
  /** The registry that is named may be at a local address, though no setting lists it. */
  readonly isAdministrator?: boolean;
}

export async function fetchImage(
  name: string,
  policy: TagImportPolicy | undefined,
  importer: Importer,
): Promise<Fetched | StatusError> {
  const reference = parseReference(name);
  if (reference.registry === REGISTRY_HOST) return findOwnImage(reference, importer);
  return ask(name, policy, importer, async (repository) => {
    const top = await repository.manifest(reference.digest ?? reference.tag ?? "latest");
    const digest = reference.digest ?? digestOf(top);
    const { manifests } = parseDocument(verified(top, digest, "manifest"), "manifest");
    const describe = (wanted: string, bytes: Buffer): ReturnType<typeof describeOne> =>
      describeOne(pinned(name, wanted), bytes, repository);
    if (manifests === undefined) return { image: await describe(digest, top) };

    const entries = descriptorsIn(manifests, "entries of an index");
    const describeListed = async (entry: Descriptor): Promise<Draft<Image>> =>
      describe(entry.digest, verified(await repository.manifest(entry.digest), entry.digest, "manifest"));
    if (policy?.importMode !== "PreserveOriginal") return { image: await describeListed(choosePlatform(entries)) };
    if (entries.length > MOST_LISTED_IMAGES) throw new Error(`its index lists more than ${MOST_LISTED_IMAGES} images`);
    const listed = await Promise.all(entries.map(describeListed));
    // An index with no image for this machine is still imported, without a configuration.
    return {
      image: await describe(digest, top).catch(() => describeImage(pinned(name, digest), top)),
      manifests: listed,
    };
  });
}

async function describeOne(name: string, manifest: Buffer, repository: Repository): Promise<Draft<Image>> {
  const { config } = await resolveManifest(manifest, (digest) => repository.manifest(digest));
  return describeImage(name, manifest, await collect(repository.blob(config), LARGEST_DOCUMENT_BYTES));
}

export function fetchTags(
  name: string,
  policy: TagImportPolicy | undefined,
  importer: Importer,
): Promise<string[] | StatusError> {
  return ask(name, policy, importer, (repository) => repository.tags());
}

/** Does some work at the first place that has the image, with the project's credentials, if any, and the cluster's. */
export async function atOrigin<V>(
  reference: ImageReference,
  importPolicy: TagImportPolicy | undefined,
  importer: Omit<Importer, "namespace"> & { readonly namespace?: string },
  work: (repository: Repository) => Promise<V>,
): Promise<V> {
  const { context, namespace, signal, onlyMirrors, followsTag, isAdministrator } = importer;
  const { dial, clock, settings } = context;
  // A user's choice to skip verification must not expose the cluster's credentials.
  const shared = importPolicy?.insecure ? undefined : context.table(Secret).get(keyOf(CLUSTER_PULL_SECRET));
  const secrets = [...(namespace ? pullSecretsIn(context, namespace) : []), ...(shared ? [shared] : [])];
  const cluster = registryPolicyOf(context);
  const policy = importPolicy?.insecure ? { ...cluster, insecure: [...cluster.insecure, reference.registry] } : cluster;
  const registries = settings.registriesFile ? await readRegistries(settings.registriesFile) : new Map();
  const localHosts = [...configuredHosts(registries, cluster), ...(isAdministrator ? [reference.registry] : [])];
  const network = { dial, clock, environment: process.env, registries, policy, localHosts, signal };
  const own = sourcesOf(reference, network).filter(({ isMirror }) => isMirror || !onlyMirrors);
  const ofTags = followsTag ? sourcesOf({ ...reference, digest: undefined }, network) : [];
  const sources = [...ofTags.filter((source) => !own.some((other) => equal(other, source))), ...own];
  if (onlyMirrors && sources.length === 0) throw new Error("the cluster is offline, and no mirror applies");
  return atFirstSource(sources, secrets, network, work);
}

async function ask<V>(
  name: string,
  importPolicy: TagImportPolicy | undefined,
  importer: Importer,
  work: (repository: Repository) => Promise<V>,
): Promise<V | StatusError> {
  const { context, signal } = importer;
  const reference = parseReference(name);
  const deadline = new AbortController();
  const cancel = context.clock.after(DEADLINE_MS, () =>
    deadline.abort(new Error(`it took more than ${DEADLINE_MS / 1000} s`)),
  );
  try {
    return await scoped([signal, deadline.signal], (scope) =>
      atOrigin(reference, importPolicy, { ...importer, signal: scope }, work),
    );
  } catch (error) {
    signal.throwIfAborted();
    const { cause } = error as Error;
    const reason = !(cause instanceof Refused)
      ? "InternalError"
      : cause.message.startsWith("not found")
        ? "NotFound"
        : "Unauthorized";
    return statusError(reason, `${name}: ${messageOf(error)}`);
  } finally {
    cancel();
  }
}

/** An image of the integrated registry. A project may import what its pods may pull. */
function findOwnImage(
  { repository, tag = "latest", digest }: ImageReference,
  { context, namespace }: Importer,
): Fetched | StatusError {
  const [owner = "", name = ""] = repository.split("/");
  const account = serviceAccountUser({ namespace, name: "default" });
  if (owner !== namespace && !context.auth.authorize(account, layerAccess("get", { namespace: owner, name })).allowed) {
    const remedy = `oc policy add-role-to-group system:image-puller system:serviceaccounts:${namespace} -n ${owner}`;
    return statusError(
      "Unauthorized",
      `the project ${namespace} may not pull from ${repository}. To allow it: ${remedy}`,
    );
  }
  const stream = context.table(ImageStream).get(repository);
  const found = stream && (digest ? resolveDigest(stream, digest) : resolveTag(stream, tag));
  const image = found && context.table(Image).get(found.digest);
  if (!image) return statusError("NotFound", `the image stream ${repository} has no image ${digest ?? tag}`);
  // An image that the stream only imported keeps its origin, or it would pass for a pushed one.
  const events = [...pushedEventsIn(stream), ...eventsIn(stream)];
  const { dockerImageReference } = events.find((event) => event.image === found.digest) ?? image;
  return { image: { ...image, dockerImageReference } };
}
