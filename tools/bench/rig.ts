// A cluster for one part of the benchmark. It lasts for a bounded time, and is removed whatever happens.
import { execFile } from "node:child_process";
import { setMaxListeners } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { Client } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { Informers } from "../../src/client/informers.ts";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { stateOf } from "../../src/cluster/supervisor.ts";
import { systemClock } from "../../src/model/clock.ts";
import { messageOf } from "../../src/model/log.ts";
import type { KubeObject, Resource } from "../../src/model/object.ts";
import type { ReadonlyTable } from "../../src/model/table.ts";
import type { ImageSource } from "../../src/node/images/archive.ts";
import { busyboxImage, writeBusyboxArchive } from "../../test/support/images.ts";
import { type Footprint, footprintOf } from "./footprint.ts";

const run = promisify(execFile);

export const REAL_NODE = "node-1";

export interface Rig {
  readonly dir: ClusterDir;
  readonly scratch: string;
  readonly client: Client;
  readonly informers: Informers;
  /** Aborts when the time is up, at Ctrl-C, and at the end. */
  readonly signal: AbortSignal;
  /** Another administrator's client, with a connection of its own. The caller closes it. */
  connect(): Client;
  /** Names what is under way, for the progress and for the report of a run that did not finish. */
  begin(stage: string): void;
  footprint(component: string): Footprint;
  until<T extends KubeObject>(resource: Resource<T>, holds: (table: ReadonlyTable<T>) => boolean): Promise<void>;
  /** Starts a step at even intervals, whether or not the last has ended. Resolves when all have. */
  steadily(count: number, everyMs: number, step: (n: number) => Promise<unknown>): Promise<void>;
}

export interface RigOptions {
  readonly minutes: number;
  readonly fakeNodes?: number;
  readonly images?: ImageSource[];
  readonly interrupted: AbortSignal;
}

/** Resolves to why the work did not finish, if it did not. */
export async function onRig(options: RigOptions, work: (rig: Rig) => Promise<void>): Promise<string | undefined> {
  const { minutes, fakeNodes = 0, images = [busyboxImage()], interrupted } = options;
  interrupted.throwIfAborted();
  const scratch = mkdtempSync(join(tmpdir(), "underway-bench-"));
  const dir = new ClusterDir(join(scratch, "cluster"));
  const ended = new AbortController();
  const { signal } = ended;
  setMaxListeners(0, signal);
  const bound = setTimeout(() => ended.abort(new Error(`its ${minutes} minutes were up`)), minutes * 60_000);
  interrupted.addEventListener("abort", () => ended.abort(interrupted.reason), { signal });
  const cutShort = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  let stage = "starting the cluster";
  const begin = (next: string): void => console.error(`${new Date().toISOString()} ${(stage = next)}`);

  const startAndWork = async (): Promise<void> => {
    const underway = (...args: string[]): Promise<unknown> =>
      run("bin/underway", [...args, "--dir", dir.path], { signal });
    await underway("up", ...(fakeNodes > 0 ? ["--fake-nodes", String(fakeNodes)] : []));
    await underway("image", "load", await writeBusyboxArchive(scratch, images));
    await work(await rigOf({ dir, scratch, signal, begin }));
  };
  try {
    await Promise.race([startAndWork(), cutShort]);
    return undefined;
  } catch (error) {
    console.error(lastComplaints(dir));
    return `while ${stage}: ${messageOf(signal.aborted ? signal.reason : error)}`;
  } finally {
    clearTimeout(bound);
    ended.abort();
    if (dir.holdsCluster()) await run("bin/underway", ["delete", "--dir", dir.path]);
    rmSync(scratch, { recursive: true, force: true });
  }
}

async function rigOf(parts: Pick<Rig, "dir" | "scratch" | "signal" | "begin">): Promise<Rig> {
  const { dir, signal } = parts;
  const access = await readKubeconfig(dir.kubeconfig);
  const connect = (): Client => new Client(httpTransport({ ...access, userAgent: "bench", connectTimeoutMs: 60_000 }));
  const client = connect();
  signal.addEventListener("abort", () => client.close());
  const informers = new Informers({ client, clock: systemClock, signal });
  return {
    ...parts,
    client,
    informers,
    connect,
    footprint(component) {
      const { state, process } = stateOf(dir, component);
      if (!process) throw new Error(`${component} is ${state}`);
      return footprintOf(process.pid);
    },
    async until(resource, holds) {
      const informer = informers.of(resource);
      await informer.until(() => informer.state.loaded && holds(informer.table));
      signal.throwIfAborted();
    },
    async steadily(count, everyMs, step) {
      const beganMs = performance.now();
      const steps: Promise<unknown>[] = [];
      const failures: unknown[] = [];
      for (let n = 0; n < count && failures.length === 0; n++) {
        await delay(Math.max(0, beganMs + n * everyMs - performance.now()), undefined, { signal });
        steps.push(step(n).catch((error: unknown) => failures.push(error)));
      }
      await Promise.all(steps);
      if (failures.length > 0) throw failures[0];
    },
  };
}

function lastComplaints(dir: ClusterDir): string {
  const lines = existsSync(dir.log("server")) ? readFileSync(dir.log("server"), "utf8").split("\n") : [];
  return lines
    .filter((line) => line && !line.includes('"level":"info"'))
    .slice(-10)
    .join("\n");
}

/** Does a step for each number from `first` up to `end`, a given count at a time. */
export async function inParallel(
  [first, end]: readonly [number, number],
  atOnce: number,
  step: (n: number) => Promise<unknown>,
): Promise<void> {
  let next = first;
  const work = async (): Promise<void> => {
    while (next < end) await step(next++);
  };
  await Promise.all(Array.from({ length: atOnce }, work));
}
