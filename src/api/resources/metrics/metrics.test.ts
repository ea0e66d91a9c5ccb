import { once } from "node:events";
import { createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../../test/support/api.ts";
import { ManualClock } from "../../../model/clock.ts";
import { Node } from "../../../model/generated/core-v1.ts";
import { NodeMetrics } from "../../../model/metrics.ts";

test("a node that never answers costs only its own row, and is named in a warning", async () => {
  const clock = new ManualClock();
  const { client, issue, overHttp, stop } = await startTestApi({ clock });
  onTestFinished(stop);
  const time = "2026-01-01T00:00:00Z";
  const node = { cpu: { time, usageNanoCores: 250e6, windowSeconds: 1.5 }, memory: { workingSetBytes: 2 ** 20 } };
  const body = JSON.stringify({ node });
  // The deadline passes only when the API has read this answer, which it shows by hanging up.
  const answer = (socket) =>
    socket
      .once("data", () => socket.write(`HTTP/1.1 200 OK\r\ncontent-length: ${body.length}\r\n\r\n${body}`))
      .on("error", () => {})
      .on("close", () => clock.advance(3000));
  const agents = {
    awake: createTlsServer(issue("system:node:awake"), answer),
    frozen: createServer((socket) => socket.on("error", () => {}).resume()),
  };
  for (const [name, agent] of Object.entries(agents)) {
    await once(agent.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void agent.close());
    const daemonEndpoints = { kubeletEndpoint: { Port: agent.address().port } };
    const status = { addresses: [{ type: "InternalIP", address: "127.0.0.1" }], daemonEndpoints };
    await client.create(Node, { metadata: { name }, status });
  }

  const warnings = [];
  const { items } = await overHttp({ onWarning: (warning) => warnings.push(warning) }).list(NodeMetrics);
  expect(items).toMatchObject([
    { metadata: { name: "awake" }, timestamp: time, window: "1.5s", usage: { cpu: "250m", memory: "1Mi" } },
  ]);
  expect(warnings).toEqual([expect.stringContaining("no metrics from node frozen: no answer in 3 s")]);
});
