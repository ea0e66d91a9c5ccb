import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Upgrade } from "../../client/websocket.ts";
import type { Connection } from "../exchange.ts";
import type { Call } from "../kind.ts";
import type { Backend } from "./backend.ts";
import { refusalOf, relayAnswer, send } from "./relay.ts";

const BASE64_PROTOCOL = "base64.binary.k8s.io";

/** Passes a container's log from its agent to a client. */
export async function relayLog(client: Connection, agent: Backend, path: string, call: Call): Promise<void> {
  const { answer } = await send(agent, { method: "GET", path, headers: {} }, call);
  if (answer.statusCode !== 200) throw await refusalOf(answer);
  await sendLog(client, answer);
}

/** As plain text, or as WebSocket messages. */
export async function sendLog(client: Connection, log: Readable): Promise<void> {
  if (!client.upgrade) return relayAnswer(client, 200, { "content-type": "text/plain" }, [log]);
  await sendMessages(client, log).finally(() => log.destroy());
}

async function sendMessages(client: Upgrade, log: Readable): Promise<void> {
  const { acceptWebSocket, NORMAL_CLOSURE } = await import("../../client/websocket.ts");
  const accepted = await acceptWebSocket(client, ["binary.k8s.io", BASE64_PROTOCOL, ""]);
  if (!accepted) return;
  const { webSocket, protocol } = accepted;
  const sendMessage = (bytes: Buffer): Promise<unknown> =>
    new Promise((resolve) => webSocket.send(protocol === BASE64_PROTOCOL ? bytes.toString("base64") : bytes, resolve));
  webSocket.once("close", () => log.destroy());
  // An empty message tells the client that all is set up.
  void sendMessage(Buffer.alloc(0));
  await pipeline(log, async (chunks: AsyncIterable<Buffer>) => {
    for await (const chunk of chunks) await sendMessage(chunk);
  }).then(
    () => webSocket.close(NORMAL_CLOSURE),
    () => webSocket.terminate(),
  );
}
