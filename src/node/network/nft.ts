import { writeFile } from "node:fs/promises";
import { watchNftables } from "../../linux/netlink-events.ts";
import { countElements, countRules, nftGeneration } from "../../linux/nftables.ts";
import { run } from "../../linux/run.ts";
import { messageOf } from "../../model/log.ts";
import type { NetworkEnvironment } from "./environment.ts";
import { scriptFor, type Ruleset } from "./ruleset.ts";

/** One table in the kernel. It is replaced whole at first, after an error and once damaged; else sent the differences. */
export interface NftTable {
  /** All of the change happens at once, or none of it. Wait for one call before making the next. */
  apply(wanted: Ruleset): Promise<{ readonly wasLost: boolean }>;
}

/** The node's tables. It counts its own transactions, so that any beyond them shows that someone else was at work. */
export class Nftables {
  readonly #environment: NetworkEnvironment;
  readonly #doubters: (() => void)[] = [];
  #generation: number;
  #running = 0;

  constructor(environment: NetworkEnvironment) {
    this.#environment = environment;
    watchNftables(environment.nodeNetworkNamespace, environment.signal, () => this.#lookForStrangers());
    this.#generation = nftGeneration(environment.nodeNetworkNamespace);
  }

  /** `applyAgain` is called when the table may have been damaged. */
  table(name: string, applyAgain: () => void): NftTable {
    let applied: Ruleset | undefined;
    let isInDoubt = false;
    this.#doubters.push(() => {
      isInDoubt = true;
      if (applied) applyAgain();
    });
    return {
      apply: async (wanted) => {
        const wasLost = isInDoubt && applied !== undefined && !this.#isIntact(name, applied);
        if (wasLost) this.#environment.log.info("restoring rules that something else changed", { table: name });
        const script = scriptFor(name, wanted, wasLost ? undefined : applied);
        [applied, isInDoubt] = [undefined, false];
        if (script) await this.#commit(name, script);
        applied = wanted;
        if (isInDoubt) applyAgain();
        return { wasLost };
      },
    };
  }

  async #commit(name: string, script: string): Promise<void> {
    const { settings, nodeNetworkNamespace, signal } = this.#environment;
    // The file stays, to show what was last tried and what the line numbers in an error refer to.
    const path = `${settings.dir}/network/${name}.nft`;
    await writeFile(path, script);
    this.#running++;
    try {
      await run("nft", ["-f", path], { networkNamespace: nodeNetworkNamespace, signal });
      this.#generation++;
    } finally {
      this.#running--;
      this.#lookForStrangers();
    }
  }

  #lookForStrangers(): void {
    const { nodeNetworkNamespace, signal, log } = this.#environment;
    if (this.#running > 0 || signal.aborted) return;
    try {
      const generation = nftGeneration(nodeNetworkNamespace);
      if (generation === this.#generation) return;
      this.#generation = generation;
    } catch (error) {
      log.warn("cannot tell whether nftables have changed", { error: messageOf(error) });
    }
    for (const doubt of this.#doubters) doubt();
  }

  /** By counting, so that a firewall which often changes its own tables costs no reloads, and no session affinity. */
  #isIntact(table: string, { chains, sets }: Ruleset): boolean {
    const { nodeNetworkNamespace } = this.#environment;
    const ruleCount = [...chains.values()].reduce((sum, { rules }) => sum + rules.length, 0);
    return (
      countRules(nodeNetworkNamespace, table) === ruleCount &&
      [...sets].every(
        ([set, { elements }]) =>
          elements.size === 0 || countElements(nodeNetworkNamespace, table, set) === elements.size,
      )
    );
  }
}
