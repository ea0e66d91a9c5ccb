// A shell in a container, over the API's own `exec` WebSocket. This file and xterm.js load when the tab is first opened.
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { pathOf } from "../../../../client/client.ts";
import { Pod } from "../../../../model/generated/core-v1.ts";
import type { Status as Outcome } from "../../../../model/generated/meta-v1.ts";
import { base64Url, currentToken } from "../../api/session.ts";
import { Empty } from "../../parts/states.tsx";
import { Status } from "../../parts/status.tsx";
import { Button } from "../../patternfly.ts";
import { useContainer } from "./containers.tsx";

/** The first byte of a message. */
const Channel = { input: 0, outcome: 3, size: 4 } as const;
const SHELL = ["sh", "-c", "export TERM=xterm-256color; command -v bash >/dev/null && exec bash; exec sh"];
const FONT = { family: '"Red Hat Mono", monospace', size: 14 };
const encoder = new TextEncoder();

export function PodTerminal({ pod }: { pod: Pod }): ReactNode {
  const { container, status, chooser } = useContainer(pod);
  const query = new URLSearchParams({ container, stdin: "true", stdout: "true", tty: "true" });
  for (const word of SHELL) query.append("command", word);
  const url = `wss://${location.host}${pathOf(Pod, pod.metadata, "exec")}?${query}`;
  const [attempt, setAttempt] = useState(0);
  if (status?.state?.running)
    return (
      <Session
        key={`${status.containerID} ${attempt}`}
        url={url}
        tools={chooser}
        again={() => setAttempt(attempt + 1)}
      />
    );
  return (
    <>
      <div className="row">{chooser}</div>
      <Empty title="The container is not running">A terminal opens here when it is.</Empty>
    </>
  );
}

function Session({ url, tools, again }: { url: string; tools: ReactNode; again(): void }): ReactNode {
  const screen = useRef<HTMLDivElement>(null);
  const [ending, setEnding] = useState<string>();
  useEffect(() => {
    const stopped = new AbortController();
    // The size of a character is measured once, so its font has to be there.
    void Promise.allSettled([document.fonts.load(`${FONT.size}px ${FONT.family}`)]).then(
      () => stopped.signal.aborted || (screen.current && connect(screen.current, url, stopped.signal, setEnding)),
    );
    return () => stopped.abort();
  }, [url]);
  return (
    <>
      <div className="row">
        {tools}
        <span className="subtle">Shift+Tab leaves the terminal.</span>
        <span className="spacer" />
        {ending && <Status word={ending} tone="warn" />}
        {ending && (
          <Button variant="secondary" onClick={again}>
            Reconnect
          </Button>
        )}
      </div>
      <div className="screen terminal-screen grow">
        <div ref={screen} />
      </div>
    </>
  );
}

/** xterm.js makes its style elements as it opens, and has no option for the nonce that the page's policy asks of them. */
function openWithNonce(terminal: Terminal, parent: HTMLElement): void {
  const nonce = document.querySelector("script")?.nonce;
  const create = document.createElement.bind(document);
  document.createElement = (tag: string) => Object.assign(create(tag), tag === "style" && { nonce });
  try {
    terminal.open(parent);
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}

function connect(parent: HTMLElement, url: string, signal: AbortSignal, ended: (why: string) => void): void {
  const theme = { background: "#11151c", foreground: "#e4e8ee" };
  const terminal = new Terminal({ fontFamily: FONT.family, fontSize: FONT.size, theme, scrollback: 5000 });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === "Tab" && shiftKey));
  openWithNonce(terminal, parent);

  // A browser can put no header on a WebSocket, so Kubernetes takes the token as a subprotocol.
  const credential = `base64url.bearer.authorization.k8s.io.${base64Url(encoder.encode(currentToken()))}`;
  const socket = new WebSocket(url, ["v4.channel.k8s.io", credential]);
  socket.binaryType = "arraybuffer";
  const send = (channel: number, text: string): void => {
    if (socket.readyState === WebSocket.OPEN) socket.send(encoder.encode(String.fromCodePoint(channel) + text));
  };
  const resize = (): void => {
    fit.fit();
    send(Channel.size, JSON.stringify({ Width: terminal.cols, Height: terminal.rows }));
  };
  let why = "The server refused: you may lack the right to exec here";
  socket.addEventListener("open", () => {
    why = "The connection was lost";
    resize();
    terminal.focus();
  });
  socket.addEventListener("message", ({ data }: MessageEvent<ArrayBuffer>) => {
    const [channel, bytes] = [new Uint8Array(data)[0], new Uint8Array(data).subarray(1)];
    if (channel !== Channel.outcome) terminal.write(bytes);
    else if (bytes.length > 0)
      why = (JSON.parse(new TextDecoder().decode(bytes)) as Outcome).message ?? "The shell has exited";
  });
  socket.addEventListener("close", () => ended(why), { signal });
  terminal.onData((text) => send(Channel.input, text));
  const sizes = new ResizeObserver(resize);
  sizes.observe(parent);
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    socket.close();
    terminal.dispose();
  });
}
