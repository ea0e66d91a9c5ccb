import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { httpTransport } from "./http.ts";

test("closing a connection that is still being made fails its request, and nothing else", async () => {
  const server = await startTestApi();
  onTestFinished(server.stop);
  const crash = vi.fn<() => void>();
  process.once("uncaughtException", crash);
  onTestFinished(() => void process.off("uncaughtException", crash));

  const transport = httpTransport(server.http);
  const request = { method: "GET", path: "/version" };
  const answer = transport.send(request);
  transport.close();
  await expect(answer).rejects.toThrow(/closed|destroyed|canceled/);
  await setImmediate();
  expect(crash).not.toHaveBeenCalled();
  expect(await transport.send(request)).toMatchObject({ major: "1" });
  transport.close();
});
