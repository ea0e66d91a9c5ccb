// Passes an authorized request on to the server that its APIService names.
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { addAbortSignal } from "node:stream";
import { findCondition } from "../../model/conditions.ts";
import type { APIService } from "../../model/generated/apiregistration-v1.ts";
import { isJsonObject } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { refusalIn, statusError, StatusError } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import { json, type ApiRequest, type ApiResponse, type Connection } from "../exchange.ts";
import { routeOf } from "../route.ts";
import { endToEnd, relayAnswer, relayUpgrade } from "../streams/relay.ts";
import { locate, openCall, readAnswer, withDeadline } from "../webhook-call.ts";
import { availabilityOf } from "./availability.ts";
import { destinationOf, identityHeaders } from "./remote.ts";

/** For the start of an answer, which may then go on without end. Upstream allows a whole request as long. */
const ANSWER_MS = 60_000;
const MAX_EVENT_CHARACTERS = 16 * 1024 * 1024;

interface Passage {
  readonly apiService: APIService;
  readonly request: ApiRequest;
  readonly context: ApiContext;
}

export async function proxy(apiService: APIService, request: ApiRequest, context: ApiContext): Promise<ApiResponse> {
  const available = findCondition(apiService.status?.conditions, "Available");
  if (available?.status !== "True") throw unavailable(apiService, available?.message ?? "it has not been checked yet");
  const passage = { apiService, request, context };
  if (request.sourceIp === undefined) return answerInProcess(passage);
  return { type: "raw", serve: (client) => relay(client, passage) };
}

function unavailable({ metadata: { name } }: APIService, cause: string): StatusError {
  const message = `the server is currently unable to handle the request: APIService ${name} is unavailable: ${cause}`;
  return statusError("ServiceUnavailable", message);
}

/** The query is written anew, so that the other server reads the same one that was authorized. */
function targetOf({ path, query }: ApiRequest): string {
  return query.size > 0 ? `${path}?${query}` : path;
}

/** A failure to reach the server has its availability checked at once. */
async function reaching<V>(
  { apiService, request, context }: Passage,
  attempt: (signal: AbortSignal) => Promise<V>,
): Promise<V> {
  try {
    return await withDeadline(ANSWER_MS, request.signal, context, attempt);
  } catch (error) {
    if (!request.signal.aborted) availabilityOf(context).wake(apiService.metadata.name);
    throw unavailable(apiService, messageOf(error));
  }
}

async function send(passage: Passage): Promise<IncomingMessage> {
  const { apiService, request, context } = passage;
  const sent = await request.body();
  const body = sent && ("bytes" in sent ? sent.bytes : Buffer.from(JSON.stringify(sent.value)));
  const headers: OutgoingHttpHeaders = {
    ...(sent && "value" in sent && { "content-type": "application/json" }),
    ...endToEnd(request.headers),
    "content-length": body?.length ?? 0,
    ...(request.sourceIp && { "x-forwarded-for": request.sourceIp }),
    ...identityHeaders(request.user),
  };
  const outbound = { method: request.method, path: targetOf(request), headers, body };
  return reaching(passage, (signal) => openCall(destinationOf(apiService, context), { ...outbound, signal }, context));
}

async function relay(client: Connection, passage: Passage): Promise<void> {
  const { apiService, request, context } = passage;
  let answer: IncomingMessage | undefined;
  if (client.upgrade) {
    const located = await reaching(passage, async () => locate(destinationOf(apiService, context), context));
    const backend = { scheme: "https", ...located, headers: identityHeaders(request.user) } as const;
    answer = await relayUpgrade(client, backend, targetOf(request), { context, request, dryRun: false });
  } else answer = await send(passage);
  if (!answer) return;
  const code = answer.statusCode ?? 502;
  // A client would follow it with its credentials, to wherever the other server says.
  if (code >= 300 && code < 400 && answer.headers.location) {
    answer.destroy();
    throw new StatusError({
      code: 502,
      message: "the backend attempted to redirect this request, which is not permitted",
    });
  }
  await relayAnswer(client, code, endToEnd(answer.headers), [answer]);
}

/** A client in this process takes values, not bytes. */
async function answerInProcess(passage: Passage): Promise<ApiResponse> {
  const answer = await send(passage);
  if (answer.statusCode === 200 && routeOf(passage.request)?.verb === "watch")
    return { type: "watch", batches: eventsIn(answer, passage) };
  const { code, body } = await reaching(passage, (signal) => readAnswer(addAbortSignal(signal, answer)));
  if (code >= 300) throw refusalIn(code, body.toString());
  return json(await reaching(passage, async () => JSON.parse(body.toString() || "null") as unknown), code);
}

async function* eventsIn(
  answer: IncomingMessage,
  { apiService, request }: Passage,
): AsyncIterable<{ type: string; object: unknown }[]> {
  let unfinished = "";
  try {
    for await (const text of addAbortSignal(request.signal, answer).setEncoding("utf8")) {
      const lines = (unfinished + String(text)).split("\n");
      unfinished = lines.pop() ?? "";
      if (unfinished.length > MAX_EVENT_CHARACTERS) throw new Error("a watch event is too long");
      yield lines.filter((line) => line.trim()).map(eventIn);
    }
  } catch (error) {
    if (!request.signal.aborted) throw unavailable(apiService, messageOf(error));
  }
}

function eventIn(line: string): { type: string; object: unknown } {
  const event: unknown = JSON.parse(line);
  if (!isJsonObject(event) || !isJsonObject(event["object"])) throw new Error("a watch event has no object");
  return { type: String(event["type"]), object: event["object"] };
}
