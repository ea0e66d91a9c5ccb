import type { ContainerPort } from "../../../model/generated/core-v1.ts";
import { hostPortsOf, hostPortsOfAll } from "../demand.ts";
import { crowded, type ResidentFilter } from "./filter.ts";

export const hostPortsFree: ResidentFilter = (pod) => {
  const wanted = hostPortsOf(pod);
  if (wanted.length === 0) return undefined;
  return (_node, residents) =>
    hostPortsOfAll(residents).some((taken) => wanted.some((port) => portsClash(port, taken)))
      ? crowded("node(s) didn't have free ports for the requested pod ports")
      : undefined;
};

export function portsClash(a: ContainerPort, b: ContainerPort): boolean {
  const isEveryAddress = ({ hostIP }: ContainerPort): boolean => !hostIP || hostIP === "0.0.0.0";
  return (
    a.hostPort === b.hostPort &&
    (a.protocol ?? "TCP") === (b.protocol ?? "TCP") &&
    (isEveryAddress(a) || isEveryAddress(b) || a.hostIP === b.hostIP)
  );
}
