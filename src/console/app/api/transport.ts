// The project's one Client, over `fetch`. The server speaks HTTP/2, so all of a page's watches share one connection.
import { Client } from "../../../client/client.ts";
import { type ClientRequest, searchParams } from "../../../client/transport.ts";
import { refusalIn } from "../../../model/status.ts";
import { toast } from "../shell/toasts.tsx";
import { Store } from "../store.ts";
import { currentToken } from "./session.ts";

export const connection = new Store<"online" | "offline" | "expired">("online");
/** Counts the changes to the cluster that this page has made or seen. */
export const changes = new Store(0);

/** The Date header has whole seconds, so a smaller difference of clocks cannot be told. */
const SAME_CLOCK_MS = 3000;
let skewMs = 0;

/** By the server's clock, which all of the cluster's times are. */
export function nowMs(): number {
  return Date.now() + skewMs;
}

function brokenOff(cause: unknown, { signal }: ClientRequest): never {
  if (signal?.aborted) throw cause;
  if (connection.value === "online") connection.set("offline");
  throw new Error("The server does not answer.", { cause });
}

async function open(request: ClientRequest): Promise<Response> {
  const { method, path, body, signal } = request;
  const headers = {
    accept: "application/json, */*",
    ...(body !== undefined && { "content-type": "application/json" }),
    ...request.headers,
    authorization: `Bearer ${currentToken()}`,
  };
  const query = searchParams(request);
  // Or the manager would be the first word of the browser's name.
  if (["POST", "PUT", "PATCH"].includes(method)) query.set("fieldManager", "console");
  // Without credentials the browser shows no client certificate, which would outrank the token.
  const options = { method, headers, signal, credentials: "omit", cache: "no-store" } as const;
  const response = await fetch(`${path}?${query}`, { ...options, body: JSON.stringify(body) }).catch((error: unknown) =>
    brokenOff(error, request),
  );
  // Anything may have happened meanwhile.
  if (connection.value === "offline") changes.set(changes.value + 1);
  connection.set(response.status === 401 ? "expired" : "online");
  const differenceMs = Date.parse(response.headers.get("date") ?? "") - Date.now();
  skewMs = Math.abs(differenceMs) > SAME_CLOCK_MS ? differenceMs : 0;
  if (!response.ok) throw refusalIn(response.status, await response.text());
  if (method !== "GET" && !query.has("dryRun")) noteWrite(response);
  return response;
}

function noteWrite({ headers }: Response): void {
  changes.set(changes.value + 1);
  for (const [, text = ""] of headers.get("warning")?.matchAll(/299 - "((?:[^"\\]|\\.)*)"/g) ?? [])
    toast("warning", text.replaceAll(/\\(.)/g, "$1"));
}

/** Yields the lines of an answer, as many at a time as have come. */
export async function* readLines(request: ClientRequest): AsyncGenerator<string[]> {
  const reader = (await open(request)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    while (reader) {
      const { value } = await reader.read().catch((error: unknown) => brokenOff(error, request));
      if (value === undefined) break;
      const lines = (unfinished + value).split("\n");
      unfinished = lines.pop() ?? "";
      yield lines;
    }
    if (unfinished) yield [unfinished];
  } finally {
    reader?.cancel().catch(() => {});
  }
}

export const client = new Client({
  async send(request) {
    const response = await open(request);
    const text = await response.text().catch((error: unknown) => brokenOff(error, request));
    return text && response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  },
  async *stream(request) {
    for await (const lines of readLines(request)) for (const line of lines) if (line) yield JSON.parse(line);
  },
  close() {},
});
