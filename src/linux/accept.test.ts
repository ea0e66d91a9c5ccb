import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { acceptCrowds } from "./accept.ts";

test("a crowd of connections is taken in a few turns of the event loop, each with its address and its data", async () => {
  const heard = [];
  const server = createServer((socket) => heard.push(Promise.all([socket.remoteAddress, text(socket)])));
  acceptCrowds(server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());

  // All are waiting by the time that this process runs again.
  const crowd = `for n in {1..64}; do echo -n hello >/dev/tcp/127.0.0.1/${server.address().port}; done`;
  execFileSync("bash", ["-c", crowd]);
  let turns = 0;
  for (; heard.length < 64; turns++) await nextTurn();
  expect(turns).toBeLessThan(16);
  expect(await Promise.all(heard)).toEqual(Array.from({ length: 64 }, () => ["127.0.0.1", "hello"]));
});
