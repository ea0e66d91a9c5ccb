// A topology key is a node label. The nodes that share a value of it are one domain, such as a zone.
import type { Node, Pod } from "../../model/generated/core-v1.ts";
import { getOwn } from "../../model/json.ts";
import type { Cluster } from "./cluster.ts";

export function domainOf(node: Node | undefined, topologyKey: string): string | undefined {
  return getOwn(node?.metadata.labels, topologyKey);
}

/** How some placed pods are distributed over the domains of one key. */
export class Census {
  readonly #topologyKey: string;
  readonly #inDomain = new Map<string | undefined, number>();
  readonly #onNode = new Map<Node, number>();
  /** How many of the pods are in any domain. */
  readonly total: number = 0;

  constructor(cluster: Cluster, topologyKey: string, pods: readonly Pod[]) {
    this.#topologyKey = topologyKey;
    for (const pod of pods) {
      const node = cluster.nodeOf(pod);
      const domain = domainOf(node, topologyKey);
      if (!node || domain === undefined) continue;
      this.#inDomain.set(domain, this.around(node) + 1);
      this.#onNode.set(node, this.on(node) + 1);
      this.total++;
    }
  }

  on(node: Node): number {
    return this.#onNode.get(node) ?? 0;
  }

  /** In the node's domain, the node included. */
  around(node: Node): number {
    return this.within(domainOf(node, this.#topologyKey));
  }

  within(domain: string | undefined): number {
    return this.#inDomain.get(domain) ?? 0;
  }

  /** On the other nodes of the node's domain. A filter adds the node's own residents, which may be hypothetical. */
  besides(node: Node): number {
    return this.around(node) - this.on(node);
  }
}
