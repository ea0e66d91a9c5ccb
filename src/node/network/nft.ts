import { writeFile } from "node:fs/promises";
import { run } from "../../linux/run.ts";
import type { NetworkEnvironment } from "./environment.ts";
import { scriptFor, type Ruleset } from "./ruleset.ts";

/** One table in the kernel. It is replaced whole at first and after any error, and otherwise sent the differences. */
export class NftTable {
  readonly #name: string;
  readonly #environment: NetworkEnvironment;
  #applied: Ruleset | undefined;

  constructor(name: string, environment: NetworkEnvironment) {
    this.#name = name;
    this.#environment = environment;
  }

  /** All of the change happens at once, or none of it. Wait for one call before making the next. */
  async apply(wanted: Ruleset): Promise<void> {
    const { settings, nodeNetworkNamespace, signal } = this.#environment;
    const script = scriptFor(this.#name, wanted, this.#applied);
    this.#applied = undefined;
    if (script) {
      // The file stays, to show what was last tried and what the line numbers in an error refer to.
      const path = `${settings.dir}/network/${this.#name}.nft`;
      await writeFile(path, script);
      await run("nft", ["-f", path], { networkNamespace: nodeNetworkNamespace, signal });
    }
    this.#applied = wanted;
  }
}
