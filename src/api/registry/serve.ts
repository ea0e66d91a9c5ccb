// The OCI distribution API, and the few paths that OpenShift's registry adds to it.
import type { ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { Namespace } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { parseRelayPath } from "../../model/mirrors.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { isStatus, StatusError } from "../../model/status.ts";
import { ANONYMOUS } from "../auth/identities.ts";
import { type ApiContext, perServer } from "../context.ts";
import type { Exchange } from "../exchange.ts";
import { arriving } from "../http/arrival.ts";
import { shareOf } from "../http/shares.ts";
import { holderOf, layerAccess, PRUNE, repositoryNamed, requireAccess, tokenIn } from "./access.ts";
import { beginUpload, continueUpload, getBlob } from "./blobs.ts";
import { pruneBlob, startCollecting } from "./collect.ts";
import { Disk } from "./disk.ts";
import { type Answer, jsonAnswer, RegistryError, type RegistryRequest, type RepositoryRequest } from "./exchange.ts";
import { TOKEN_PATH } from "./index.ts";
import { listRepositories, listTags } from "./lists.ts";
import { getManifest, putManifest } from "./manifests.ts";
import { relay } from "./relay.ts";
import { otherRegistryServer } from "./service.ts";

interface Route {
  readonly methods: string;
  /** Matches what follows the repository. Its group is the request's subject. */
  readonly path: RegExp;
  readonly needs: "get" | "update" | "prune";
  serve(request: RepositoryRequest): Answer | Promise<Answer>;
}

export const ROUTES: readonly Route[] = [
  { methods: "GET HEAD", path: /^manifests\/([^/]+)$/, needs: "get", serve: getManifest },
  { methods: "PUT", path: /^manifests\/([^/]+)$/, needs: "update", serve: putManifest },
  { methods: "POST", path: /^blobs\/uploads\/?$/, needs: "update", serve: beginUpload },
  { methods: "GET PATCH PUT DELETE", path: /^blobs\/uploads\/([^/]+)$/, needs: "update", serve: continueUpload },
  { methods: "GET HEAD", path: /^blobs\/([^/]+)$/, needs: "get", serve: getBlob },
  { methods: "GET", path: /^tags\/list$/, needs: "get", serve: listTags },
  // A stream's history is the only lasting link to content, and the pruner has edited that by now.
  { methods: "DELETE", path: /^(?:blobs|manifests)\/([^/]+)$/, needs: "prune", serve: () => ({ code: 202 }) },
];

interface OwnRoute extends Pick<Route, "methods" | "path"> {
  serve(request: RegistryRequest, subject: string): Answer | Promise<Answer>;
}

/** The paths that name no repository. Each decides for itself whom it answers. */
export const OWN_ROUTES: readonly OwnRoute[] = [
  {
    methods: "GET",
    path: new RegExp(`^${TOKEN_PATH}$`),
    serve({ headers }) {
      const token = tokenIn(headers.authorization);
      return jsonAnswer({ token, access_token: token });
    },
  },
  {
    methods: "GET HEAD",
    path: /^\/v2\/?$/,
    serve({ user }) {
      // Clients learn how to log in from this refusal.
      if (user === ANONYMOUS) throw new RegistryError("UNAUTHORIZED", "authentication required");
      return jsonAnswer({});
    },
  },
  { methods: "GET", path: /^\/v2\/_catalog$/, serve: listRepositories },
  {
    methods: "DELETE",
    path: /^\/admin\/blobs\/(.*)$/,
    serve(request, digest) {
      requireAccess(request, PRUNE);
      return pruneBlob(request, digest);
    },
  },
];

const opening = perServer((): { registry?: Promise<{ disk: Disk; wakeCollector(): void }> } => ({}));

/** A failure, such as a full disk, is not remembered. */
export function openRegistry(context: ApiContext): Promise<{ disk: Disk; wakeCollector(): void }> {
  const state = opening(context);
  return (state.registry ??= Disk.open(context.settings.registryDir, context.clock).then(
    (disk) => ({ disk, wakeCollector: startCollecting(disk, context) }),
    (error: unknown) => {
      state.registry = undefined;
      throw error;
    },
  ));
}

export async function serveRegistry(exchange: Exchange, context: ApiContext): Promise<void> {
  const { method = "GET", headers, url = "/" } = exchange.request;
  const response = exchange.response as ServerResponse;
  const ended = new AbortController();
  response.once("close", () => ended.abort());
  const sourceIp = exchange.request.socket.remoteAddress;
  let closeStream: (() => void) | undefined;
  try {
    const [path = "", query = ""] = url.replace(/%3a/gi, ":").split(/\?(.*)/s);
    await context.catchUp();
    const other = otherRegistryServer(context);
    if (other) throw new RegistryError("UNAVAILABLE", `this cluster's registry is on the server ${other}`);
    const user = await holderOf(tokenIn(headers.authorization), context);
    closeStream = shareOf({ user, path, sourceIp }, context)?.openStream(exchange);
    const { disk, wakeCollector } = await openRegistry(context);
    const request = { context, disk, method, headers, user, query: new URLSearchParams(query), signal: ended.signal };
    if (method !== "GET" && method !== "HEAD") response.once("close", wakeCollector);
    const body = arriving(exchange, context.clock, (why) => new RegistryError("TIMEOUT", why));
    await send(await route(path, { ...request, body }), method, response);
  } catch (error) {
    if (ended.signal.aborted) return;
    if (response.headersSent) return void response.destroy();
    const refusal = asRegistryError(error);
    if (refusal.code === "UNKNOWN")
      context.log.error("a registry request failed", { method, url, error: refusal.message });
    const realm = `https://${String(headers[":authority"] ?? headers.host)}${TOKEN_PATH}`;
    const challenge = refusal.code === "UNAUTHORIZED" ? { "www-authenticate": `Bearer realm="${realm}"` } : undefined;
    await send(refusal.answer(refusal.code === "TOOMANYREQUESTS" ? { "retry-after": 1 } : challenge), method, response);
  } finally {
    closeStream?.();
  }
}

function asRegistryError(error: unknown): RegistryError {
  if (error instanceof RegistryError) return error;
  if (isStatus(error, "TooManyRequests")) return new RegistryError("TOOMANYREQUESTS", error.message);
  const isRefusal = error instanceof StatusError && error.status.code < 500;
  return new RegistryError(isRefusal ? "DENIED" : "UNKNOWN", messageOf(error));
}

async function route(path: string, request: RegistryRequest): Promise<Answer> {
  const { method } = request;
  const own = OWN_ROUTES.find((each) => each.methods.split(" ").includes(method) && each.path.test(path));
  if (own) return own.serve(request, own.path.exec(path)?.[1] ?? "");
  const [, name = "", rest = ""] = /^\/v2\/(.+)\/((?:manifests|blobs|tags)\/.*)$/.exec(path) ?? [];
  const relayed = parseRelayPath(name);
  if (relayed) return relay(request, relayed, rest);
  const found = ROUTES.find((each) => each.methods.split(" ").includes(method) && each.path.test(rest));
  if (!found) throw new RegistryError("UNSUPPORTED", `the registry has no ${method} ${path}`);
  return serveRepository(found, name, found.path.exec(rest)?.[1] ?? "", request);
}

function serveRepository(
  { needs, serve }: Route,
  name: string,
  subject: string,
  request: RegistryRequest,
): Answer | Promise<Answer> {
  const repository = repositoryNamed(name, request.context);
  requireAccess(request, needs === "prune" ? PRUNE : layerAccess(needs, repository));
  const project = request.context.table(Namespace).get(repository.namespace);
  if (needs === "update" && (!project || isBeingDeleted(project)))
    throw new RegistryError("DENIED", `the project ${repository.namespace} does not exist, or is being deleted`);
  return serve({ ...request, repository, subject });
}

async function send({ code, headers, body }: Answer, method: string, response: ServerResponse): Promise<void> {
  const all = { "docker-distribution-api-version": "registry/2.0", "cache-control": "no-store", ...headers };
  if (typeof body !== "function") {
    response.writeHead(code, { ...all, ...(code !== 204 && { "content-length": body?.length ?? 0 }) });
    return void (body && method !== "HEAD" ? response.end(body) : response.end());
  }
  if (method === "HEAD") return void response.writeHead(code, all).end();
  // The head waits for the first bytes, so that a source which cannot be read is still answered with the cause.
  const pieces = body()[Symbol.asyncIterator]();
  const first = await pieces.next();
  response.writeHead(code, all);
  if (!first.done) response.write(first.value);
  await pipeline({ [Symbol.asyncIterator]: () => pieces }, response);
}
