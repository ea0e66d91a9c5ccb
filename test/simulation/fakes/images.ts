import { createHash } from "node:crypto";
import type { Clock } from "../../../src/model/clock.ts";
import { parseReference } from "../../../src/model/image-reference.ts";
import type { Image, Images } from "../../../src/node/images/images.ts";
import { Hang } from "./hang.ts";

const PULL_MS = 200;

/** A machine's images, and a registry that has every one whose name does not say `missing`. */
export class ImageShelf {
  readonly pulls = new Hang();
  readonly #images = new Map<string, Image>();

  open(clock: Clock): Images {
    const listeners = new Set<() => void>();
    const find = (name: string) => (parseReference(name), this.#images.get(name));
    return {
      find,
      list: () => [...this.#images.values()],
      subscribe: (listener) => (listeners.add(listener), () => listeners.delete(listener)),
      pull: async (name, { signal }) => {
        const present = find(name);
        await this.pulls.pass(clock, PULL_MS, signal);
        if (name.includes("missing")) throw new Error(`${name}: manifest unknown`);
        if (present) return present;
        const id = `sha256:${createHash("sha256").update(name).digest("hex")}`;
        this.#images.set(name, { id, repoDigest: `${name}@${id}`, names: [name], sizeBytes: 1, config: {} });
        for (const listener of listeners) listener();
        return find(name);
      },
    };
  }
}
