// Connections by Node's own means, from the process's network namespace, which need neither root nor Linux.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, isIP, type LookupFunction } from "node:net";
import { type Dial, type Reach, withinReach } from "../model/dial.ts";
import { unbracketed } from "../model/ip.ts";

export const plainDial: Dial = async (host, port, signal, reach) => {
  const socket = connect({ host, port, ...heldTo(reach, host) });
  await once(socket, "connect", { signal }).catch((error: unknown) => {
    socket.on("error", () => {}).destroy();
    throw error;
  });
  return socket;
};

/** The options that hold Node's `connect` or `request` to a reach. Node looks no address up, so one is judged here. */
export function heldTo(reach: Reach | undefined, host: string): { lookup?: LookupFunction } {
  if (reach !== "outward") return {};
  withinReach(reach, [unbracketed(host)]);
  return { lookup: lookUpOutward };
}

const lookUpOutward: LookupFunction = (host, options, callback) => {
  lookup(host, { ...options, all: true })
    .then((found) => found.map(({ address }) => address))
    .then((addresses) => withinReach("outward", addresses).map((address) => ({ address, family: isIP(address) })))
    .then(
      (allowed) => callback(null, options.all ? allowed : (allowed[0]?.address ?? ""), allowed[0]?.family),
      (error: NodeJS.ErrnoException) => callback(error, ""),
    );
};
