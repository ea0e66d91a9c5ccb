// One nbdkit for each attached volume, which admits only the holder of that attachment's key.
import { closeSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { hasCode } from "../../linux/libc.ts";
import { openListener } from "../../linux/sockets.ts";
import { withDeadline } from "../../model/abort.ts";
import { messageOf } from "../../model/log.ts";
import type { ControllerEnvironment } from "../driver.ts";
import { requireProgram } from "../programs.ts";
import { Resident } from "../resident.ts";
import { Turns } from "../turns.ts";
import { readState, userOf } from "./state.ts";

export const IMAGE = "disk.img";
/** From NBD's own port up to the ports that outgoing connections and NodePorts take. */
const PORTS = { first: 10_809, last: 29_999 } as const;
/** nbdkit 1.32 ends with its parent, asked or not, so it is given one that stays. */
const UNDER_SHELL = ["sh", "-c", '"$@"; exit', "underway-export"];
const RESTART_PAUSE_MS = 1000;
const RESTART_TIMEOUT_MS = 60_000;

export class Exports {
  /** Whatever reads or changes a volume's state or export takes a turn, by its handle. */
  readonly turns = new Turns();
  readonly #environment: ControllerEnvironment;
  /** By handle: cancels the wait for an export's crash, or for its restart. */
  readonly #watches = new Map<string, () => void>();
  /** By handle. A stopped export keeps its port, since its node has been told it. */
  readonly #ports = new Map<string, number>();

  constructor(environment: ControllerEnvironment) {
    this.#environment = environment;
    environment.signal.addEventListener("abort", () => this.#watches.forEach((cancel) => cancel()));
  }

  /** Adopts the exports that are running, starts those that a reboot ended, and completes interrupted fences. */
  async resume(): Promise<void> {
    const handles = (await readdir(this.#environment.dir)).filter((name) => !name.startsWith("."));
    for (const handle of handles) await this.#mend(handle);
  }

  reservePort(handle: string): number {
    const { networkNamespace, address } = this.#environment;
    const taken = new Set(this.#ports.values());
    for (let port = PORTS.first; port <= PORTS.last; port++) {
      if (taken.has(port)) continue;
      try {
        closeSync(openListener(networkNamespace, address, port).fd);
        this.#ports.set(handle, port);
        return port;
      } catch (error) {
        if (!hasCode(error, "EADDRINUSE")) throw error;
      }
    }
    throw new Error(`no port from ${PORTS.first} to ${PORTS.last} is free on ${address}`);
  }

  /** Makes the export agree with the stored state. With no grant, it resolves once the export's process has gone. */
  async apply(handle: string, signal: AbortSignal): Promise<void> {
    const dir = join(this.#environment.dir, handle);
    const server = new Resident(dir, "nbdkit", this.#environment.clock);
    const { epoch = 0, grant } = (await readState(dir)) ?? {};
    if (!grant) {
      this.#watch(handle, undefined);
      await server.end(signal);
      rmSync(join(dir, "keys"), { force: true });
      this.#ports.delete(handle);
      return;
    }
    this.#ports.set(handle, grant.port);
    if (!server.pid()) {
      await server.end(signal);
      writeFileSync(join(dir, "keys"), `${userOf(epoch)}:${grant.key}\n`, { mode: 0o600 });
      await this.#start(server, dir, grant.port, signal);
    }
    const restart = (): void => {
      const facts = { volume: handle, node: grant.nodeName };
      this.#environment.log.warn("a block volume's export has ended; replace the pods that use it", facts);
      this.#mendSoon(handle);
    };
    this.#watch(handle, () => server.whenEnded(restart));
  }

  async #start(server: Resident, dir: string, port: number, signal: AbortSignal): Promise<void> {
    const { networkNamespace, address, adopt } = this.#environment;
    requireProgram("nbdkit");
    const ready = join(dir, "nbdkit.pid");
    rmSync(ready, { force: true });
    const serverPid = (): number => (existsSync(ready) ? Number(readFileSync(ready, "utf8")) : 0);
    const options = ["--foreground", "--log=stderr", "--threads=4", `--pidfile=${ready}`];
    const tls = ["--tls=require", `--tls-psk=${join(dir, "keys")}`];
    const place = [`--ipaddr=${address}`, `--port=${port}`];
    const command = [...UNDER_SHELL, "nbdkit", ...options, ...place, ...tls, "file", `file=${join(dir, IMAGE)}`];
    const pid = await server.start({ command, networkNamespace, isReady: () => serverPid() > 0 }, signal);
    for (const each of [pid, serverPid()]) await adopt?.(each);
  }

  async #mend(handle: string): Promise<void> {
    const { clock, log, signal } = this.#environment;
    try {
      await withDeadline(clock, RESTART_TIMEOUT_MS, signal, (limit) =>
        this.turns.take(handle, limit, () => this.apply(handle, limit)),
      );
    } catch (error) {
      if (!signal.aborted) log.error("cannot export a block volume", { volume: handle, error: messageOf(error) });
      this.#mendSoon(handle, 10 * RESTART_PAUSE_MS);
    }
  }

  #mendSoon(handle: string, pauseMs = RESTART_PAUSE_MS): void {
    this.#watch(handle, () => this.#environment.clock.after(pauseMs, () => void this.#mend(handle)));
  }

  #watch(handle: string, begin: (() => () => void) | undefined): void {
    this.#watches.get(handle)?.();
    if (begin && !this.#environment.signal.aborted) this.#watches.set(handle, begin());
    else this.#watches.delete(handle);
  }
}
