// A real etcd of one member on loopback, and a proxy in front of it that loses what it is told to.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { EtcdClient } from "../../src/store/etcd/client.ts";
import { ROOT } from "../../src/store/etcd/layout.ts";
import { under } from "../../src/store/etcd/messages.ts";

/** So that a loaded machine is never taken for an outage. */
export const PATIENT = { patienceMs: 120_000 };

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

export async function startEtcd() {
  const dir = mkdtempSync(join(tmpdir(), "underway-etcd-"));
  const placeholders = [createServer(), createServer()];
  const [port, peerPort] = await Promise.all(placeholders.map(listen));
  await Promise.all(placeholders.map((server) => once(server.close(), "close")));
  const url = `http://127.0.0.1:${port}`;
  const flags = {
    "data-dir": dir,
    "listen-client-urls": url,
    "advertise-client-urls": url,
    "listen-peer-urls": `http://127.0.0.1:${peerPort}`,
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const child = spawn("setpriv", ["--pdeathsig=KILL", "etcd", ...args], { stdio: "ignore" });
  const settings = { urls: [url], ...PATIENT };
  const client = new EtcdClient(settings);
  await client.get("ready");
  return {
    port,
    settings,
    client,
    async empty() {
      for (;;) {
        const { entries } = await client.range({ ...under(ROOT), keysOnly: true, limit: 100 });
        if (entries.length === 0) return;
        await client.transact({ changes: new Map(entries.map(({ key }) => [key, undefined])) });
      }
    },
    async stop() {
      client.close();
      child.kill("SIGKILL");
      await once(child, "exit");
      rmSync(dir, { recursive: true });
    },
  };
}

/** `hold` stops one direction of the present connections. What was sent to etcd is kept until `release`. */
export async function startProxy(port) {
  const pairs = new Set();
  let isRefusing = false;
  const server = createServer({ noDelay: true }, (near) => {
    if (isRefusing) return near.destroy();
    const pair = { near, far: connect({ port, host: "127.0.0.1", noDelay: true }), held: undefined, kept: [] };
    pairs.add(pair);
    near.on("error", () => {}).on("close", () => pair.held === "requests" || pair.far.destroy());
    near.on("data", (chunk) => (pair.held === "requests" ? pair.kept.push(chunk) : pair.far.write(chunk)));
    pair.far.on("error", () => {}).on("data", (chunk) => pair.held || near.write(chunk));
  });
  const drop = () => pairs.forEach(({ near }) => near.destroy());
  return {
    url: `http://127.0.0.1:${await listen(server)}`,
    hold: (direction) => pairs.forEach((pair) => (pair.held = direction)),
    keptText: () => Buffer.concat([...pairs].flatMap(({ kept }) => kept)).toString(),
    release: () => pairs.forEach(({ far, kept }) => kept.length > 0 && far.write(Buffer.concat(kept.splice(0)))),
    drop,
    refuse(value) {
      isRefusing = value;
      drop();
    },
    stop() {
      server.close();
      for (const { near, far } of pairs) for (const socket of [near, far]) socket.destroy();
    },
  };
}
