import { createServer, type Socket } from "node:net";
import { bindUdpIn, listenIn } from "../../linux/sockets.ts";
import { messageOf } from "../../model/log.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { framed, messagesFrom } from "./framing.ts";
import type { Responder } from "./responder.ts";

const DNS_PORT = 53;
const IDLE_CONNECTION_MS = 10_000;
const MOST_CONNECTIONS = 512;

/** Serves cluster DNS at `settings.dnsAddress`, which the node must have as an address of its own. */
export async function serveDns(environment: NetworkEnvironment): Promise<void> {
  const { settings, nodeNetworkNamespace, log, signal } = environment;
  const complain = (error: unknown): void => log.warn("cannot answer a DNS query", { error: messageOf(error) });
  let responder: Promise<Responder> | undefined;
  const respond: Responder = async (bytes, transport) => {
    responder ??= import("./responder.ts").then(({ createResponder }) => createResponder(environment));
    return (await responder)(bytes, transport);
  };

  const udp = await bindUdpIn(nodeNetworkNamespace, settings.dnsAddress, DNS_PORT);
  udp.on("error", complain).on("message", (bytes, { address, port }) => {
    respond(bytes, "udp")
      .then((reply) => reply && !signal.aborted && udp.send(reply, port, address))
      .catch(complain);
  });

  const tcp = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => void converse(socket, respond));
  tcp.on("error", complain).maxConnections = MOST_CONNECTIONS;
  const close = (): void => {
    udp.close();
    tcp.close();
  };
  try {
    await listenIn(nodeNetworkNamespace, tcp, settings.dnsAddress, DNS_PORT);
    signal.throwIfAborted();
  } catch (error) {
    close();
    throw error;
  }
  signal.addEventListener("abort", close);
}

async function converse(socket: Socket, respond: Responder): Promise<void> {
  socket.setTimeout(IDLE_CONNECTION_MS, () => socket.destroy()).on("error", () => {});
  try {
    for await (const query of messagesFrom(socket)) {
      const reply = await respond(query, "tcp");
      if (!reply) break;
      // A client that does not read its replies is not read from either.
      await new Promise((resolve) => socket.write(framed(reply), resolve));
    }
    socket.end();
  } catch {
    socket.destroy();
  }
}
