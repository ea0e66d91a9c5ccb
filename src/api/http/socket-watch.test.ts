import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { watchOverWebSocket } from "./socket-watch.ts";

test("little is encoded ahead for a WebSocket that does not read", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = connect(server.address().port, "127.0.0.1").on("error", () => {});
  onTestFinished(() => (client.destroy(), void server.close()));
  const headers = [
    "host: a",
    "connection: upgrade",
    "upgrade: websocket",
    "sec-websocket-version: 13",
    `sec-websocket-key: ${btoa("0123456789abcdef")}`,
  ];
  client.write(`GET / HTTP/1.1\r\n${headers.join("\r\n")}\r\n\r\n`);
  const [request, socket, head] = await once(server, "upgrade");

  let encoded = 0;
  const toJSON = () => {
    if (encoded++ === 0) server.emit("encoding");
    return "x".repeat(2 ** 20);
  };
  // They are far more than the kernel takes in for a socket.
  async function* batches() {
    yield Array(100).fill({ toJSON });
  }
  const encoding = once(server, "encoding");
  const watching = watchOverWebSocket({ request, socket, head }, batches());
  await encoding;
  expect(encoded).toBeLessThan(100);
  socket.destroy();
  await watching;
});
