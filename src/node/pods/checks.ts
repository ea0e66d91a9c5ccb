// The four ways in which a probe or a hook reaches a container. Each resolves if it passes, and throws what went wrong.
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { isIPv6 } from "node:net";
import { Writable } from "node:stream";
import { heldTo, plainDial } from "../../client/dial.ts";
import type { Reach } from "../../model/dial.ts";
import type { Container, HTTPGetAction, Probe, TCPSocketAction } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { Runtime } from "../runtime/runtime.ts";
// Not on first use: during an upgrade that could fail, and count against the container.
import { checkGrpcHealth } from "./grpc.ts";

const LONGEST_OUTPUT_BYTES = 10 << 10;
const MOST_REDIRECTS = 10;

export interface Target {
  readonly runtime: Pick<Runtime, "exec">;
  readonly runId: string;
  readonly container: Container;
  readonly address: string;
  /** The node makes the call, so its loopback is only for a pod that shares its network anyway. */
  readonly reach?: Reach;
}

export type Check = Pick<Probe, "exec" | "httpGet" | "tcpSocket" | "grpc">;

/** The container has answered, but not with success. */
export class BadAnswer extends Error {}

export async function check(action: Check, target: Target, userAgent: string, signal: AbortSignal): Promise<void> {
  const { exec, httpGet, tcpSocket, grpc } = action;
  if (exec) return checkCommand(exec.command ?? [], target, signal);
  if (httpGet) return checkHttp(httpGet, target, userAgent, signal);
  if (tcpSocket) return checkPort(tcpSocket, target, signal);
  if (!grpc) throw new Error("it has no handler");
  return checkGrpcHealth(`${target.address}:${grpc.port}`, grpc.service ?? "", userAgent, signal);
}

async function checkCommand(
  command: readonly string[],
  { runtime, runId }: Target,
  signal: AbortSignal,
): Promise<void> {
  let said = "";
  const output = new Writable({
    write(chunk: Buffer, _encoding, done) {
      if (said.length < LONGEST_OUTPUT_BYTES) said += chunk.toString("utf8", 0, LONGEST_OUTPUT_BYTES - said.length);
      done();
    },
  });
  const code = await runtime.exec(runId, command, { stdout: output, stderr: output, tty: false, signal });
  if (code !== 0) throw new BadAnswer(said.trim() || `the command exited with ${code}`);
}

function portOf(port: number | string, { ports }: Container): number {
  const number = ports?.find(({ name }) => name === port)?.containerPort ?? Number(port);
  if (!Number.isInteger(number)) throw new Error(`the container has no port named "${port}"`);
  return number;
}

async function checkPort(action: TCPSocketAction, target: Target, signal: AbortSignal): Promise<void> {
  const [host, port] = [action.host || target.address, portOf(action.port, target.container)];
  try {
    (await plainDial(host, port, signal, target.reach)).on("error", () => {}).destroy();
  } catch (error) {
    throw new Error(dialFailure(error, `${host}:${port}`), { cause: error });
  }
}

function dialFailure(error: unknown, address: string): string {
  const isRefused = (error as NodeJS.ErrnoException).code === "ECONNREFUSED";
  return isRefused ? `dial tcp ${address}: connect: connection refused` : messageOf(error);
}

async function checkHttp(action: HTTPGetAction, target: Target, userAgent: string, signal: AbortSignal): Promise<void> {
  const host = action.host || target.address;
  const origin = `${(action.scheme ?? "HTTP").toLowerCase()}://${isIPv6(host) ? `[${host}]` : host}`;
  let url = new URL(`${origin}:${portOf(action.port, target.container)}/${(action.path ?? "").replace(/^\//, "")}`);
  const given = new Map<string, string[]>();
  for (const { name, value } of action.httpHeaders ?? []) {
    given.set(name.toLowerCase(), [...(given.get(name.toLowerCase()) ?? []), value]);
  }
  const all = new Map([["user-agent", [userAgent]], ["accept", ["*/*"]], ...given]);
  // An empty value is how a probe does without a default header.
  const headers = Object.fromEntries(
    [...all].filter(([, [first]]) => first).map(([name, values]) => [name, values.join(", ")]),
  );

  for (let redirects = 0; redirects < MOST_REDIRECTS; redirects++) {
    const { statusCode = 0, headers: answered } = await get(url, headers, target, signal);
    if (statusCode < 200 || statusCode >= 400) throw new BadAnswer(`HTTP probe failed with statuscode: ${statusCode}`);
    const next = statusCode >= 300 && answered.location ? new URL(answered.location, url) : undefined;
    // A redirect to another host passes without being followed.
    if (next?.hostname !== url.hostname) return;
    url = next;
  }
  throw new Error(`stopped after ${MOST_REDIRECTS} redirects`);
}

async function get(
  url: URL,
  headers: Record<string, string>,
  { reach }: Target,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const { get: send } = url.protocol === "https:" ? await import("node:https") : await import("node:http");
  // As upstream, no certificate is verified: a pod's address is in none.
  const options = { headers, signal, agent: false, rejectUnauthorized: false, insecureHTTPParser: true };
  const request = send(url, { ...options, ...heldTo(reach, url.hostname) });
  try {
    const [response] = (await once(request, "response")) as [IncomingMessage];
    let bytes = 0;
    // Reading the body spares the server a broken pipe. The status alone decides.
    response.on("data", (chunk: Buffer) => (bytes += chunk.length) > LONGEST_OUTPUT_BYTES && response.destroy());
    await new Promise((resolve) => response.on("error", resolve).on("close", resolve));
    return response;
  } catch (error) {
    throw new Error(`Get "${url.href}": ${dialFailure(error, url.host)}`, { cause: error });
  } finally {
    request.on("error", () => {}).destroy();
  }
}
