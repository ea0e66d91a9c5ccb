// Which pod has which address: one file for each, named by the address. The files are not synced, because a power
// failure that loses one also ends the pod.
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { addressIn, cidrContains, parseCidr } from "../../model/ip.ts";
import { equal, isJsonObject } from "../../model/json.ts";
import type { HostPort } from "./network.ts";

const FORMAT_VERSION = 1;

export interface Lease {
  readonly podUid: string;
  readonly address: string;
  readonly hostPorts: readonly HostPort[];
}

/** Calls about different pods may overlap. Those about one pod must not. */
export class Leases {
  readonly #dir: string;
  readonly #podCidr: string;
  readonly #byPod = new Map<string, Lease>();
  /** The address that has been free for longest comes first, so that late packets for a dead pod reach no new one. */
  readonly #free = new Set<string>();

  private constructor(dir: string, podCidr: string) {
    this.#dir = dir;
    this.#podCidr = podCidr;
  }

  static async open(dir: string, podCidr: string): Promise<Leases> {
    const leases = new Leases(dir, podCidr);
    await mkdir(dir, { recursive: true });
    await Promise.all((await readdir(dir)).map((name) => leases.#load(name)));

    // The first address names the range, the second is the bridge's, and the last is for broadcasts.
    const range = parseCidr(podCidr);
    const usable = Array.from({ length: Math.max(0, range.size - 3) }, (_, n) => addressIn(range, n + 2));
    const taken = new Set(leases.all().map(({ address }) => address));
    // Those below the highest in use are the likeliest to have been used lately.
    const start = usable.findLastIndex((address) => taken.has(address)) + 1;
    for (const address of [...usable.slice(start), ...usable.slice(0, start)])
      if (!taken.has(address)) leases.#free.add(address);
    return leases;
  }

  all(): Lease[] {
    return [...this.#byPod.values()];
  }

  get(podUid: string): Lease | undefined {
    return this.#byPod.get(podUid);
  }

  /** The pod's lease, which is on disk by the time that it is returned. */
  async acquire(podUid: string, hostPorts: readonly HostPort[]): Promise<Lease> {
    const held = this.get(podUid);
    if (held && equal(held.hostPorts, hostPorts)) return held;
    const [address] = held ? [held.address] : this.#free;
    if (address === undefined) throw new Error(`every pod address in this node's range ${this.#podCidr} is in use`);
    this.#free.delete(address);
    try {
      const path = `${this.#dir}/${address}`;
      await writeFile(`${path}.new`, JSON.stringify({ version: FORMAT_VERSION, podUid, hostPorts }));
      await rename(`${path}.new`, path);
    } catch (error) {
      if (!held) this.#free.add(address);
      throw error;
    }
    const lease = { podUid, address, hostPorts };
    this.#byPod.set(podUid, lease);
    return lease;
  }

  async release({ podUid, address }: Lease): Promise<void> {
    await rm(`${this.#dir}/${address}`, { force: true });
    if (this.#byPod.delete(podUid)) this.#free.add(address);
  }

  async #load(name: string): Promise<void> {
    const path = `${this.#dir}/${name}`;
    const stored = cidrContains(parseCidr(this.#podCidr), name) ? parse(await readFile(path, "utf8")) : undefined;
    if (!isJsonObject(stored)) return rm(path, { force: true });
    if (stored.version !== FORMAT_VERSION)
      throw new Error(`${path} is in format ${String(stored.version)}, which only a later Underway can read`);
    const { podUid, hostPorts } = stored as unknown as Lease;
    this.#byPod.set(podUid, { podUid, address: name, hostPorts });
  }
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined; // Cut short by a power failure.
  }
}
