// What each kind of webhook says was pushed. A payload is anybody's JSON, so nothing about its shape is assumed.
import { parseJson, parseYaml } from "../../../../model/documents.ts";
import type { EnvVar } from "../../../../model/generated/core-v1.ts";
import type { GitSourceRevision, SourceControlUser } from "../../../../model/generated/openshift-build-v1.ts";
import { valueAt } from "../../../../model/json.ts";
import { messageOf } from "../../../../model/log.ts";
import { badRequest } from "../../../../model/status.ts";
import { header, type ApiRequest } from "../../../exchange.ts";
import { mediaTypeOf } from "../../../pipeline/body.ts";

export interface Push {
  readonly ref: string;
  readonly git: GitSourceRevision;
}

export type Payload =
  | { readonly ignored: string }
  | {
      /** Absent: a build is asked for whatever the branch. */
      readonly pushes?: readonly Push[];
      readonly defaultBranch?: string;
      readonly env?: EnvVar[];
      readonly buildArgs?: EnvVar[];
      readonly warning?: string;
    };

/** What a push that deletes a branch has for its new commit. */
const NO_COMMIT = /^0+$/;
const DELETED = { ignored: "skipping build. The push deletes a branch" };

function at(value: unknown, ...path: string[]): unknown {
  return valueAt(value, path);
}

function textAt(value: unknown, ...path: string[]): string | undefined {
  const found = at(value, ...path);
  return typeof found === "string" ? found : undefined;
}

function listAt(value: unknown, ...path: string[]): unknown[] | undefined {
  const found = at(value, ...path);
  return Array.isArray(found) ? found : undefined;
}

function pushOf(ref: string | undefined, commit: string | undefined, details: unknown): Push {
  if (commit && !/^\w+$/.test(commit)) throw badRequest(`${JSON.stringify(commit)} in the payload is not a commit`);
  const person = (role: string): SourceControlUser => ({
    name: textAt(details, role, "name"),
    email: textAt(details, role, "email"),
  });
  return {
    ref: ref ?? "",
    git: { commit, message: textAt(details, "message"), author: person("author"), committer: person("committer") },
  };
}

async function textOf(request: ApiRequest): Promise<string> {
  const body = await request.body();
  return !body ? "" : "bytes" in body ? body.bytes.toString() : JSON.stringify(body.value);
}

async function jsonOf(request: ApiRequest): Promise<unknown> {
  const type = mediaTypeOf(request);
  if (type !== "application/json")
    throw badRequest(`unsupported Content-Type ${type}: the webhook must send application/json`);
  return parseJson(await textOf(request)).value;
}

function eventOf(request: ApiRequest, name: string, known: readonly string[], alias?: string): string {
  const event = header(request, name.toLowerCase()) ?? (alias && header(request, alias));
  if (!event) throw badRequest(`missing ${name}`);
  if (!known.includes(event)) throw badRequest(`Unknown ${name} ${event}`);
  return event;
}

export async function readGeneric(request: ApiRequest): Promise<Payload> {
  const text = await textOf(request);
  if (!text) return {};
  let body: unknown;
  try {
    const type = mediaTypeOf(request);
    if (type !== "application/json" && type !== "application/yaml") throw new Error(`its Content-Type is ${type}`);
    body = (type === "application/json" ? parseJson(text) : await parseYaml(text)).value;
  } catch (error) {
    return { warning: `ignoring the payload and continuing with the build: ${messageOf(error)}` };
  }
  // Literal values only: whoever knows the webhook's secret has no right to the project's Secrets.
  const variables = (...path: string[]): EnvVar[] | undefined =>
    listAt(body, ...path)?.map((item) => ({ name: textAt(item, "name") ?? "", value: textAt(item, "value") }));
  const git = at(body, "git");
  const refs = listAt(git, "refs") ?? (git ? [git] : undefined);
  return {
    pushes: refs?.map((ref) => pushOf(textAt(ref, "ref"), textAt(ref, "commit"), ref)),
    env: variables("env"),
    buildArgs: variables("dockerStrategyOptions", "buildArgs"),
  };
}

export async function readGitHub(request: ApiRequest): Promise<Payload> {
  if (eventOf(request, "X-GitHub-Event", ["push", "ping"], "x-gogs-event") === "ping") return { ignored: "pong" };
  const body = await jsonOf(request);
  const commit = textAt(body, "head_commit", "id") ?? textAt(body, "after");
  if (NO_COMMIT.test(commit ?? "")) return DELETED;
  return {
    pushes: [pushOf(textAt(body, "ref"), commit, at(body, "head_commit"))],
    defaultBranch: textAt(body, "repository", "default_branch"),
  };
}

export async function readGitLab(request: ApiRequest): Promise<Payload> {
  eventOf(request, "X-Gitlab-Event", ["Push Hook"]);
  const body = await jsonOf(request);
  const commits = listAt(body, "commits") ?? [];
  const commit = textAt(body, "after") ?? textAt(commits.at(-1), "id");
  if (NO_COMMIT.test(commit ?? "")) return DELETED;
  return {
    pushes: [
      pushOf(
        textAt(body, "ref"),
        commit,
        commits.find((item) => textAt(item, "id") === commit),
      ),
    ],
    defaultBranch: textAt(body, "project", "default_branch"),
  };
}

/** Bitbucket Cloud sends `repo:push`, and Bitbucket Server `repo:refs_changed`. */
export async function readBitbucket(request: ApiRequest): Promise<Payload> {
  const event = eventOf(request, "X-Event-Key", ["repo:push", "repo:refs_changed", "diagnostics:ping"]);
  if (event === "diagnostics:ping") return { ignored: "pong" };
  const body = await jsonOf(request);
  const pushes =
    event === "repo:push"
      ? listAt(body, "push", "changes")
          ?.map((change) => at(change, "new"))
          .map((head) => pushOf(textAt(head, "name"), textAt(head, "target", "hash"), at(head, "target")))
      : listAt(body, "changes")?.map((change) =>
          pushOf(textAt(change, "ref", "id") ?? textAt(change, "refId"), textAt(change, "toHash"), undefined),
        );
  return { pushes: (pushes ?? []).filter(({ git }) => git.commit && !NO_COMMIT.test(git.commit)) };
}
