// A binary build's input is never stored: the request is held until the pod runs, and its body becomes the pod's stdin.
import { once } from "node:events";
import { WebSocket } from "ws";
import { atMost } from "../../../../client/registry/bytes.ts";
import { isBuildFinished, UPLOAD_AWAITED, UPLOAD_HOLD_MS } from "../../../../model/build-configs.ts";
import type { Pod } from "../../../../model/generated/core-v1.ts";
import { Build, type BuildConfig, type SourceRevision } from "../../../../model/generated/openshift-build-v1.ts";
import { messageOf } from "../../../../model/log.ts";
import { keyOf } from "../../../../model/object.ts";
import { allContainers } from "../../../../model/pod.ts";
import { badRequest, isStatus, statusError, StatusError, tooLarge } from "../../../../model/status.ts";
import { header, json, type ApiResponse, type Exchange } from "../../../exchange.ts";
import { arriving } from "../../../http/arrival.ts";
import { respond } from "../../../http/respond.ts";
import type { Call } from "../../../kind.ts";
import { agentNamed } from "../../../streams/backend.ts";
import { open } from "../../../streams/relay.ts";
import { instantiate } from "./instantiate.ts";
import { awaitProgress, standingOf, stateOf } from "./progress.ts";
import { requireStrategy } from "./rights.ts";

/** In Kubernetes' channel protocol, the first byte of a message numbers its stream. */
const STDIN = Buffer.of(0);
const END_OF_STDIN = Buffer.of(255, 0);
const HANDSHAKE_MS = 30_000;
const LARGEST_INPUT_BYTES = 16 * 2 ** 30;

function inputTooLarge(): StatusError {
  return tooLarge(`a binary build's input may have ${LARGEST_INPUT_BYTES} bytes`);
}

export function instantiateBinary(config: BuildConfig, call: Call): ApiResponse {
  requireStrategy(config.spec, call);
  const { query } = call.request;
  if (query.has("dryRun")) throw badRequest("a binary build has no dry run");
  if (Number(header(call.request, "content-length")) > LARGEST_INPUT_BYTES) throw inputTooLarge();
  const request = {
    metadata: {},
    binary: { asFile: query.get("asFile") || config.spec.source?.binary?.asFile },
    revision: revisionIn(query),
    triggeredBy: [{ message: "Manually triggered" }],
  };
  return {
    type: "raw",
    async serve(client) {
      if (client.upgrade) throw badRequest("a binary input is sent as the body of a plain POST");
      const build = await instantiate(config, request, call);
      const latest = await deliver(client, build, call).catch(async (error: unknown) => {
        await cancel(build, call);
        if (error instanceof StatusError) throw error;
        throw badRequest(`the upload to build ${build.metadata.name} broke off: ${messageOf(error)}`);
      });
      await respond(client, json(latest, 201), new Set());
    },
  };
}

function revisionIn(query: URLSearchParams): SourceRevision | undefined {
  const field = (name: string): string | undefined => query.get(`revision.${name}`) || undefined;
  const person = (role: string): object => ({ name: field(`${role}Name`), email: field(`${role}Email`) });
  const git = {
    commit: field("commit"),
    message: field("message"),
    author: person("author"),
    committer: person("committer"),
  };
  return git.commit ? { type: "Git", git } : undefined;
}

function readerOf(pod: Pod | undefined): string | undefined {
  const name = pod && allContainers(pod.spec).find(({ stdin }) => stdin)?.name;
  return name && stateOf(pod, name).running ? name : undefined;
}

async function deliver(client: Exchange, created: Build, call: Call): Promise<Build> {
  const { name } = created.metadata;
  const { build, pod } = await awaitProgress(created, call, (now) => readerOf(now.pod) !== undefined, UPLOAD_HOLD_MS);
  const container = readerOf(pod);
  if (!build || isBuildFinished(build))
    throw badRequest(`build ${name} did not take its input: it ${standingOf(build)}`);
  if (!pod || !container)
    throw statusError("Timeout", `timed out waiting for build ${name} to start: it ${standingOf(build)}`);

  const latest = await call.context.change(
    Build,
    build.metadata,
    ({ metadata }) => void delete metadata.annotations?.[UPLOAD_AWAITED],
  );
  const socket = await open(agentNamed(pod.spec.nodeName ?? "", call.context), call);
  const agent = new WebSocket(`ws://agent/attach/${keyOf(pod.metadata)}/${container}?input=1`, "v5.channel.k8s.io", {
    createConnection: () => socket,
    perMessageDeflate: false,
    handshakeTimeout: HANDSHAKE_MS,
  }).on("error", () => {});
  try {
    await feed(agent, client, call);
    return latest;
  } catch (error) {
    // Closing ends the container's input. The build must not take a part for the whole, so it is cancelled first.
    await cancel(build, call);
    throw error;
  } finally {
    agent.terminate();
  }
}

/** Resolves when the container has had all the input that it wants. If it stops early, its build says why. */
async function feed(agent: WebSocket, client: Exchange, { context, request: { signal } }: Call): Promise<void> {
  let outcome = "";
  agent.on("message", (message: Buffer) => (outcome += message.subarray(1).toString()));
  await once(agent, "open", { signal });
  const closed = once(agent, "close", { signal });
  closed.catch(() => {});
  const write = (message: Buffer): Promise<unknown> => new Promise((resolve) => agent.send(message, resolve));
  const stop = (): void => void client.request.destroy(new Error("the client has gone"));
  signal.addEventListener("abort", stop, { once: true });
  const body = arriving(client, context.clock, (why) => statusError("Timeout", why));
  try {
    for await (const chunk of atMost(body, LARGEST_INPUT_BYTES, inputTooLarge)) {
      if (agent.readyState === WebSocket.OPEN) await write(Buffer.concat([STDIN, chunk]));
    }
  } finally {
    signal.removeEventListener("abort", stop);
  }
  signal.throwIfAborted();
  await write(END_OF_STDIN);
  await closed;
  if (!outcome) throw new Error("the connection to the node was lost");
}

async function cancel({ metadata }: Build, { context }: Call): Promise<void> {
  const mark = (build: Build): void => {
    if (build.status && build.metadata.uid === metadata.uid && !isBuildFinished(build)) build.status.cancelled = true;
  };
  await context.change(Build, metadata, mark).catch((error: unknown) => {
    if (!isStatus(error, "NotFound")) throw error;
  });
}
