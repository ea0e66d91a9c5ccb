// Each user's share of the server. Whoever is over theirs waits in a queue of their own, or is refused, and others pass.
import type { EventEmitter } from "node:events";
import type { ServerResponse } from "node:http";
import { statusError, type StatusError } from "../../model/status.ts";
import { ANONYMOUS, MASTERS, nodeNameOf } from "../auth/identities.ts";
import { type ApiContext, perServer } from "../context.ts";
import type { ApiRequest, ApiResponse, Connection } from "../exchange.ts";
import type { User } from "../user.ts";

export const MOST_IN_FLIGHT = 100;
/** What one flow can queue upstream, at the priority levels of ordinary users: 6 queues of 50. */
export const MOST_QUEUED = 300;
/** All the pods of a DaemonSet watch as one account. */
export const MOST_STREAMS = 5000;

const HEALTH_CHECK = /^\/(?:healthz|livez|readyz)$/;
const LEASES = "/apis/coordination.k8s.io/";

/** Only those that are in use. */
const sharesOf = perServer(() => new Map<string, Share>());

function isExempt(user: User | undefined): boolean {
  return user !== undefined && (user.groups.includes(MASTERS) || nodeNameOf(user) !== undefined);
}

/** Undefined for a request that nothing may hold up. A share is forgotten once idle, so nothing is awaited before its use. */
export function shareOf(
  { user, path, sourceIp }: Pick<ApiRequest, "user" | "path" | "sourceIp">,
  context: ApiContext,
): Share | undefined {
  if (isExempt(user) || isExempt(user.impersonator) || HEALTH_CHECK.test(path)) return undefined;
  const holder = user.name === ANONYMOUS.name ? `${user.name} at ${sourceIp}` : user.name;
  // A busy operator must not lose its leadership.
  const key = `${path.startsWith(LEASES) ? "leases" : "others"} ${holder}`;
  const shares = sharesOf(context);
  let share = shares.get(key);
  if (!share) shares.set(key, (share = new Share(holder, (idle) => shares.get(key) === idle && shares.delete(key))));
  return share;
}

/**
 * Most requests do their work without a pause, so counting those that overlap would bound nothing. A seat therefore
 * comes free only at the next turn of the event loop, and whatever waits goes on at the rate of one a turn. Between two
 * turns the server reads everybody else's requests.
 */
export class Share {
  readonly #holder: string;
  readonly #forget: (share: Share) => void;
  /** In order of arrival. Each is told whether it has been given a seat, or its client has gone. */
  readonly #queue = new Set<(isSeated: boolean) => void>();
  /** Of requests that have a seat. */
  readonly #pauses: (() => void)[] = [];
  #seats = 0;
  #vacatedSeats = 0;
  #streams = 0;
  #isTurnDue = false;

  constructor(holder: string, forget: (share: Share) => void) {
    this.#holder = holder;
    this.#forget = forget;
  }

  /** A seat stays taken until the client has had its answer. A watch or another long answer counts as a stream instead. */
  async serve(
    connection: Connection,
    handle: () => Promise<ApiResponse>,
    send: (answer: ApiResponse) => Promise<void>,
  ): Promise<void> {
    if (this.#seats < MOST_IN_FLIGHT && this.#queue.size === 0) this.#seats++;
    else await this.#wait(connection);
    let answer: ApiResponse;
    let closeStream: (() => void) | undefined;
    try {
      answer = await handle();
      if (answer.type === "watch" || answer.type === "raw") closeStream = this.openStream(connection);
    } finally {
      if (closeStream || connection.upgrade) this.#vacate();
      else whenOver(connection, () => this.#vacate());
    }
    await send(answer).finally(closeStream);
  }

  /** For a seated request that is about to do much work. */
  pause(): Promise<void> {
    this.#awaitTurn();
    return new Promise((resolve) => this.#pauses.push(resolve));
  }

  /** Counts a watch or another long answer, until its connection is over or the function that it returns is called. */
  openStream(connection: Connection): () => void {
    if (this.#streams >= MOST_STREAMS) throw this.#refusal(`${MOST_STREAMS} watches and other streams open`);
    this.#streams++;
    let isOpen = true;
    const close = (): void => {
      if (!isOpen) return;
      isOpen = false;
      this.#streams--;
      this.#awaitTurn();
    };
    whenOver(connection, close);
    return close;
  }

  #wait(connection: Connection): Promise<void> {
    if (this.#queue.size >= MOST_QUEUED)
      throw this.#refusal(`${MOST_IN_FLIGHT} requests in flight and ${MOST_QUEUED} waiting`);
    return new Promise((resolve, reject) => {
      const leave = (isSeated: boolean): void => {
        if (!this.#queue.delete(leave)) return;
        if (isSeated) resolve();
        else reject(statusError("TooManyRequests", "the client left while its request waited"));
      };
      this.#queue.add(leave);
      whenOver(connection, () => leave(false));
    });
  }

  #vacate(): void {
    this.#vacatedSeats++;
    this.#awaitTurn();
  }

  #awaitTurn(): void {
    if (this.#isTurnDue) return;
    this.#isTurnDue = true;
    setImmediate(() => this.#turn());
  }

  #turn(): void {
    this.#isTurnDue = false;
    this.#seats -= this.#vacatedSeats;
    this.#vacatedSeats = 0;
    this.#pauses.shift()?.();
    const [next] = this.#queue;
    if (next && this.#seats < MOST_IN_FLIGHT) {
      this.#seats++;
      next(true);
    }
    if (this.#pauses.length > 0 || (this.#queue.size > 0 && this.#seats < MOST_IN_FLIGHT)) this.#awaitTurn();
    else if (this.#seats + this.#streams === 0) this.#forget(this);
  }

  #refusal(limit: string): StatusError {
    const message = `Too many requests: ${this.#holder} has ${limit}, which is the limit for one user`;
    return statusError("TooManyRequests", message, { retryAfterSeconds: 1 });
  }
}

/** Calls back once, when the answer has been sent or its client has gone. That may be at once. */
function whenOver(connection: Connection, listener: () => void): void {
  const carriers = carriersOf(connection);
  if (carriers.some(({ destroyed }) => destroyed)) return listener();
  const end = (): void => {
    for (const carrier of carriers) carrier.off("close", end);
    listener();
  };
  for (const carrier of carriers) carrier.on("close", end);
}

function carriersOf(connection: Connection): (EventEmitter & { readonly destroyed: boolean })[] {
  if (connection.upgrade) return [connection.socket];
  const { request, response } = connection;
  if ("stream" in request) return [request.stream];
  // In HTTP/1.1, an answer that waits behind another is not told when the socket closes.
  return [response as ServerResponse, request.socket.setMaxListeners(0)];
}
