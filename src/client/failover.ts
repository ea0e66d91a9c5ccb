import { isStoreUnavailable, StatusError } from "../model/status.ts";
import { httpTransport, type HttpSettings } from "./http.ts";
import type { ClientRequest, Transport } from "./transport.ts";

/** With another server to turn to, there is no reason to wait long for one. */
const HASTE = { connectTimeoutMs: 3000, silenceMs: 3000 };

export interface FailoverSettings {
  /** The servers' URLs, the preferred one first. It is asked at every move, so the list may change. */
  servers(): readonly string[];
  /** It is asked again after every move, and after `close`. */
  access(): Omit<HttpSettings, "server">;
}

interface Route {
  readonly isAlone: boolean;
  readonly transport: Transport;
}

/**
 * Uses one of several servers until it cannot be reached, or cannot reach its store, and then the next. A read is tried
 * on each. A write that fails is not sent again, since it may have been stored; the caller's next one goes to the next.
 */
export function failoverTransport({ servers, access }: FailoverSettings): Transport {
  let server = servers()[0] ?? "";
  let route: Route | undefined;

  function current(): Route {
    const isAlone = servers().length === 1;
    // What is in flight on a connection that was opened with patience ends, and is retried like any other failure.
    if (route?.isAlone && !isAlone) close();
    return (route ??= { isAlone, transport: httpTransport({ ...access(), ...(!isAlone && HASTE), server }) });
  }

  function close(): void {
    route?.transport.close();
    route = undefined;
  }

  /** Returns whether the failure was the server's, not the request's. */
  function moveOn(failed: Route, error: unknown, { signal }: ClientRequest): boolean {
    if (signal?.aborted && signal.reason?.name !== "TimeoutError") return false;
    if (error instanceof StatusError && !isStoreUnavailable(error)) return false;
    const all = servers();
    const next = all[(all.indexOf(server) + 1) % all.length] ?? server;
    if (failed === route && next !== server) {
      server = next;
      close();
    }
    return !signal?.aborted;
  }

  return {
    async send(request) {
      for (let triesLeft = servers().length; ;) {
        const used = current();
        try {
          return await used.transport.send(request);
        } catch (error) {
          if (!moveOn(used, error, request) || request.method !== "GET" || --triesLeft <= 0) throw error;
        }
      }
    },

    async *stream(request) {
      const used = current();
      try {
        yield* used.transport.stream(request);
      } catch (error) {
        // A watch that merely ends is resumed from its last version, which every server can do, with no new list.
        if (!moveOn(used, error, request) || servers().length === 1) throw error;
      }
    },

    close,
  };
}
