import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { isRootless } from "../linux/rootless.ts";
import { messageOf } from "../model/log.ts";
import type { ControllerDriver, ControllerEnvironment, Driver, NodeDriver, NodeEnvironment } from "./driver.ts";

export const localDriver: Driver = {
  name: "local.underway.dev",
  className: "local",
  capabilities: {
    accessModes: ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"],
    needsAttachment: false,
    unpublishFences: false,
    boundToNode: true,
    expandsOnNode: false,
  },
  openController: async () => (await import("./local/driver.ts")).localController,
  openNode: async ({ dir }) => (await import("./local/driver.ts")).localNode(dir),
};

export const blockDriver: Driver = {
  name: "block.underway.dev",
  className: "block",
  capabilities: {
    accessModes: ["ReadWriteOnce", "ReadWriteOncePod"],
    needsAttachment: true,
    unpublishFences: true,
    boundToNode: false,
    expandsOnNode: true,
    attachLimit: 128,
  },
  openController: async (environment) => (await import("./block/controller.ts")).openBlockController(environment),
  openNode: async (environment) => (await import("./block/node.ts")).blockNode(environment),
};

export const glusterDriver: Driver = {
  name: "glusterfs.underway.dev",
  capabilities: {
    accessModes: ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"],
    needsAttachment: false,
    unpublishFences: false,
    boundToNode: false,
    expandsOnNode: false,
  },
  openController: async (environment) => (await import("./glusterfs/controller.ts")).glusterController(environment),
  openNode: async (environment) => (await import("./glusterfs/node.ts")).glusterNode(environment),
};

export const builtInDrivers: readonly Driver[] = [localDriver, blockDriver, glusterDriver];

/** One side of every driver, as a process has it. */
export interface Drivers<Side> {
  readonly all: readonly Driver[];
  named(name: string | undefined): Driver | undefined;
  open(name: string): Promise<Side>;
}

/** Each driver gets a directory of its own below the environment's. */
export function controllerDrivers(environment: ControllerEnvironment, all = builtInDrivers): Drivers<ControllerDriver> {
  const drivers = lazily(all, environment.dir, (driver, dir) => driver.openController({ ...environment, dir }));
  // Nobody asks again for an attachment that exists, so a driver that may have some to serve is opened unasked.
  for (const { name, capabilities } of all) {
    if (!capabilities.needsAttachment || !existsSync(join(environment.dir, name))) continue;
    drivers.open(name).catch((error: unknown) => {
      environment.log.error("cannot open a storage driver", { driver: name, error: messageOf(error) });
    });
  }
  return drivers;
}

export function nodeDrivers(environment: NodeEnvironment, all = builtInDrivers): Drivers<NodeDriver> {
  return lazily(all, environment.dir, (driver, dir) => driver.openNode({ ...environment, dir }));
}

function lazily<Side>(
  all: readonly Driver[],
  parent: string,
  openSide: (driver: Driver, dir: string) => Promise<Side>,
): Drivers<Side> {
  const opened = new Map<string, Promise<Side>>();
  const named = (name: string | undefined): Driver | undefined => all.find((driver) => driver.name === name);
  const openAfresh = async (name: string): Promise<Side> => {
    const driver = named(name);
    if (!driver) throw new Error(`there is no storage driver called ${name}`);
    if (isRootless && driver !== localDriver)
      throw new Error(`${name} needs a cluster that runs as root; use the storage class ${localDriver.className}`);
    const dir = join(parent, driver.name);
    await mkdir(dir, { recursive: true, mode: 0o700 });
    return openSide(driver, dir);
  };
  const open = (name: string): Promise<Side> => {
    let side = opened.get(name);
    if (!side) {
      opened.set(name, (side = openAfresh(name)));
      side.catch(() => opened.delete(name));
    }
    return side;
  };
  return { all, named, open };
}
