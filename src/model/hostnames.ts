// Nodes that share a hostname label count as one place to the scheduler.
import type { Node } from "./generated/core-v1.ts";
import type { Index } from "./table.ts";

export const HOSTNAME_LABEL = "kubernetes.io/hostname";
const MOST_NAMED = 3;

export interface Collision {
  readonly label: string;
  /** By name. */
  readonly nodes: readonly Node[];
}

export const byHostname: Index<Node> = ({ metadata }) => [metadata.labels?.[HOSTNAME_LABEL] ?? []].flat();

/** Every collision has such a node in it, and a healthy cluster usually has none. */
export function isRelabelled(node: Node): boolean {
  return byHostname(node).some((label) => label !== node.metadata.name);
}

export function collisionsAmong(nodes: readonly Node[]): Collision[] {
  const labels = new Set(nodes.filter(isRelabelled).flatMap(byHostname));
  const groups = new Map([...labels].toSorted().map((label): [string, Node[]] => [label, []]));
  for (const node of nodes) for (const label of byHostname(node)) groups.get(label)?.push(node);
  return [...groups]
    .filter(([, group]) => group.length > 1)
    .map(([label, group]) => ({
      label,
      nodes: group.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1)),
    }));
}

export function describeCollision({ label, nodes }: Collision): string {
  const names = nodes.slice(0, MOST_NAMED).map(({ metadata }) => metadata.name);
  const who = `${nodes.length} nodes (${names.join(", ")}${nodes.length > MOST_NAMED ? ", ..." : ""})`;
  const odd = nodes.find(isRelabelled)?.metadata.name;
  return (
    `${who} share the label ${HOSTNAME_LABEL}=${label}, so anti-affinity and spreading count them as one. ` +
    `Give each its own, as in: kubectl label node ${odd} --overwrite ${HOSTNAME_LABEL}=${odd}`
  );
}
