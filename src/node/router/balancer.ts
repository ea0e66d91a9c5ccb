// Chooses among a Route's endpoints.
import { crc32 } from "node:zlib";
import type { Balance } from "../../model/route-options.ts";

export interface Candidate {
  /** Stands for the endpoint in cookies, without giving its address away. */
  readonly id: string;
  /** Its share of its Service's weight. With 0 it gets only the clients that its cookie brings. */
  weight: number;
  /** The requests and connections in flight. */
  active: number;
  /** What round robin owes it. */
  credit: number;
}

/** Undefined only if there are no candidates. Each must have a weight above 0. */
export function choose<C extends Candidate>(candidates: readonly C[], balance: Balance, client: string): C | undefined {
  if (candidates.length < 2) return candidates[0];
  switch (balance) {
    case "roundrobin":
      return inTurn(candidates);
    case "leastconn": {
      const least = Math.min(...candidates.map(loadOf));
      return inTurn(candidates.filter((each) => loadOf(each) === least));
    }
    case "random":
      return highest(candidates, ({ weight }) => Math.random() ** (1 / weight));
    case "source":
      // Rendezvous hashing: a client moves only when its own endpoint leaves, and all nodes agree.
      return highest(candidates, ({ id, weight }) => Math.log(scatter(crc32(client + id))) / weight);
  }
}

function loadOf({ active, weight }: Candidate): number {
  return active / weight;
}

/** A number between 0 and 1. A checksum alone is linear, and would favour some endpoints. */
function scatter(checksum: number): number {
  const mixed = Math.imul(checksum ^ (checksum >>> 16), 0x45d9f3b);
  return ((Math.imul(mixed ^ (mixed >>> 16), 0x45d9f3b) >>> 0) + 0.5) / 2 ** 32;
}

/** Smooth weighted round robin: the turns of a heavy candidate are spread among the others'. */
function inTurn<C extends Candidate>(candidates: readonly C[]): C | undefined {
  let total = 0;
  const chosen = highest(candidates, (each) => {
    total += each.weight;
    return (each.credit += each.weight);
  });
  if (chosen) chosen.credit -= total;
  return chosen;
}

function highest<C>(candidates: readonly C[], scoreOf: (candidate: C) => number): C | undefined {
  let [best, bestScore] = [candidates[0], -Infinity];
  for (const candidate of candidates) {
    const score = scoreOf(candidate);
    if (score > bestScore) [best, bestScore] = [candidate, score];
  }
  return best;
}
