// Exec and attach: Kubernetes' remote command protocol, versions 1 to 5, over WebSocket or SPDY.
import type { Duplex, Readable } from "node:stream";
import type { Clock } from "../../model/clock.ts";
import type { Status } from "../../model/generated/meta-v1.ts";
import { messageOf } from "../../model/log.ts";
import { badRequest, internalError, StatusError } from "../../model/status.ts";
import { flagOf } from "../../model/stream-options.ts";
import type { Upgrade } from "../../client/websocket.ts";
import { channelsOf, finish } from "./channels.ts";
import type { Console, TerminalSize } from "./workloads.ts";

/** In the order of their channel numbers. */
const STREAMS = ["stdin", "stdout", "stderr", "error", "resize"] as const;
type StreamName = (typeof STREAMS)[number];

const SPDY_PROTOCOLS = ["v4.channel.k8s.io", "v3.channel.k8s.io", "v2.channel.k8s.io", "channel.k8s.io"];
const WEBSOCKET_PROTOCOLS = [
  "v5.channel.k8s.io",
  ...SPDY_PROTOCOLS,
  "v4.base64.channel.k8s.io",
  "base64.channel.k8s.io",
  "",
];
const STREAM_CREATION_MS = 30_000;
const MAX_SIZE_MESSAGE = 1024;

interface Session {
  readonly version: number;
  readonly streams: Partial<Record<StreamName, Duplex>>;
  /** Closes the connection in good order. */
  end(): void;
}

/** `run` resolves to the exit code. */
export async function serveRemoteCommand(
  upgrade: Upgrade,
  query: URLSearchParams,
  clock: Clock,
  run: (console: Console) => Promise<number>,
): Promise<void> {
  const tty = flagOf(query, "tty");
  const [stdin, stdout] = [flagOf(query, "input"), flagOf(query, "output")];
  // A terminal has one output.
  const stderr = flagOf(query, "error") && !tty;
  if (!stdin && !stdout && !stderr) throw badRequest("you must specify at least 1 of stdin, stdout, stderr");
  const wanted = STREAMS.filter((name) => ({ stdin, stdout, stderr, error: true, resize: tty })[name]);

  const gone = new AbortController();
  upgrade.socket.once("close", () => gone.abort());
  const isWebSocket = upgrade.request.headers.upgrade?.toLowerCase() === "websocket";
  const session = await (isWebSocket ? openWebSocket(upgrade, wanted) : openSpdy(upgrade, wanted, clock));
  if (!session || upgrade.socket.destroyed) return;

  const { resize, error, ...standard } = session.streams;
  for (const output of [standard.stdout, standard.stderr, error]) output?.resume();
  const console = { ...standard, tty, resizes: resize && sizesFrom(resize), signal: gone.signal };
  const status = await run(console).then(statusOfExit, statusOfError);

  standard.stdin?.unpipe().resume();
  await Promise.all([finish(standard.stdout), finish(standard.stderr)]);
  await finish(error, session.version >= 4 ? JSON.stringify(status) : status.message);
  session.end();
}

function versionOf(protocol: string): number {
  return Number(/^v(\d)\./.exec(protocol)?.[1] ?? 1);
}

async function openWebSocket(upgrade: Upgrade, wanted: readonly StreamName[]): Promise<Session | undefined> {
  const { acceptWebSocket, NORMAL_CLOSURE } = await import("../../client/websocket.ts");
  const accepted = await acceptWebSocket(upgrade, WEBSOCKET_PROTOCOLS);
  if (!accepted) return undefined;
  const { webSocket, protocol } = accepted;
  const channels = channelsOf(webSocket, protocol);
  const streams = Object.fromEntries(wanted.map((name) => [name, channels.open(STREAMS.indexOf(name))]));
  channels.announce(STREAMS.indexOf(wanted.find((name) => name !== "stdin") ?? "error"));
  return { version: versionOf(protocol), streams, end: () => webSocket.close(NORMAL_CLOSURE) };
}

async function openSpdy(upgrade: Upgrade, wanted: readonly StreamName[], clock: Clock): Promise<Session | undefined> {
  const { acceptSpdy, serveSpdy } = await import("./spdy/session.ts");
  const { socket } = upgrade;
  const version = versionOf(acceptSpdy(upgrade, SPDY_PROTOCOLS));
  const missing = new Set<string>(wanted.filter((name) => name !== "resize" || version >= 3));
  const streams: Session["streams"] = {};
  const cancelDeadline = clock.after(STREAM_CREATION_MS, () => socket.destroy());
  return new Promise<Session | undefined>((resolve) => {
    const giveUp = (): void => resolve(undefined);
    serveSpdy(socket, (stream, headers) => {
      const name = headers.get("streamtype") ?? "";
      if (!missing.delete(name)) return void stream.destroy();
      streams[name as StreamName] = stream;
      if (missing.size === 0) resolve({ version, streams, end: () => socket.end() });
    }).then(giveUp, giveUp);
  }).finally(cancelDeadline);
}

function statusOfExit(code: number): Status {
  if (code === 0) return { metadata: {}, status: "Success" };
  return {
    metadata: {},
    status: "Failure",
    message: `command terminated with non-zero exit code: ${code}`,
    reason: "NonZeroExitCode",
    details: { causes: [{ reason: "ExitCode", message: String(code) }] },
  };
}

function statusOfError(error: unknown): Status {
  return (error instanceof StatusError ? error : internalError(messageOf(error))).status;
}

/**
 * The stream holds JSON objects, such as `{"Width":80,"Height":24}`. It is read whether or not anyone listens, or it would
 * hold up the connection; a listener that falls behind gets the latest size.
 */
function sizesFrom(stream: Readable): AsyncIterable<TerminalSize> {
  let latest: TerminalSize | undefined;
  let unfinished = "";
  let wake = (): void => {};
  stream.setEncoding("utf8").on("close", () => wake());
  stream.on("data", (text: string) => {
    const messages = (unfinished + text).split("}");
    unfinished = (messages.pop() ?? "").slice(-MAX_SIZE_MESSAGE);
    for (const message of messages) {
      const width = /"width"\s*:\s*(\d{1,4})\b/i.exec(message)?.[1];
      const height = /"height"\s*:\s*(\d{1,4})\b/i.exec(message)?.[1];
      if (width && height) latest = { width: Number(width), height: Number(height) };
    }
    wake();
  });
  return (async function* () {
    for (let given: TerminalSize | undefined; !stream.destroyed;) {
      if (latest && latest !== given) yield (given = latest);
      else await new Promise<void>((resolve) => (wake = resolve));
    }
  })();
}
