// Posts alerts to an Alertmanager's API v2, on a connection of their own.
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { isIP, type Socket } from "node:net";
import { checkServerIdentity, connect } from "node:tls";
import type { Dial, Reach } from "../model/dial.ts";
import { unbracketed } from "../model/ip.ts";
import type { AlertmanagerConfig, SecretPart } from "../model/monitoring.ts";

const MOST_QUOTED_CHARACTERS = 200;

export interface Alertmanager extends Omit<AlertmanagerConfig, "secrets"> {
  /** Where to connect. Behind a Service, that is not the URL's host. */
  readonly host: string;
  readonly port: number;
  readonly reach?: Reach;
  readonly secrets: Readonly<Partial<Record<SecretPart, string>>>;
}

export interface PostableAlert {
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  readonly startsAt: string;
  /** In the past if it is resolved. */
  readonly endsAt?: string;
}

/** Rejects unless the alerts were taken. Only the signal limits its time. */
export async function postAlerts(
  target: Alertmanager,
  alerts: readonly PostableAlert[],
  dial: Dial,
  signal: AbortSignal,
): Promise<void> {
  const url = new URL(target.url);
  const plain = await dial(target.host, target.port, signal, target.reach);
  let socket = plain.on("error", () => {});
  try {
    if (url.protocol === "https:") {
      socket = secured(plain, url, target).on("error", () => {});
      await once(socket, "secureConnect", { signal });
    }
    const headers = { host: url.host, "content-type": "application/json", ...authorizationOf(target) };
    const outgoing = request({ method: "POST", path: url.pathname, headers, signal, createConnection: () => socket });
    outgoing.on("error", () => {}).end(JSON.stringify(alerts));
    const [answer] = (await once(outgoing, "response")) as [IncomingMessage];
    const { statusCode = 0 } = answer;
    if (statusCode < 200 || statusCode > 299) throw new Error(`it answered ${statusCode}: ${await startOf(answer)}`);
  } finally {
    socket.destroy();
    plain.destroy();
  }
}

function secured(socket: Socket, url: URL, { secrets, serverName, insecureSkipVerify }: Alertmanager): Socket {
  const name = serverName ?? unbracketed(url.hostname);
  const { ca, cert, key } = secrets;
  return connect({
    socket,
    ca,
    cert,
    key,
    allowPartialTrustChain: true,
    rejectUnauthorized: !insecureSkipVerify,
    servername: isIP(name) ? "" : name,
    checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate),
  });
}

/** A Secret that was made from a file often ends in a line break. */
function authorizationOf({ secrets: { token, username, password } }: Alertmanager): Record<string, string> {
  if (token !== undefined) return { authorization: `Bearer ${token.trim()}` };
  if (username === undefined) return {};
  const pair = [username, password ?? ""].map((part) => part.replace(/\r?\n$/, "")).join(":");
  return { authorization: `Basic ${Buffer.from(pair).toString("base64")}` };
}

async function startOf(answer: IncomingMessage): Promise<string> {
  let text = "";
  for await (const chunk of answer.setEncoding("utf8")) {
    text += String(chunk);
    if (text.length >= MOST_QUOTED_CHARACTERS) break;
  }
  return (
    text
      .slice(0, MOST_QUOTED_CHARACTERS)
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim() ||
    (answer.statusMessage ?? "")
  );
}
