// Reading and uploading layers and configurations.
import { keyOf } from "../../model/object.ts";
import { layerAccess, repositoryNamed } from "./access.ts";
import { blobTooLarge, LARGEST_BLOB_BYTES } from "./disk.ts";
import { type Answer, checkedDigest, RegistryError, type Repository, type RepositoryRequest } from "./exchange.ts";
import { heldSize } from "./holdings.ts";
import { remoteBlob } from "./pull-through.ts";

export async function getBlob(request: RepositoryRequest): Promise<Answer> {
  const { repository, disk } = request;
  const digest = checkedDigest(request.subject);
  const headers = { "content-type": "application/octet-stream", "docker-content-digest": digest };
  const size = await heldSize(request, repository, "blobs", digest);
  if (size === undefined) {
    const remote = remoteBlob(request, digest);
    if (!remote) throw new RegistryError("BLOB_UNKNOWN", `${keyOf(repository)} has no blob ${digest}`);
    return {
      code: 200,
      headers: { ...headers, ...(remote.size && { "content-length": remote.size }) },
      body: remote.read,
    };
  }
  const range = rangeOf(request.headers.range, size);
  const extent: Answer["headers"] = range
    ? { "content-length": range.end - range.start + 1, "content-range": `bytes ${range.start}-${range.end}/${size}` }
    : { "content-length": size };
  return {
    code: range ? 206 : 200,
    headers: { ...headers, "accept-ranges": "bytes", ...extent },
    body: () => disk.stream(`blobs/${digest}`, range),
  };
}

/** Anything but a single range of bytes is answered with the whole, as HTTP allows. */
function rangeOf(header = "", size: number): { start: number; end: number } | undefined {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/.exec(header) ?? [];
  if (!first && !last) return undefined;
  const start = first ? Number(first) : Math.max(0, size - Number(last));
  const end = first && last ? Math.min(Number(last), size - 1) : size - 1;
  if (start > end) throw new RegistryError("RANGE_INVALID", `${header} is outside the blob's ${size} bytes`);
  return { start, end };
}

export async function beginUpload(request: RepositoryRequest): Promise<Answer> {
  const { repository, disk, query } = request;
  if (query.has("mount") && (await mount(request))) return created(repository, checkedDigest(query.get("mount")));
  if (!query.has("digest")) return progress(repository, await disk.beginUpload(repository), 0);
  const digest = checkedDigest(query.get("digest"));
  await disk.store(repository, "blobs", digest, bodyOf(request, 0));
  return created(repository, digest);
}

/** A mount that is not allowed looks like one of a blob that is not there: the client is told to upload. */
async function mount(request: RepositoryRequest): Promise<boolean> {
  const { repository, disk, query, user, context } = request;
  const [digest, from] = [checkedDigest(query.get("mount")), query.get("from")];
  if (from?.split("/").length !== 2) return false;
  const source = repositoryNamed(from, context);
  if (!context.auth.authorize(user, layerAccess("get", source)).allowed) return false;
  if ((await heldSize(request, source, "blobs", digest)) === undefined) return false;
  await disk.link(repository, "blobs", digest);
  return true;
}

/** A PATCH adds a chunk, a PUT adds the last, a GET asks how far it is, and a DELETE gives up. */
export function continueUpload(request: RepositoryRequest): Promise<Answer> {
  const { repository, subject: id, method } = request;
  return request.disk.withUpload(repository, id, async (upload) => {
    if (method === "GET") return { ...progress(repository, id, upload.size), code: 204 };
    if (method === "DELETE") return upload.cancel().then(() => ({ code: 204 }));
    const digest = method === "PUT" && checkedDigest(request.query.get("digest"));
    const start = /(\d+)-/.exec(request.headers["content-range"] ?? "")?.[1];
    if (start && Number(start) !== upload.size)
      throw new RegistryError(
        "BLOB_UPLOAD_INVALID",
        `the chunk starts at ${start}, but ${upload.size} bytes have arrived`,
      );
    const size = await upload.append(bodyOf(request, upload.size));
    if (!digest) return progress(repository, id, size);
    await upload.commit("blobs", digest);
    return created(repository, digest);
  });
}

/** A body that says how long it is can be refused before it is sent. */
function bodyOf({ headers, body }: RepositoryRequest, arrivedBytes: number): RepositoryRequest["body"] {
  if (arrivedBytes + Number(headers["content-length"]) > LARGEST_BLOB_BYTES) throw blobTooLarge();
  return body;
}

function progress(repository: Repository, id: string, size: number): Answer {
  const location = `/v2/${keyOf(repository)}/blobs/uploads/${id}`;
  return { code: 202, headers: { location, range: `0-${Math.max(0, size - 1)}`, "docker-upload-uuid": id } };
}

function created(repository: Repository, digest: string): Answer {
  const location = `/v2/${keyOf(repository)}/blobs/${digest}`;
  return { code: 201, headers: { location, "docker-content-digest": digest } };
}
