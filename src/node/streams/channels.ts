// Kubernetes' WebSocket channels: the first byte of each message numbers the stream that the rest belongs to.
import { Duplex } from "node:stream";
import type { WebSocket } from "ws";

/** From version 5, a message on this channel ends the client's side of the channel that it names. */
const CLOSE_CHANNEL = 255;
const DIGIT_ZERO = 0x30;

export interface Channels {
  /** Messages for a channel that is not open are dropped. Open them all before anything is awaited. */
  open(number: number): Duplex;
  /** An empty message, which tells the client that all is set up. */
  announce(number: number): void;
}

export function channelsOf(webSocket: WebSocket, protocol: string): Channels {
  const isBase64 = protocol.includes("base64");
  const channels = new Map<number, Duplex>();
  const finished = new Set<number>();
  /** The channels whose readers have fallen behind. While there is one, nothing is read. */
  const full = new Set<number>();

  const send = (number: number, data: Buffer, done?: () => void): void =>
    webSocket.send(isBase64 ? `${number}${data.toString("base64")}` : Buffer.concat([Buffer.of(number), data]), done);
  const makeRoom = (number: number): void => {
    if (full.delete(number) && full.size === 0) webSocket.resume();
  };

  webSocket.on("close", () => channels.forEach((channel) => channel.destroy()));
  webSocket.on("message", (message: Buffer) => {
    const [first = -1, second = -1] = message;
    const isClose = first === CLOSE_CHANNEL && protocol.startsWith("v5.");
    const number = isClose ? second : first - (isBase64 ? DIGIT_ZERO : 0);
    const channel = channels.get(number);
    if (!channel || channel.destroyed || finished.has(number)) return;
    if (isClose) {
      finished.add(number);
      channel.push(null);
      return makeRoom(number);
    }
    const data = isBase64 ? Buffer.from(message.toString("latin1", 1), "base64") : message.subarray(1);
    if (data.length === 0 || channel.push(data) || channel.destroyed) return;
    full.add(number);
    webSocket.pause();
  });

  return {
    announce: (number) => send(number, Buffer.alloc(0)),
    open(number) {
      const channel = new Duplex({
        read: () => makeRoom(number),
        write: (chunk: Buffer, _encoding, done) => send(number, chunk, () => done()),
        destroy(_error, done) {
          makeRoom(number);
          done();
        },
      });
      channels.set(number, channel);
      return channel;
    },
  };
}

/** Resolves when all that was written to a channel or a SPDY stream has been sent, or never can be. */
export function finish(stream: Duplex | undefined, last?: string): Promise<void> {
  return new Promise((resolve) => {
    if (!stream || stream.destroyed || stream.writableFinished) return resolve();
    stream.once("finish", resolve).once("close", resolve);
    if (!stream.writableEnded) stream.end(last);
  });
}
