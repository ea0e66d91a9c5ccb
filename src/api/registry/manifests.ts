// Reading manifests, and the last step of a push.
import { collect } from "../../client/registry/bytes.ts";
import { digestOf, LARGEST_DOCUMENT_BYTES } from "../../client/registry/manifest.ts";
import { type Image, ImageStream, ImageStreamMapping } from "../../model/generated/openshift-image-v1.ts";
import { historyOf, repositoryOf } from "../../model/image-streams.ts";
import { messageOf } from "../../model/log.ts";
import { type Draft, keyOf } from "../../model/object.ts";
import { SHARED_NAMESPACE } from "../../model/projects.ts";
import { isStatus } from "../../model/status.ts";
import { describeImage } from "../resources/openshift/image/describe.ts";
import { importOnFirstUse } from "../resources/openshift/image/first-use.ts";
import { storeImage } from "../resources/openshift/image/image.ts";
import { tagName } from "../resources/openshift/image/spec-tags.ts";
import { imageAccess, requireAccess } from "./access.ts";
import { type Contents, contentsOf } from "./contents.ts";
import { type Answer, checkedDigest, RegistryError, type RepositoryRequest } from "./exchange.ts";
import { heldSize } from "./holdings.ts";
import { remoteBlob, remoteManifest } from "./pull-through.ts";

export async function getManifest(request: RepositoryRequest): Promise<Answer> {
  const { context, disk, repository, subject } = request;
  const name = keyOf(repository);
  if (repository.namespace === SHARED_NAMESPACE) await importOnFirstUse(context, repository.name);
  const stream = context.table(ImageStream).get(name);
  const digest = subject.includes(":") ? checkedDigest(subject) : historyOf(stream, subject)[0]?.image;
  if (!digest) throw new RegistryError("MANIFEST_UNKNOWN", `${name} has no image with the tag ${subject}`);
  const isHeld = (await heldSize(request, repository, "manifests", digest)) !== undefined;
  const body = await (isHeld ? disk.read("manifests", digest) : remoteManifest(request, digest));
  if (!body) throw new RegistryError("MANIFEST_UNKNOWN", `${name} has no image ${digest}`);
  return { code: 200, headers: { "content-type": contentsOf(body).mediaType, "docker-content-digest": digest }, body };
}

export async function putManifest(request: RepositoryRequest): Promise<Answer> {
  const { context, disk, repository, subject } = request;
  const tag = subject.includes(":") ? undefined : subject;
  const [problem] = tag ? tagName(tag) : [];
  if (problem) throw new RegistryError("MANIFEST_INVALID", `the tag ${JSON.stringify(tag)} ${problem}`);
  const bytes = await collect(request.body, LARGEST_DOCUMENT_BYTES).catch(invalid);
  const digest = tag ? digestOf(bytes) : checkedDigest(subject);
  const contents = contentsOf(bytes);
  await requireContents(request, contents);
  const image = await describe(request, bytes, digest, contents).catch(invalid);
  await ensureStream(request);

  // The manifest is on disk before anything in the API names it.
  await disk.store(repository, "manifests", digest, bytes);
  const metadata = { namespace: repository.namespace, name: repository.name };
  if (tag) await context.client.create(ImageStreamMapping, { metadata, tag, image: image as Image });
  else await storeImage(context, image);
  const location = `/v2/${keyOf(repository)}/manifests/${digest}`;
  return { code: 201, headers: { location, "docker-content-digest": digest } };
}

function invalid(error: unknown): never {
  if (error instanceof RegistryError && error.code === "TIMEOUT") throw error;
  throw new RegistryError("MANIFEST_INVALID", messageOf(error));
}

/** A manifest gives access to what it names, so it may name only what its repository has already. */
async function requireContents(request: RepositoryRequest, contents: Contents): Promise<void> {
  const { repository, disk } = request;
  for (const area of ["manifests", "blobs"] as const) {
    for (const { digest, size } of contents[area]) {
      let actual = await heldSize(request, repository, area, digest);
      // The client skipped this one, since an imported image of the stream has it.
      const remote = actual === undefined && area === "blobs" && remoteBlob(request, digest);
      if (remote) await disk.store(repository, area, digest, remote.read());
      actual ??= await heldSize(request, repository, area, digest);
      if (actual === undefined)
        throw new RegistryError("MANIFEST_BLOB_UNKNOWN", `${digest} has not been pushed to ${keyOf(repository)}`);
      if (size !== actual) invalid(`the manifest gives ${digest} the size ${size}, but it has ${actual} bytes`);
    }
  }
}

async function describe(
  { disk, repository }: RepositoryRequest,
  manifest: Buffer,
  digest: string,
  { blobs: [config] }: Contents,
): Promise<Draft<Image>> {
  const bytes = config && (await collect(disk.stream(`blobs/${config.digest}`), LARGEST_DOCUMENT_BYTES));
  // The configuration of an artifact, such as a signature, may be empty or no JSON.
  const configuration = bytes?.toString().trimStart().startsWith("{") ? bytes : undefined;
  const image = describeImage(`${repositoryOf({ metadata: repository })}@${digest}`, manifest, configuration);
  const annotations = { ...image.metadata.annotations, "openshift.io/image.managed": "true" };
  return { ...image, metadata: { ...image.metadata, annotations } };
}

async function ensureStream(request: RepositoryRequest): Promise<void> {
  const { namespace, name } = request.repository;
  if (request.context.table(ImageStream).get(keyOf(request.repository))) return;
  requireAccess(request, imageAccess({ verb: "create", resource: ImageStream.plural, namespace }));
  try {
    await request.context.client.create(ImageStream, { metadata: { namespace, name }, spec: {} });
  } catch (error) {
    if (!isStatus(error, "AlreadyExists")) throw error;
  }
}
