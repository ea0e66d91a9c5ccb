// The sources behind a node's inputs. Each follows one thing and reports what it learns, until its signal aborts.
import { type FSWatcher, type Stats, watch } from "node:fs";
import { readlink, stat } from "node:fs/promises";
import { basename, dirname, resolve } from "node:path";
import { type Client, pathOf } from "../../client/client.ts";
import type { Copies } from "../../client/copies.ts";
import { Informer } from "../../client/informer.ts";
import { hasCode } from "../../linux/libc.ts";
import { backOffMs, type Clock, sleep } from "../../model/clock.ts";
import type { TokenRequest } from "../../model/generated/authentication-v1.ts";
import { type Pod, ServiceAccount, type ServiceAccountTokenProjection } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { keyOf, type KubeObject, type ObjectKey, type Resource } from "../../model/object.ts";
import { isStatus } from "../../model/status.ts";
import type { Input } from "../environment/inputs.ts";
import type { FileType } from "./volumes.ts";

export interface Feed<T> {
  readonly client: Client;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly copies?: Copies;
  report(input: Input<T>): void;
}

/** A node may read only the objects that its pods name, and only by name, so each has a watch of its own. */
export function followObject<T extends KubeObject>(resource: Resource<T>, key: ObjectKey, feed: Feed<T>): void {
  const fieldSelector = `metadata.name=${key.name.replace(/[\\,=]/g, "\\$&")}`;
  const informer = new Informer(resource, feed, { namespace: key.namespace, fieldSelector });
  const report = (): void => {
    const value = informer.table.get(keyOf(key));
    const { loaded, isRecalled, problem } = informer.state;
    if (value) feed.report({ state: "present", value });
    // What was known to be absent stays so while the API is away, or a container that can do without it could not restart.
    else if (loaded || isRecalled) feed.report({ state: "absent" });
    else if (problem) feed.report({ state: "unreadable", problem });
  };
  informer.table.subscribe(report);
  informer.states.subscribe(report);
}

const REQUEST_TIMEOUT_MS = 15_000;
const RENEW_AFTER_SHARE = 0.8;
const LONGEST_TOKEN_USE_MS = 24 * 3600_000;
/** A node cannot watch service accounts, so a pod that has no token yet asks often enough to start within a second. */
const LONGEST_FIRST_RETRY_MS = 800;
const LONGEST_RENEWAL_RETRY_MS = 10_000;

export function tokenKey(
  { metadata }: Pod,
  { audience = "", expirationSeconds }: ServiceAccountTokenProjection,
): string {
  return `${metadata.uid}/${expirationSeconds}/${audience}`;
}

/** Keeps a token that is bound to the pod fresh. While it cannot be renewed, the last one stands. */
export async function followToken(pod: Pod, source: ServiceAccountTokenProjection, feed: Feed<string>): Promise<void> {
  const { clock, signal } = feed;
  let hasToken = false;
  let failures = 0;
  const report = ({ token }: { token: string }): void => {
    feed.report({ state: "present", value: token });
    hasToken = true;
  };
  const keep = feed.copies?.open(`token ${tokenKey(pod, source)}`, signal, report);
  while (!signal.aborted) {
    try {
      const { spec, status } = await requestToken(pod, source, feed);
      const token = status?.token;
      if (!token) throw new Error("the API issued no token");
      report({ token });
      keep?.(() => ({ token }));
      failures = 0;
      // By the granted lifetime and not the time of expiry, which another machine's clock wrote.
      const lifetimeMs = (spec.expirationSeconds ?? 3600) * 1000;
      await sleep(clock, Math.min(lifetimeMs * RENEW_AFTER_SHARE, LONGEST_TOKEN_USE_MS), signal);
    } catch (error) {
      const isMissing = isStatus(error, "NotFound") && error.message.startsWith("serviceaccounts");
      if (!hasToken) feed.report(isMissing ? { state: "absent" } : { state: "unreadable", problem: messageOf(error) });
      await sleep(
        clock,
        backOffMs(++failures, 20, hasToken ? LONGEST_RENEWAL_RETRY_MS : LONGEST_FIRST_RETRY_MS),
        signal,
      );
    }
  }
}

async function requestToken(
  { metadata: { namespace, name, uid }, spec }: Pod,
  { audience, expirationSeconds }: ServiceAccountTokenProjection,
  { client, clock }: Feed<string>,
): Promise<TokenRequest> {
  const timeout = new AbortController();
  const cancel = clock.after(REQUEST_TIMEOUT_MS, () => timeout.abort(new Error("the API did not answer in time")));
  const boundObjectRef = { apiVersion: "v1", kind: "Pod", name, uid };
  try {
    return await client.request<TokenRequest>({
      method: "POST",
      path: pathOf(ServiceAccount, { namespace, name: spec.serviceAccountName ?? "default" }, "token"),
      body: {
        apiVersion: "authentication.k8s.io/v1",
        kind: "TokenRequest",
        spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef },
      },
      signal: timeout.signal,
    });
  } finally {
    cancel();
  }
}

/** For when the kernel cannot tell of a change: it is out of watches, or the path cannot be examined. */
const HOST_PATH_POLL_MS = 800;

/** Reports what is at a path of the host, and again whenever something appears or goes there. */
export async function followHostPath(path: string, { clock, signal, report }: Feed<FileType>): Promise<void> {
  while (!signal.aborted) {
    const round = new AbortController();
    const wake = (): void => round.abort();
    signal.addEventListener("abort", wake, { signal: round.signal });
    // Watching comes before looking, so that no change falls between the two.
    const watchers = await watchTowards(path, wake).catch(() => undefined);
    const input = await examine(path);
    report(input);
    await sleep(clock, watchers && input.state !== "unreadable" ? Infinity : HOST_PATH_POLL_MS, round.signal);
    wake();
    for (const watcher of watchers ?? []) watcher.close();
  }
}

const MOST_LINKS = 8;

/** Watches the entry of the path, or of its first missing ancestor; and if that is a link, where it leads. */
async function watchTowards(path: string, wake: () => void, links = 0): Promise<FSWatcher[]> {
  const parent = dirname(path);
  if (!(await stat(parent).catch(() => undefined))?.isDirectory()) {
    const watchers = await watchTowards(parent, wake, links);
    if ((await stat(parent).catch(() => undefined))?.isDirectory()) wake();
    return watchers;
  }
  const concerns = [basename(path), basename(parent)];
  const watcher = watch(parent, { persistent: false }, (event, name) => {
    if (event === "rename" && concerns.includes(name ?? "")) wake();
  }).on("error", wake);
  try {
    const target = links < MOST_LINKS && (await readlink(path).catch(() => undefined));
    return [watcher, ...(target ? await watchTowards(resolve(parent, target), wake, links + 1) : [])];
  } catch (error) {
    watcher.close();
    throw error;
  }
}

async function examine(path: string): Promise<Input<FileType>> {
  try {
    return { state: "present", value: typeOf(await stat(path)) };
  } catch (error) {
    return hasCode(error, "ENOENT") ? { state: "absent" } : { state: "unreadable", problem: messageOf(error) };
  }
}

function typeOf(stats: Stats): FileType {
  if (stats.isDirectory()) return "Directory";
  if (stats.isFile()) return "File";
  if (stats.isSocket()) return "Socket";
  if (stats.isCharacterDevice()) return "CharDevice";
  return stats.isBlockDevice() ? "BlockDevice" : "Other";
}
