// The way from a machine to the server, with the time-outs of src/client/http.ts.
import { inProcessTransport } from "../../src/api/in-process.ts";
import type { ClientRequest, Transport } from "../../src/client/transport.ts";
import type { Process } from "./timeline.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const SILENCE_MS = 15_000;
const LONGEST_TRIP_MS = 4;

/** A request or a watch that has not ended. */
interface Call {
  readonly client: Process;
  readonly transport: Transport;
  readonly request: ClientRequest;
  fail(error: Error): void;
  /** What is on its way in either direction, in order. */
  readonly packets: { to: Process; deliver(): void }[];
}

export class Link {
  readonly calls = new Set<Call>();
  readonly #server;
  #cuts = 0;

  /** `server` gives the process and the handler of the server that is listening, if one is. */
  constructor(server) {
    this.#server = server;
  }

  /** Holds all packets back. Returns a function that lets them through again. */
  cut(): () => void {
    this.#cuts++;
    for (const call of this.calls) this.#giveUp(call, SILENCE_MS + call.client.timeline.random.between(0, SILENCE_MS));
    return () => void (--this.#cuts === 0 && this.calls.forEach((call) => this.#forward(call)));
  }

  reset(): void {
    for (const call of this.calls) call.fail(new Error("the connection to the API server closed"));
  }

  #giveUp(call: Call, afterMs: number): void {
    call.client.clock.after(afterMs, () => this.#cuts > 0 && call.fail(new Error("the server has not answered")));
  }

  #carry(call: Call, to: Process, deliver: () => void): void {
    if (call.packets.push({ to, deliver }) === 1) this.#forward(call);
  }

  #forward(call: Call): void {
    const [packet] = call.packets;
    packet?.to.clock.after(packet.to.timeline.random.between(1, LONGEST_TRIP_MS), () => {
      if (this.#cuts > 0 || call.packets[0] !== packet || !this.calls.has(call)) return;
      call.packets.shift();
      this.#forward(call);
      packet.deliver();
    });
  }

  /** `serve` runs in the server, and `reply` and `finish` take a function that is to run in the client. */
  #open(client: Process, transport: Transport, user, request: ClientRequest, onError, serve): void {
    const server = this.#server();
    const hangUp = new AbortController();
    const abort = () => call.fail(request.signal.reason);
    const drop = () => call.fail(new Error("the connection to the API server closed"));
    const close = () => {
      request.signal?.removeEventListener("abort", abort);
      client.onDeath.delete(drop);
      server?.process.onDeath.delete(drop);
      return this.calls.delete(call);
    };
    const fail = (error) => {
      if (!close()) return;
      client.clock.after(1, () => onError(error));
      server?.process.clock.after(1, () => hangUp.abort());
    };
    const call = { client, transport, request, fail, packets: [] };
    this.calls.add(call);
    if (request.signal?.aborted || !client.isAlive) return drop();
    request.signal?.addEventListener("abort", abort);
    client.onDeath.add(drop);
    if (this.#cuts > 0) this.#giveUp(call, CONNECT_TIMEOUT_MS);
    if (!server) return fail(new Error("connect ECONNREFUSED"));
    server.process.onDeath.add(drop);
    const reply = (deliver) => server.process.isAlive && this.#carry(call, client, deliver);
    const finish = (deliver) => reply(() => close() && deliver());
    this.#carry(call, server.process, () => {
      const inner = inProcessTransport(server.handle, user, client.name, hangUp.signal);
      serve(inner, { ...request, signal: undefined }, reply, finish).catch((error) => finish(() => onError(error)));
    });
  }

  transport(client: Process, user): Transport {
    const open = (request, onError, serve) => this.#open(client, transport, user, request, onError, serve);
    const transport: Transport = {
      send: (request) =>
        new Promise((resolve, reject) =>
          open(request, reject, async (inner, received, _reply, finish) => {
            const answer = await inner.send(received);
            finish(() => resolve(answer));
          }),
        ),

      async *stream(request) {
        const inbox = [];
        let wake;
        const put = (item) => (inbox.push(item), wake?.());
        const onError = (error) => put({ isLast: true, error });
        open(request, onError, async (inner, received, reply, finish) => {
          for await (const event of inner.stream(received)) reply(() => put({ event }));
          finish(() => put({ isLast: true }));
        });
        for (;;) {
          if (inbox.length === 0) await new Promise((resolve) => (wake = resolve));
          const { event, isLast, error } = inbox.shift();
          if (error && !request.signal?.aborted) throw error;
          if (isLast) return;
          yield event;
        }
      },

      close: () => {
        for (const call of this.calls) if (call.transport === transport) call.fail(new Error("the client has closed"));
      },
    };
    return transport;
  }
}
