// Promise 6: no workload changes its node's configuration, and each node has a name of its own.
import { clashes } from "./one-writer.ts";
import type { Checker, View } from "./view.ts";

export interface HostView extends View {
  /** The paths under a node's /etc that it did not have at first, and that no person has made. */
  readonly strayHostPaths: readonly { node: string; path: string }[];
}

export const nodesAreUnharmed = (): Checker => ({
  promise: "6",
  look(view: HostView) {
    const labels = view
      .list("nodes")
      .map(({ metadata }) => [metadata.labels?.["kubernetes.io/hostname"], metadata.name]);
    return [
      ...view.strayHostPaths.map(({ node, path }) => `${path} was created on ${node}`),
      ...clashes(labels.map(([label, node]) => [`the host name ${label} is that of`, node])),
    ];
  },
});
