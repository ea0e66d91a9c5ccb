import type { Socket } from "node:net";
import type { Limits, Statistics, Usage } from "../../linux/cgroups.ts";
import type { IdRange } from "../../linux/user-namespaces.ts";
import type { Container, PodSecurityContext, ResourceRequirements } from "../../model/generated/core-v1.ts";
import type { Index, ReadonlyTable } from "../../model/table.ts";
import type { Image } from "../images/images.ts";
import type { Console } from "../streams/workloads.ts";
import type { ContainerMount } from "../volumes/volumes.ts";

export interface SandboxSpec {
  readonly podUid: string;
  readonly hostname: string;
  readonly hostNetwork: boolean;
  readonly hostIpc: boolean;
  /** Whether it has a user namespace. It then shares no namespace with the node. */
  readonly ownUsers?: boolean;
  /** Whose processes a container sees. */
  readonly processes: "container" | "pod" | "node";
  readonly limits: Limits;
}

/** What the containers of a pod share: namespaces, `/dev/shm`, the files that name it, and a cgroup. */
export interface Sandbox extends SandboxSpec {
  /** A pod gets a new sandbox when the machine has lost its last one. */
  readonly id: string;
  /** Absent for a pod on the node's network. */
  readonly address?: string;
  /** Of its user namespace. */
  readonly ids?: IdRange;
}

/** The result of putting a new sandbox on the network. */
export interface Connection {
  readonly address?: string;
  readonly hosts: string;
  readonly resolvConf: string;
}

/** Which run of which container this is. The runtime only keeps it. */
export interface RunOrigin {
  readonly podUid: string;
  readonly name: string;
  readonly restartCount: number;
  /** How many runs before it ended early, one after the other. */
  readonly crashStreak: number;
  /** The image as the pod's spec named it. */
  readonly image: string;
  readonly imageName: string;
  readonly imageId: string;
  readonly resources?: ResourceRequirements;
}

export interface RunSpec {
  readonly origin: RunOrigin;
  readonly container: Container;
  readonly podSecurity?: PodSecurityContext;
  readonly image: Image;
  readonly process: { readonly args: readonly string[]; readonly env: readonly string[]; readonly cwd: string };
  readonly mounts: readonly ContainerMount[];
  readonly limits: Limits;
  readonly oomScoreAdjustment: number;
  /** The id of a run whose processes this one is to see. */
  readonly target?: string;
}

export interface Identity {
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
}

export interface Exit {
  readonly code: number;
  readonly reason: "Completed" | "Error" | "OOMKilled" | "StartError" | "Unknown";
  readonly message?: string;
  readonly finishedAtMs: number;
}

/** One run of a container. It is running until it has an exit, and by then all of its processes are gone. */
export interface Run extends RunOrigin {
  readonly id: string;
  readonly sandboxId: string;
  /** The `id` of the image whose layers it runs on. */
  readonly imageConfigId: string;
  readonly user: Identity;
  readonly stopSignal: string;
  readonly startedAtMs: number;
  readonly exit?: Exit;
}

export const runsByPod: Index<Run> = (run) => [run.podUid];

/** A container's settings and its image contradict each other, so that no run can be made of them. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
}

/**
 * Runs containers. What it has started outlives the process, and is in its tables again when it is next opened.
 * Every removal is safe to repeat. Calls that make or remove one pod's sandbox must not overlap others for that pod.
 */
export interface Runtime {
  /** Such as `crun://1.8.1` or `runc://1.1.5`. */
  version(): Promise<string>;
  /** The sandboxes that are whole, by pod UID. */
  readonly sandboxes: ReadonlyTable<Sandbox>;
  /** By id. Of each container, the latest run and the one before it are kept. */
  readonly runs: ReadonlyTable<Run>;

  /** `connect` is given the path of the new network namespace, if there is one. */
  createSandbox(spec: SandboxSpec, connect: (namespacePath?: string) => Promise<Connection>): Promise<void>;
  /** Kills whatever still runs in it. The pod's runs and their logs stay. */
  removeSandbox(podUid: string): Promise<void>;
  /** Removes all that is left of a pod. */
  removePod(podUid: string): Promise<void>;
  /** The pods of which anything is left. */
  podUids(): string[];

  /** A process that cannot be started is no failure of this call: it gives a run with the exit reason `StartError`. */
  start(spec: RunSpec, signal: AbortSignal): Promise<Run>;
  /** Sends a signal to a run's first process, or with `SIGKILL` to all of them. */
  signal(runId: string, signal: string): void;
  /** Changes limits in place: of runs by their ids, and of their pod. */
  resize(podUid: string, podLimits: Limits, runs: readonly Resize[]): Promise<void>;
  /** What a pod, or one of its runs, uses. */
  usage(podUid: string, runId?: string): Usage;
  statistics(podUid: string, runId?: string): Statistics;
  /** Undefined unless the pod has a link of its own. */
  traffic(podUid: string): Traffic | undefined;

  exec(runId: string, command: readonly string[], console: Console): Promise<number>;
  attach(runId: string, console: Console): Promise<void>;
  /** Connects to a port on the pod's loopback address. */
  connect(podUid: string, port: number): Promise<Socket>;
  logPath(runId: string): string;
  /** Holds what a running container has written over its image. */
  writableLayerPath(runId: string): string;
}

/** What has passed over a pod's link. */
export interface Traffic extends Readonly<
  Record<"receive" | "transmit", Record<"bytes" | "packets" | "errors" | "dropped", number>>
> {
  readonly link: string;
}

export interface Resize {
  readonly runId: string;
  readonly limits: Limits;
  readonly resources?: ResourceRequirements;
}

/** Resolves when a run has ended, or as soon as the signal aborts. */
export function untilEnded({ runs }: Pick<Runtime, "runs">, runId: string, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const check = (): void => {
      const run = runs.get(runId);
      if (run && !run.exit && !signal?.aborted) return;
      unsubscribe();
      signal?.removeEventListener("abort", check);
      resolve();
    };
    const unsubscribe = runs.subscribe((key) => key === runId && check());
    signal?.addEventListener("abort", check);
    check();
  });
}
