import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";

export interface PodName {
  readonly namespace: string;
  readonly pod: string;
}

export interface ContainerName extends PodName {
  readonly container: string;
}

export interface TerminalSize {
  readonly width: number;
  readonly height: number;
}

/** A client's end of an exec or attach. The session writes to the outputs but leaves it to the caller to end them. */
export interface Console {
  readonly stdin?: Readable;
  readonly stdout?: Writable;
  readonly stderr?: Writable;
  readonly tty: boolean;
  readonly resizes?: AsyncIterable<TerminalSize>;
  /** Aborts when the client goes away. */
  readonly signal: AbortSignal;
}

/** What an agent's HTTP endpoints need of its pods. Something missing or not running is thrown as a StatusError. */
export interface Workloads {
  /** Resolves to the command's exit code, once all of its output is written. */
  exec(target: ContainerName, command: readonly string[], console: Console): Promise<number>;
  /** Resolves when the container ends or the client leaves. */
  attach(target: ContainerName, console: Console): Promise<void>;
  /** Connects to a port on the loopback address of a pod. */
  connect(target: PodName, port: number): Promise<Socket>;
  /**
   * The log of a container's latest run, or of the one before. The file is in CRI format, and becomes
   * `<path>.1` when it is rotated (older ones moving to `.2` and so on). `ended` resolves when nothing more will be written.
   */
  log(target: ContainerName, previous: boolean): { readonly path: string; readonly ended: Promise<void> };
}
