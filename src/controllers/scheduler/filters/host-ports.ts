import { hostPortsOf, portsClash } from "../../../model/placement.ts";
import { hostPortsOfAll } from "../demand.ts";
import { crowded, type ResidentFilter } from "./filter.ts";

export const hostPortsFree: ResidentFilter = (pod) => {
  const wanted = hostPortsOf(pod);
  if (wanted.length === 0) return undefined;
  return (_node, residents) =>
    hostPortsOfAll(residents).some((taken) => wanted.some((port) => portsClash(port, taken)))
      ? crowded("node(s) didn't have free ports for the requested pod ports")
      : undefined;
};
