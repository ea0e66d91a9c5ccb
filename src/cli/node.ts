import { adminClient } from "../cluster/admin.ts";
import type { ClusterDir } from "../cluster/directory.ts";
import { fenceNode } from "../cluster/fence.ts";
import { isRunning } from "../cluster/lifecycle.ts";
import { addNode, killNode, setPartitioned, startNode } from "../cluster/nodes.ts";
import { readSettings, requireRole, SERVER } from "../cluster/settings.ts";
import { print, say } from "./output.ts";

export async function add(dir: ClusterDir, _options: unknown, name?: string): Promise<void> {
  print(`${await addNode(dir, name, say)} is ready.`);
}

export async function kill(dir: ClusterDir, _options: unknown, name: string): Promise<void> {
  await killNode(dir, name, say);
  print(`${name} is off, until "underway node start ${name}".`);
}

export async function start(dir: ClusterDir, _options: unknown, name: string): Promise<void> {
  await startNode(dir, name, say);
  print(`${name} is running.`);
}

export async function partition(dir: ClusterDir, _options: unknown, name: string): Promise<void> {
  await setPartitioned(dir, name, true, say);
  print(`${name} is cut off, until "underway node heal ${name}".`);
}

export async function heal(dir: ClusterDir, _options: unknown, name: string): Promise<void> {
  await setPartitioned(dir, name, false, say);
  print(`${name} is connected.`);
}

export async function fence(dir: ClusterDir, _options: unknown, name: string): Promise<void> {
  const settings = readSettings(dir);
  if (!isRunning(dir, settings))
    throw new Error('The cluster is not running; start it with "underway up" or "underway server".');
  if (settings.machine) requireRole(dir, settings, SERVER);
  const client = adminClient(dir, settings);
  try {
    print(await fenceNode(client, name));
  } finally {
    client.close();
  }
}
