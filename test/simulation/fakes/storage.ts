// The servers behind the block and Gluster drivers. They refuse no second writer: that is for Underway to prevent.
import { type Clock, sleep } from "../../../src/model/clock.ts";
import type { ControllerDriver, Driver, NodeDriver } from "../../../src/storage/driver.ts";
import { directory, type Disk } from "./disk.ts";
import { Hang } from "./hang.ts";

const CALL_MS = 40;

/** One node's connection to one volume. While it lasts, the node can write. */
export interface Session {
  readonly handle: string;
  readonly node: string;
}

export class StorageServer {
  /** By handle. */
  readonly volumes = new Map();
  readonly sessions = new Set<Session>();
  readonly freeze = new Hang();
  /** Told of a volume that is deleted under a node that has it mounted. */
  onLoss = (_session: Session) => {};
  onConnect = () => {};
  #exports = 0;

  disconnect(isCut: (session: Session) => boolean): void {
    for (const session of this.sessions) if (isCut(session)) this.sessions.delete(session);
  }

  controller({ capabilities }: Driver, clock: Clock): ControllerDriver {
    const call = (signal, work) => this.freeze.pass(clock, CALL_MS, signal).then(work);
    const attaching = {
      publish: ({ handle }, node, signal) =>
        call(signal, () => {
          const { exports } = this.#volume(handle);
          exports.set(node, exports.get(node) ?? `export-${++this.#exports}`);
          return { export: exports.get(node) };
        }),
      unpublish: ({ handle }, node, signal) =>
        call(signal, () => {
          this.volumes.get(handle)?.exports.delete(node);
          this.disconnect((session) => session.handle === handle && session.node === node);
        }),
    };
    return {
      ...(capabilities.needsAttachment && attaching),
      create: ({ name: handle, capacityBytes, parameters }, signal) =>
        call(signal, () => {
          for (const unknown in parameters) throw new Error(`the driver has no parameter "${unknown}"`);
          if (!this.volumes.has(handle))
            this.volumes.set(handle, { root: directory(), sizeBytes: capacityBytes, exports: new Map() });
          return { handle, attributes: {}, capacityBytes };
        }),
      delete: ({ handle }, signal) =>
        call(signal, () => {
          for (const session of this.sessions) if (session.handle === handle) this.onLoss(session);
          this.volumes.delete(handle);
        }),
      expand: ({ handle }, sizeBytes, signal) => call(signal, () => (this.#volume(handle).sizeBytes = sizeBytes)),
    };
  }

  node({ capabilities }: Driver, clock: Clock, machine: { name: string; disk: Disk; unmounts: Hang }): NodeDriver {
    const { name: node, disk, unmounts } = machine;
    return {
      ...(capabilities.expandsOnNode && { expand: async () => true }),
      stage: async ({ volume: { handle }, path, publishContext }, signal) => {
        if (disk.mounts.has(path)) return path;
        await this.freeze.pass(clock, CALL_MS, signal);
        const { root, sizeBytes, exports } = this.#volume(handle);
        if (capabilities.needsAttachment && exports.get(node) !== publishContext.export)
          throw new Error(`${handle} is not exported to ${node}`);
        const session = { handle, node };
        this.sessions.add(session);
        this.onConnect();
        disk.mount(path, { root, sizeBytes, session });
        await sleep(clock, 1);
        return path;
      },
      unstage: async ({ path }, signal) => {
        // The client of a frozen server is ended first, which frees the processes that wait for it.
        if (this.freeze.isOn) this.sessions.delete(disk.mounts.get(path)?.session);
        await unmounts.pass(clock, CALL_MS, signal);
        this.sessions.delete(disk.mounts.get(path)?.session);
        disk.unmount(path);
        await sleep(clock, 1);
      },
    };
  }

  #volume(handle: string) {
    if (!this.volumes.has(handle)) throw new Error(`there is no volume ${handle}`);
    return this.volumes.get(handle);
  }
}
