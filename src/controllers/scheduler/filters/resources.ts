import { allocatableOf, requestsOf, requestsOfAll } from "../demand.ts";
import type { ResidentFilter } from "./filter.ts";

export const resourcesSuffice: ResidentFilter = (pod) => {
  const requests = [...requestsOf(pod)].filter(([, amount]) => amount > 0);
  return (node, residents) => {
    const [offered, taken] = [allocatableOf(node), requestsOfAll(residents)];
    const allocatable = (name: string): number => offered.get(name) ?? 0;
    const short = requests.filter(([name, amount]) => amount > allocatable(name) - (taken.get(name) ?? 0));
    const reasons = short.map(([name]) => `Insufficient ${name}`);
    if (residents.length >= allocatable("pods")) reasons.unshift("Too many pods");
    if (reasons.length === 0) return undefined;
    return { reasons, crowded: short.every(([name, amount]) => amount <= allocatable(name)) };
  };
};
