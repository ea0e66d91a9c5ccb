import type { Pod } from "../../model/generated/core-v1.ts";
import type { ReadonlyTable } from "../../model/table.ts";

/** A pod's place on the network. */
export interface Attachment {
  readonly address: string;
}

export interface HostPort {
  readonly protocol: string;
  readonly hostIP?: string;
  readonly hostPort: number;
  readonly containerPort: number;
}

/** The pod network of one node. Both calls are safe to repeat, after a crash in the middle of either too. */
export interface PodNetwork {
  /** Gives the network namespace pinned at `namespacePath` its loopback, an address and its routes. */
  attach(
    podUid: string,
    namespacePath: string,
    hostPorts: readonly HostPort[],
    signal?: AbortSignal,
  ): Promise<Attachment>;
  /** Frees the address. The link goes with the namespace, which the caller unpins. */
  detach(podUid: string): Promise<void>;
  /** After a start: keeps the addresses of these pods, whose sandboxes are alive, and frees every other. */
  adopt(podUids: ReadonlySet<string>): Promise<void>;
  /** Names the node's pods, whose labels decide which NetworkPolicies apply. Where any exists, `attach` waits for this. */
  follow(pods: ReadonlyTable<Pod>): void;
}
