// Calls into the C library. The addon loads on the first call, so importing this costs nothing.
import { createRequire } from "node:module";
import { getSystemErrorMap } from "node:util";
import type Koffi from "koffi";

type Library = ReturnType<typeof Koffi.load>;

let loaded: { readonly koffi: typeof Koffi; readonly library: Library } | undefined;

function load(): NonNullable<typeof loaded> {
  if (!loaded) {
    const koffi = createRequire(import.meta.url)("koffi") as typeof Koffi;
    // The process's own symbols, whichever C library Node is linked with.
    loaded = { koffi, library: koffi.load(null) };
  }
  return loaded;
}

/** A failed system call. Like Node's own errors it has a `code`, such as `ENOENT`. */
export class SystemError extends Error {
  readonly code: string;
  readonly errno: number;
  readonly syscall: string;

  constructor(syscall: string, subject: string, errno: number, detail?: string) {
    const [code, meaning] = getSystemErrorMap().get(-errno) ?? [codeOf(errno), `error ${errno}`];
    super(`${syscall} ${subject}: ${detail ?? meaning} (${code})`);
    this.code = code;
    this.errno = errno;
    this.syscall = syscall;
  }
}

function codeOf(errno: number): string {
  return Object.entries(load().koffi.os.errno).find(([, number]) => number === errno)?.[0] ?? "UNKNOWN";
}

/** Whether something thrown, by these calls or by Node's, has one of the codes. */
export function hasCode(error: unknown, ...codes: readonly string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

/** A Buffer stands for any pointer, in or out. */
type Argument = number | bigint | string | Buffer | null;

/** Both ways throw a SystemError when the function returns -1. `subject` is what that error says the call was about. */
export interface LibcFunction<Arguments extends readonly Argument[]> {
  call(subject: string, ...values: Arguments): number;
  /** Runs on a thread of Node's pool, which is in the process's own namespaces whatever the caller has entered. */
  callOffLoop(subject: string, ...values: Arguments): Promise<number>;
}

/** Declares a function by its C prototype, as in `libc<[fd: number]>("int fsync(int)")`. */
export function libc<Arguments extends readonly Argument[]>(prototype: string): LibcFunction<Arguments> {
  let bound: ReturnType<Library["func"]> | undefined;
  const bind = (): NonNullable<typeof bound> => (bound ??= load().library.func(prototype));
  const failure = (subject: string): SystemError => {
    const errno = load().koffi.errno();
    return new SystemError(bind().info.name, subject, errno);
  };
  return {
    call(subject, ...values) {
      const result = Number(bind()(...values));
      if (result === -1) throw failure(subject);
      return result;
    },
    callOffLoop: (subject, ...values) =>
      inTurn(
        () =>
          new Promise((resolve, reject) => {
            bind().async(...values, (error: Error | null, result: number | bigint) => {
              if (error) reject(error);
              else if (Number(result) === -1) reject(failure(subject));
              else resolve(Number(result));
            });
          }),
      ),
  };
}

/** The addon throws when more than 256 calls are outstanding, so the rest wait here. */
const MOST_OUTSTANDING_CALLS = 64;
let outstandingCalls = 0;
const waitingCalls: (() => void)[] = [];

async function inTurn(call: () => Promise<number>): Promise<number> {
  if (outstandingCalls < MOST_OUTSTANDING_CALLS) outstandingCalls++;
  else await new Promise<void>((resolve) => waitingCalls.push(resolve));
  try {
    return await call();
  } finally {
    const next = waitingCalls.shift();
    if (next) next();
    else outstandingCalls--;
  }
}

/**
 * Calls back once, when the descriptor is ready or has failed. Returns a function that cancels the wait.
 * A descriptor takes one wait at a time, and must stay open until the wait has ended.
 */
export function whenReady(fd: number, event: "readable" | "writable", callback: () => void): () => void {
  let waiting = true;
  const cancel = (): void => {
    if (!waiting) return;
    waiting = false;
    poll.stop();
    poll.close();
  };
  const poll = load().koffi.node.poll(fd, { [event]: true }, () => {
    if (!waiting) return;
    cancel();
    // Out of the addon's callback, in which an exception would be lost.
    setImmediate(callback);
  });
  return cancel;
}
