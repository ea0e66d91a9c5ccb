// Port forwarding in its three forms: SPDY, SPDY inside a WebSocket, and WebSocket channels. In each, a connection has
// one stream for its bytes and one for an error.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { createWebSocketStream, type WebSocket } from "ws";
import { messageOf } from "../../model/log.ts";
import { closed, splice } from "../../client/sockets.ts";
import { parsePort, portsOf } from "../../model/stream-options.ts";
import { acceptWebSocket, NORMAL_CLOSURE, type Upgrade } from "../../client/websocket.ts";
import { channelsOf, finish } from "./channels.ts";
import { acceptSpdy, serveSpdy } from "./spdy/session.ts";

type Connect = (port: number) => Promise<Socket>;

const SPDY_PROTOCOL = "portforward.k8s.io";
const TUNNEL_PROTOCOL = `SPDY/3.1+${SPDY_PROTOCOL}`;
const CHANNEL_PROTOCOLS = ["v4.channel.k8s.io", "v4.base64.channel.k8s.io", ""];
/** A channel's number is one byte. */
const MAX_CHANNEL_PORTS = 127;

export async function servePortForward(upgrade: Upgrade, query: URLSearchParams, connect: Connect): Promise<void> {
  if (upgrade.request.headers.upgrade?.toLowerCase() !== "websocket") {
    acceptSpdy(upgrade, [SPDY_PROTOCOL]);
    return forwardSpdy(upgrade.socket, connect);
  }
  const ports = portsOf(query, "port");
  const fitsChannels = ports.length > 0 && ports.length <= MAX_CHANNEL_PORTS;
  const accepted = await acceptWebSocket(upgrade, [TUNNEL_PROTOCOL, ...(fitsChannels ? CHANNEL_PROTOCOLS : [])]);
  if (!accepted) return;
  const { webSocket, protocol } = accepted;
  if (protocol === TUNNEL_PROTOCOL) await forwardSpdy(createWebSocketStream(webSocket), connect);
  else await forwardChannels(webSocket, protocol, ports, connect);
}

function forwardSpdy(socket: Duplex, connect: Connect): Promise<void> {
  const halves = new Map<string, { data?: Duplex; error?: Duplex }>();
  return serveSpdy(socket, (stream, headers) => {
    const [type, port = ""] = [headers.get("streamtype"), headers.get("port")];
    // Old clients send no id, and open a pair's streams one after the other.
    const id = `${port}/${headers.get("requestid") ?? ""}`;
    const half = halves.get(id) ?? {};
    if ((type !== "data" && type !== "error") || half[type]) return void stream.destroy();
    half[type] = stream;
    if (half.data && half.error) {
      halves.delete(id);
      void forward(half.data, half.error, port, connect);
    } else {
      halves.set(id, half);
      stream.once("close", () => halves.get(id) === half && halves.delete(id));
    }
  });
}

async function forwardChannels(
  webSocket: WebSocket,
  protocol: string,
  ports: readonly number[],
  connect: Connect,
): Promise<void> {
  const channels = channelsOf(webSocket, protocol);
  const connections = ports.map((port, index) => {
    const [data, error] = [channels.open(2 * index), channels.open(2 * index + 1)];
    // Each channel starts with its port's number, low byte first.
    for (const channel of [data, error]) channel.write(Buffer.of(port & 0xff, port >> 8));
    return forward(data, error, String(port), connect);
  });
  await Promise.all(connections);
  webSocket.close(NORMAL_CLOSURE);
}

async function forward(data: Duplex, error: Duplex, port: string, connect: Connect): Promise<void> {
  let failure: string | undefined;
  error.resume();
  try {
    void splice(data, await connect(parsePort(port)));
    await Promise.race([closed(data), new Promise((resolve) => data.once("finish", resolve))]);
  } catch (cause) {
    failure = `error forwarding port ${port} to the pod: ${messageOf(cause)}`;
    await finish(data.resume());
  }
  await finish(error, failure);
}
