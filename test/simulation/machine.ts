import { Disk } from "./fakes/disk.ts";
import { Hang } from "./fakes/hang.ts";
import { ImageShelf } from "./fakes/images.ts";
import { Containers } from "./fakes/runtime.ts";
import type { StorageServer } from "./fakes/storage.ts";
import { Link } from "./link.ts";
import { Process, type Timeline } from "./timeline.ts";

/** What outlives the server's or an agent's process. */
export class Machine {
  readonly disk = new Disk();
  readonly images = new ImageShelf();
  readonly unmounts = new Hang();
  readonly name: string;
  readonly storage: StorageServer;
  readonly containers: Containers;
  readonly link: Link;
  /** Its server or its agent. */
  process?: Process;
  isOn = true;
  /** How far its time of day is ahead. */
  skewMs = 0;
  /** This many of the next sandboxes fail to get their network. */
  brokenSandboxes = 0;

  constructor(name: string, timeline: Timeline, storage: StorageServer, server) {
    this.name = name;
    this.storage = storage;
    this.link = new Link(server);
    const { clock } = new Process(`${name}'s kernel`, timeline, this);
    this.containers = new Containers(clock, () => timeline.random.bytes(6).toString("hex"));
    this.containers.isStuck = ({ mounts }) => mounts.some(({ source }) => this.hangsAt(source));
    this.disk.writes.mkdirSync("/etc");
  }

  hangsAt(path: string): boolean {
    return this.storage.freeze.isOn && this.storage.sessions.has(this.disk.mountOf(path)?.session);
  }

  losePower(): void {
    this.isOn = false;
    this.process?.kill();
    this.containers.losePower();
    this.storage.disconnect(({ node }) => node === this.name);
    for (const path of [...this.disk.mounts.keys()].toReversed()) this.disk.unmount(path);
  }
}
