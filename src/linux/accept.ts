// Node accepts one connection in each turn of its event loop. On a busy server, the last of a crowd, such as all nodes
// after a restart, would have given up long before its turn came.
import { type Server, Socket } from "node:net";
import { libc } from "./libc.ts";
import { SOCK_CLOEXEC, SOCK_NONBLOCK } from "./socket-calls.ts";

const MOST_IN_A_TURN = 16;
const KEEP_ALIVE_MS = 30_000;

const accept = libc<[fd: number, address: null, length: null, flags: number]>("int accept4(int, void *, void *, int)");

/** Makes a server take several connections in a turn, once they come in two turns running. */
export function acceptCrowds(server: Server): void {
  let recentTurns = 0;
  let isAccepting = false;
  server.on("connection", () => {
    if (isAccepting) return;
    setImmediate(() => setImmediate(() => recentTurns--));
    if (++recentTurns < 2) return;
    isAccepting = true;
    for (let count = 1, socket; count < MOST_IN_A_TURN && (socket = nextWaiting(server)); count++)
      server.emit("connection", socket);
    isAccepting = false;
  });
}

/** Any error, such as a lack of descriptors, is left for Node's own next try to meet. */
function nextWaiting(server: Server): Socket | undefined {
  const listener = (server as { _handle?: { fd: number } })["_handle"]?.fd ?? -1;
  let fd: number;
  try {
    fd = accept.call("a connection", listener, null, null, SOCK_NONBLOCK | SOCK_CLOEXEC);
  } catch {
    return undefined;
  }
  return new Socket({ fd, readable: true, writable: true }).setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
}
