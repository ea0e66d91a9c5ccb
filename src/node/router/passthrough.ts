// TLS connections before the router has answered: their server name is read, and some go to an endpoint untouched.
import { connect, type Socket } from "node:net";
import type { Clock } from "../../model/clock.ts";
import { serverNameIn } from "./hello.ts";
import { splice } from "./replies.ts";
import { CONNECT_TIMEOUT_MS, type Endpoint, type Site } from "./site.ts";

const HELLO_TIMEOUT_MS = 10_000;
const LARGEST_HELLO = 65_536;

/** Calls back with the connection paused, and with all that was read put back. */
export function peekServerName(socket: Socket, clock: Clock, proceed: (name: string) => void): void {
  let bytes = Buffer.alloc(0);
  const giveUp = (): void => void socket.destroy();
  const cancel = clock.after(HELLO_TIMEOUT_MS, giveUp);
  const read = (chunk: Buffer): void => {
    bytes = Buffer.concat([bytes, chunk]);
    const name = serverNameIn(bytes);
    if (name === undefined) return void (bytes.length > LARGEST_HELLO && giveUp());
    cancel();
    socket.pause().off("data", read).off("end", giveUp).unshift(bytes);
    proceed(name);
  };
  socket.on("data", read).on("end", giveUp).once("close", cancel).resume();
}

/** The router cannot speak inside this TLS, so a client that it cannot serve is just dropped. */
export function passThrough(client: Socket, site: Site, tried: readonly Endpoint[] = []): void {
  const endpoint = client.destroyed ? undefined : site.choose(client.remoteAddress ?? "", tried);
  if (!endpoint) return void client.destroy();
  const backend = connect({ host: endpoint.address, port: endpoint.port, noDelay: true, timeout: CONNECT_TIMEOUT_MS });
  const tryAnother = (): void => {
    backend.destroy();
    site.suspect(endpoint);
    passThrough(client, site, [...tried, endpoint]);
  };
  endpoint.active++;
  backend.on("close", () => endpoint.active--);
  backend.on("error", tryAnother).on("timeout", tryAnother);
  backend.on("connect", () => {
    backend.off("error", tryAnother).off("timeout", tryAnother);
    splice(client, backend, site.options.tunnelTimeoutMs);
  });
}
