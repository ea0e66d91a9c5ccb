import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { keyOf } from "../../model/object.ts";
import { imageAccess, requireAccess } from "./access.ts";
import { type Answer, jsonAnswer, RegistryError, type RegistryRequest, type RepositoryRequest } from "./exchange.ts";

export function listTags({ context, repository, query }: RepositoryRequest): Answer {
  const name = keyOf(repository);
  const stream = context.table(ImageStream).get(name);
  if (!stream) throw new RegistryError("NAME_UNKNOWN", `there is no image stream ${name}`);
  const tags = (stream.status?.tags ?? []).filter(({ items }) => items?.length).map(({ tag }) => tag);
  const { items, headers } = page(tags, query, `/v2/${name}/tags/list`);
  return jsonAnswer({ name, tags: items }, 200, headers);
}

export function listRepositories(request: RegistryRequest): Answer {
  requireAccess(request, imageAccess({ verb: "list", resource: ImageStream.plural }));
  const { items, headers } = page([...request.context.table(ImageStream).keys()], request.query, "/v2/_catalog");
  return jsonAnswer({ repositories: items }, 200, headers);
}

function page(all: string[], query: URLSearchParams, path: string): { items: string[]; headers?: Answer["headers"] } {
  const left = all.filter((item) => item > (query.get("last") ?? "")).toSorted();
  const count = /^\d+$/.test(query.get("n") ?? "") ? Number(query.get("n")) : Infinity;
  const items = left.slice(0, count);
  if (count === 0 || count >= left.length) return { items };
  return { items, headers: { link: `<${path}?n=${count}&last=${items.at(-1)}>; rel="next"` } };
}
