import type { ServerResponse } from "node:http";
import { drained } from "../../../client/sockets.ts";
import type { LogOptions } from "../../../model/stream-options.ts";
import type { Workloads } from "../workloads.ts";
import { readLog } from "./files.ts";
import { recordDecoder } from "./records.ts";

export async function serveLog(
  { path, ended }: ReturnType<Workloads["log"]>,
  { follow, timestamps, sinceSeconds, sinceTime, tailLines, limitBytes = Infinity }: LogOptions,
  nowMs: number,
  response: ServerResponse,
): Promise<void> {
  if (response.destroyed) return;
  const gone = new AbortController();
  response.once("close", () => gone.abort()).setHeader("content-type", "text/plain");
  if (follow) response.flushHeaders();
  const sinceMs = sinceTime ? Date.parse(sinceTime) : sinceSeconds && nowMs - sinceSeconds * 1000;
  const decode = recordDecoder(sinceMs, timestamps);
  let bytesLeft = limitBytes;
  for await (const block of readLog(path, { tailLines, until: follow ? ended : undefined, signal: gone.signal })) {
    const output = decode(block).subarray(0, bytesLeft);
    bytesLeft -= output.length;
    if (output.length > 0 && !response.write(output)) await drained(response);
    if (bytesLeft === 0 || gone.signal.aborted) break;
  }
  response.end();
}
