// What pods take from a node, as numbers: CPU in millicores, and everything else in whole units.
import type { Node, Pod } from "../../model/generated/core-v1.ts";
import { memoized } from "../../model/memo.ts";
import { hostPortsOf } from "../../model/placement.ts";
import { podResources, type ResourceList } from "../../model/pod.ts";
import { millisOf, unitsOf } from "../../model/quantity.ts";
import { sumOf } from "../lists.ts";

export type Amounts = ReadonlyMap<string, number>;

function amountsOf(list: ResourceList = {}): Amounts {
  return new Map(Object.entries(list).map(([name, text]) => [name, name === "cpu" ? millisOf(text) : unitsOf(text)]));
}

export const allocatableOf = memoized((node: Node) => amountsOf(node.status?.allocatable));

export const requestsOf = memoized((pod: Pod): Amounts => {
  const requests = new Map(amountsOf(podResources(pod.spec, "requests")));
  // While a resize to less is under way, the pod still holds what it was given.
  const statuses = pod.status?.containerStatuses ?? [];
  for (const [name, held] of total(statuses.map((status) => amountsOf(status.allocatedResources)))) {
    requests.set(name, Math.max(held, requests.get(name) ?? 0));
  }
  return requests;
});

export const requestsOfAll = memoized((pods: readonly Pod[]) => total(pods.map(requestsOf)));

/** In scores, a pod that requests nothing counts for a little, or all such pods would go to one node. */
const NOMINAL: Readonly<Record<string, number>> = { cpu: 100, memory: 200 * 2 ** 20 };

export const weightOfAll = memoized((pods: readonly Pod[]): Amounts => {
  const weigh = (name: string, nominal: number): number => sumOf(pods, (pod) => requestsOf(pod).get(name) ?? nominal);
  return new Map(Object.entries(NOMINAL).map(([name, nominal]) => [name, weigh(name, nominal)]));
});

function total(parts: readonly Amounts[]): Amounts {
  const sums = new Map<string, number>();
  for (const part of parts) for (const [name, amount] of part) sums.set(name, (sums.get(name) ?? 0) + amount);
  return sums;
}

export const hostPortsOfAll = memoized((pods: readonly Pod[]) => pods.flatMap(hostPortsOf));
