// Finding the server by its name, also while no resolver answers.
import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import type { LookupFunction } from "node:net";
import { join } from "node:path";
import { sleep } from "../../model/clock.ts";
import { equal } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { readRecord, writeRecord } from "../files.ts";
import type { Foreground } from "./foreground.ts";

/** Well within a heartbeat's deadline. An answer that comes later serves the next connection. */
const PATIENCE_MS = 1000;

type Addresses = readonly LookupAddress[];

/** Asks the resolver, and goes by its last answer if it fails or is slow. The server's certificate is checked as ever. */
export function rememberingLookup({ dir, clock, log }: Foreground): LookupFunction {
  const file = join(dir.path, "addresses.json");
  const known = new Map(Object.entries(readRecord<{ hosts: Record<string, Addresses> }>(file)?.hosts ?? {}));
  /** A query cannot be called off, and holds one of the process's few threads, so a name has one at a time. */
  const asking = new Map<string, Promise<Addresses>>();

  async function ask(host: string): Promise<Addresses> {
    const addresses = await lookup(host, { all: true }).finally(() => asking.delete(host));
    if (equal(addresses, known.get(host))) return addresses;
    known.set(host, addresses);
    try {
      writeRecord(file, { hosts: Object.fromEntries(known) });
    } catch (error) {
      log.warn("cannot store the server's address", { error: messageOf(error) });
    }
    return addresses;
  }

  function resolve(host: string): Promise<Addresses> {
    const answer = asking.get(host) ?? ask(host);
    asking.set(host, answer);
    const last = known.get(host);
    if (!last) return answer;
    const done = new AbortController();
    const late = sleep(clock, PATIENCE_MS, done.signal).then(() => last);
    return Promise.race([answer.catch(() => last), late]).finally(() => done.abort());
  }

  return (host, { all }, callback) => {
    resolve(host).then(
      (addresses) => callback(null, all ? [...addresses] : (addresses[0]?.address ?? ""), addresses[0]?.family),
      (error: NodeJS.ErrnoException) => callback(error, ""),
    );
  };
}
