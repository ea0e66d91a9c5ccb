// The servers that an agent can turn to. It stores them, so that it can start while the one that it joined is gone.
import { join } from "node:path";
import type { Client } from "../../client/client.ts";
import { Informer } from "../../client/informer.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { equal } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { readRecord, writeRecord } from "../files.ts";
import type { Foreground } from "./foreground.ts";

/** Servers that are no longer listed are remembered too, up to this many in all: they may be the ones that come back. */
const MOST_REMEMBERED = 7;

export class KnownServers {
  readonly #given: string;
  readonly #foreground: Foreground;
  readonly #file: string;
  #learnt: readonly string[];

  constructor(given: string, foreground: Foreground) {
    this.#given = given;
    this.#foreground = foreground;
    this.#file = join(foreground.dir.path, "servers.json");
    this.#learnt = readRecord<{ servers: string[] }>(this.#file)?.servers ?? [];
  }

  /** The one that the agent was given comes first. It may be a load balancer's. */
  get urls(): string[] {
    return [...new Set([this.#given, ...this.#learnt])];
  }

  /** Follows the endpoints of the `kubernetes` Service. */
  learnFrom(client: Client): void {
    const { clock, log, signal } = this.#foreground;
    const selection = { namespace: "default", fieldSelector: "metadata.name=kubernetes" };
    new Informer(EndpointSlice, { client, clock, signal }, selection).table.subscribe((_key, slice) => {
      const port = slice?.ports?.[0]?.port;
      const listed = port ? (slice.endpoints ?? []).map(({ addresses }) => `https://${addresses[0]}:${port}`) : [];
      // A cluster's only server may advertise an address that this machine cannot reach.
      if (listed.length < 2 && this.#learnt.length === 0) return;
      const servers = [...new Set([...listed, ...this.#learnt])].slice(0, MOST_REMEMBERED).toSorted();
      if (equal(servers, this.#learnt)) return;
      this.#learnt = servers;
      try {
        writeRecord(this.#file, { servers });
      } catch (error) {
        log.warn("cannot store the list of servers", { error: messageOf(error) });
      }
    });
  }
}
