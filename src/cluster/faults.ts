// The faults that were caused on purpose. Each is a file in `run/`, so `up` leaves it alone and `down` ends it.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ClusterDir } from "./directory.ts";
import type { ClusterSettings, LocalNode } from "./settings.ts";

const FAULTS = ["killed", "partitioned"] as const;
export type Fault = (typeof FAULTS)[number];

const fileOf = (dir: ClusterDir, name: string, fault: Fault): string => join(dir.run, `${name}.${fault}`);

export function hasFault(dir: ClusterDir, name: string, fault: Fault): boolean {
  return existsSync(fileOf(dir, name, fault));
}

/** The worst that the node has. */
export function faultOf(dir: ClusterDir, name: string): Fault | undefined {
  return FAULTS.find((fault) => hasFault(dir, name, fault));
}

export function recordFault(dir: ClusterDir, name: string, fault: Fault, isPresent: boolean): void {
  if (isPresent) writeFileSync(fileOf(dir, name, fault), "");
  else rmSync(fileOf(dir, name, fault), { force: true });
}

export function soundNodes(dir: ClusterDir, { nodes }: ClusterSettings): LocalNode[] {
  return nodes.filter(({ name }) => !faultOf(dir, name));
}
