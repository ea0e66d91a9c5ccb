import { once } from "node:events";
import { connect, createServer } from "node:http2";
import { expect, onTestFinished, test } from "vitest";
import { ManualClock } from "../../model/clock.ts";
import { BODY_TIMEOUT_MS, readBytes } from "./body.ts";

test("a body that stalls is refused, and its stream is closed although the client never ends it", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const session = connect(`http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => {
    session.destroy();
    server.close();
  });
  const sent = session.request({ ":method": "POST" });
  sent.write("{");
  const [request, response] = await once(server, "request");
  const clock = new ManualClock();
  const reading = readBytes(request, undefined, clock);
  await once(request, "data");

  clock.advance(BODY_TIMEOUT_MS);
  await expect(reading).rejects.toMatchObject({
    status: { code: 504, message: "the request's body did not arrive within 60 s" },
  });
  response.end("refused");
  await once(sent.resume(), "end");
  expect(request.stream.closed).toBe(false);

  const closed = once(request.stream, "close");
  clock.advance(BODY_TIMEOUT_MS);
  await closed;
});
