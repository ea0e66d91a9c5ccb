// Answers `why` for a browser. The work is done in a thread, so that a large cluster's answer holds up no request, and
// the thread reads the API over HTTPS with the asker's own token, as `underway why` would.
import { Worker } from "node:worker_threads";
import { AUTHENTICATED } from "../api/auth/identities.ts";
import { type ApiRequest, type ApiResponse, header, json } from "../api/exchange.ts";
import { badRequest, statusError, StatusError } from "../model/status.ts";
import type { Question, Report } from "../why/report.ts";

export interface OwnApi {
  readonly server: string;
  readonly caCert: string;
}

export interface Job extends OwnApi {
  readonly id: number;
  readonly token: string;
  readonly question: Question;
}

/** Its asker has left. */
export interface Withdrawal {
  readonly withdrawn: number;
}

export type Outcome = { readonly id: number } & ({ report: Report } | { refusal: StatusError["status"] });

const MOST_FOR_ONE_USER = 8;
const HEAP_MIB = 1024;
/** The thread, and its memory, go after this long with no question. */
const LINGER_MS = 30_000;

const waiting = new Map<number, { user: string; settle(outcome: Outcome): void }>();
let thread: Worker | undefined;
let lingering: NodeJS.Timeout | undefined;
let lastId = 0;

export async function answerWhy(request: ApiRequest, api: OwnApi): Promise<ApiResponse> {
  const { user, query } = request;
  const token = /^bearer (\S+)/i.exec(header(request, "authorization") ?? "")?.[1];
  if (!token || !user.groups.includes(AUTHENTICATED)) throw statusError("Unauthorized", "Unauthorized");
  if ([...waiting.values()].filter((job) => job.user === user.name).length >= MOST_FOR_ONE_USER)
    throw statusError("TooManyRequests", `You have ${MOST_FOR_ONE_USER} questions that are not answered yet.`);

  const job: Job = { ...api, id: ++lastId, token, question: questionIn(query) };
  clearTimeout(lingering);
  thread ??= startThread();
  thread.postMessage(job);
  request.signal.addEventListener("abort", () => thread?.postMessage({ withdrawn: job.id } satisfies Withdrawal));
  const outcome = await new Promise<Outcome>((settle) => waiting.set(job.id, { user: user.name, settle }));
  waiting.delete(job.id);
  if (waiting.size === 0) lingering = setTimeout(endThread, LINGER_MS).unref();
  if ("refusal" in outcome) throw new StatusError(outcome.refusal);
  return json(outcome.report);
}

function questionIn(query: URLSearchParams): Question {
  const [apiVersion, kind, name, namespace] = ["apiVersion", "kind", "name", "namespace"].map(
    (key) => query.get(key) || undefined,
  );
  if (apiVersion && kind && name) return { object: { apiVersion, kind, name, namespace } };
  if (apiVersion ?? kind ?? name) throw badRequest("A question about an object needs its apiVersion, kind and name.");
  return { namespace };
}

function startThread(): Worker {
  const resourceLimits = { maxOldGenerationSizeMb: HEAP_MIB };
  const started = new Worker(new URL("why-thread.js", import.meta.url), { resourceLimits });
  started.on("message", (outcome: Outcome) => waiting.get(outcome.id)?.settle(outcome));
  started.on("error", ({ message }: Error) => {
    if (thread === started) thread = undefined;
    const refusal = statusError("InternalError", `The search for causes broke down: ${message}`).status;
    for (const [id, { settle }] of waiting) settle({ id, refusal });
  });
  started.unref();
  return started;
}

function endThread(): void {
  void thread?.terminate();
  thread = undefined;
}
