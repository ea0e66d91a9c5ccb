import { acceptWebSocket, NORMAL_CLOSURE, type Upgrade } from "../../client/websocket.ts";
import { MOST_ENCODED_AHEAD } from "./respond.ts";

/** Browsers and Java's clients watch over a WebSocket: one text message for each event. */
export async function watchOverWebSocket(upgrade: Upgrade, batches: AsyncIterable<readonly unknown[]>): Promise<void> {
  // Whichever subprotocol is offered is agreed to, since a browser must offer one beside its token.
  const offered = (upgrade.request.headers["sec-websocket-protocol"] ?? "").split(",").map((name) => name.trim());
  const accepted = await acceptWebSocket(
    upgrade,
    offered.filter((name) => !name.includes(".bearer.")),
  );
  if (!accepted) return;
  const { webSocket } = accepted;
  for await (const batch of batches) {
    let sent: Promise<unknown> | undefined;
    for (const event of batch) {
      sent = new Promise((resolve) => webSocket.send(`${JSON.stringify(event)}\n`, resolve));
      if (webSocket.bufferedAmount >= MOST_ENCODED_AHEAD && (await sent)) break;
    }
    if (await sent) break;
  }
  webSocket.close(NORMAL_CLOSURE);
}
