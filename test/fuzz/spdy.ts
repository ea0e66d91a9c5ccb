import assert from "node:assert/strict";
import { Duplex } from "node:stream";
import { constants, deflateRawSync, deflateSync } from "node:zlib";
import fc from "fast-check";
import { dictionary } from "../../src/node/streams/spdy/headers.ts";
import { serveSpdy } from "../../src/node/streams/spdy/session.ts";
import { chunksOf, cuts, damaged, edits, mapOf, property, unlessRefused } from "./property.ts";

const [SYN_STREAM, PING, FIN] = [0x8003_0001, 0x8003_0006, 1];

const word = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
const frame = (kind, flags, ...parts) => {
  const body = Buffer.concat(parts);
  return Buffer.concat([word(kind), word(flags * 2 ** 24 + body.length), body]);
};

function blockOf(headers) {
  const texts = Object.entries(headers).flatMap((pair) => pair.map((text) => Buffer.from(text)));
  return Buffer.concat([word(texts.length / 2), ...texts.flatMap((text) => [word(text.length), text])]);
}

function opening(index, block) {
  const options = { finishFlush: constants.Z_SYNC_FLUSH };
  const compressed =
    index === 0 ? deflateSync(block, { ...options, dictionary: dictionary() }) : deflateRawSync(block, options);
  return frame(SYN_STREAM, 0, word(2 * index + 1), Buffer.alloc(6), compressed);
}

const headerName = fc.constantFrom("streamtype", "port", "__proto__", "constructor");
const conversations = fc
  .record({
    headers: fc.array(mapOf(headerName, fc.string({ unit: "binary", maxLength: 5 })), { minLength: 1, maxLength: 3 }),
    writes: fc.array(fc.tuple(fc.nat(2), fc.uint8Array({ maxLength: 20 }))),
  })
  .map(({ headers, writes }) => ({
    streams: headers.map((own, index) => ({
      headers: own,
      data: Buffer.concat(writes.filter(([to]) => to === index).map(([, data]) => data)),
    })),
    bytes: Buffer.concat([
      ...headers.map((own, index) => opening(index, blockOf(own))),
      frame(PING, 0, word(1)),
      ...writes.map(([to, data]) => frame(2 * to + 1, 0, data)),
      ...headers.map((_, index) => frame(2 * index + 1, FIN)),
    ]),
  }));

/** In object mode, so that the chunks arrive as they were cut. */
function socketOf(chunks) {
  const socket = new Duplex({ readableObjectMode: true, read() {}, write: (_chunk, _encoding, done) => done() });
  for (const chunk of chunks) socket.push(chunk);
  return socket;
}

async function endsCleanly(bytes) {
  const socket = socketOf([bytes, null]);
  const streams = [];
  await unlessRefused([400], () => serveSpdy(socket, (stream) => streams.push(stream.resume())));
  assert.ok([socket, ...streams].every(({ destroyed }) => destroyed));
}

export const SPDY = [
  property("SPDY: streams get what was sent, however it is cut up", 60, [conversations, cuts], async (sent, places) => {
    const socket = socketOf(chunksOf(sent.bytes, places));
    const received = [];
    await serveSpdy(socket, (stream, headers) => {
      const read = (chunks) => ({ headers: Object.fromEntries(headers), data: Buffer.concat(chunks) });
      received.push(stream.toArray().then(read));
      if (received.length === sent.streams.length) void Promise.all(received).then(() => socket.push(null));
    });
    assert.deepEqual(await Promise.all(received), sent.streams);
  }),
  property("SPDY: damaged frames are read or refused", 100, [conversations, edits], ({ bytes }, changes) =>
    endsCleanly(damaged(bytes, changes)),
  ),
  property("SPDY: a damaged header block is read or refused", 60, [edits], (changes) =>
    endsCleanly(opening(0, damaged(blockOf({ streamtype: "data", port: "80" }), changes))),
  ),
];
