// Without root, a thread that leaves the machine's network namespace can never return to it. So a process that works on
// both sides has a second thread, the envoy, which opens sockets and files on the side where the main thread is not.
import { once } from "node:events";
import { createRequire } from "node:module";
import { SystemError } from "./libc.ts";

export interface Errand {
  /** The network namespace to enter first: a path, or true for a new one. */
  readonly enter?: string | true;
  readonly socket?: readonly [family: number, type: number, protocol: number];
  readonly file?: readonly [path: string, flags: string];
}

/** Each answer is a descriptor or a negative errno, and then the flag that it is there. */
const PROGRAM = `
const { closeSync, openSync } = require("node:fs");
const { parentPort, workerData: { addon, answer } } = require("node:worker_threads");
const koffi = require(addon);
const [setns, unshare, socket] = ["int setns(int, int)", "int unshare(int)", "int socket(int, int, int)"]
  .map((prototype) => koffi.load(null).func(prototype));
const CLONE_NEWNET = 0x40000000;
function checked(result) {
  if (result === -1) throw { errno: -koffi.errno() };
  return result;
}
function carryOut(errand) {
  if (errand.enter === true) checked(unshare(CLONE_NEWNET));
  else if (errand.enter) {
    const fd = openSync(errand.enter, "r");
    try { checked(setns(fd, CLONE_NEWNET)); } finally { closeSync(fd); }
  }
  return errand.socket ? checked(socket(...errand.socket)) : openSync(...errand.file);
}
parentPort.on("message", (errand) => {
  try { answer[0] = carryOut(errand); } catch (error) { answer[0] = error.errno ?? -koffi.os.errno.EINVAL; }
  Atomics.store(answer, 1, 1);
  Atomics.notify(answer, 1);
});
parentPort.postMessage("ready");`;

/** Resolves an errand to the descriptor that it opened. `subject` is what an error says it was about. */
export type Envoy = (subject: string, errand: Errand) => number;

let posted: { readonly envoy: Envoy; readonly home: string | undefined } | undefined;

/**
 * Starts the envoy, from the machine's network namespace. Given `home`, a path of that namespace, it stays there, and the
 * main thread is free to leave. Otherwise the main thread stays, and the envoy goes to every other namespace for it.
 */
export async function postEnvoy(home?: string): Promise<void> {
  const { Worker } = await import("node:worker_threads");
  const answer = new Int32Array(new SharedArrayBuffer(8));
  const workerData = { addon: createRequire(import.meta.url).resolve("koffi"), answer };
  const thread = new Worker(PROGRAM, { eval: true, execArgv: [], workerData, trackUnmanagedFds: false });
  await once(thread, "message");
  thread.unref();
  const envoy: Envoy = (subject, errand) => {
    Atomics.store(answer, 1, 0);
    // oxlint-disable-next-line unicorn/require-post-message-target-origin
    thread.postMessage(home === undefined ? errand : { ...errand, enter: undefined });
    // A notice that comes late, for the errand before, ends a wait too.
    while (Atomics.load(answer, 1) === 0) Atomics.wait(answer, 1, 0);
    const result = Atomics.load(answer, 0);
    if (result < 0) throw new SystemError(errand.socket ? "socket" : "open", subject, -result);
    return result;
  };
  posted = { envoy, home };
}

/** The envoy, if the main thread cannot go to this network namespace, or to a new one, and come back. */
export function envoyTo(namespace: string | true | undefined): Envoy | undefined {
  return namespace !== undefined && (posted?.home ?? namespace) === namespace ? posted?.envoy : undefined;
}
