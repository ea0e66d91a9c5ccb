// The way out for pods without root: slirp4netns, which turns the fabric's packets into the user's own connections.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, closeSync, constants, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { run } from "../../linux/run.ts";
import type { ClusterDir } from "../directory.ts";
import { FABRIC_TABLE, UPLINK } from "../egress.ts";
import { findProgram, searchPath } from "../programs.ts";
import { groupOf } from "./groups.ts";

const TUN = "/dev/net/tun";
/** No node can have this name. */
const GROUP = "_egress";
const OPTIONS = [
  "--configure",
  "--cidr=100.65.0.0/24",
  "--disable-host-loopback",
  "--disable-dns",
  "--netns-type=path",
];

/** Why it cannot run, with the remedy. */
export function slirpProblem(): string | undefined {
  if (!findProgram("slirp4netns")) return "slirp4netns is not installed (apt-get install slirp4netns)";
  try {
    accessSync(TUN, constants.R_OK | constants.W_OK);
    return undefined;
  } catch {
    return `${TUN} is missing or closed to this user (sudo modprobe tun; sudo chmod 666 ${TUN})`;
  }
}

export function hasSlirp(dir: ClusterDir): boolean {
  return groupOf(dir).child(GROUP).processes().length > 0;
}

/** Safe to repeat. It ends with the cluster's other processes. Resolves to a warning if pods are left without a way out. */
export async function openSlirp(dir: ClusterDir, fabric: string): Promise<string | undefined> {
  if (hasSlirp(dir)) return undefined;
  const problem = slirpProblem() ?? (await start(dir, fabric));
  return problem && `Pods have no way out of the cluster: ${problem}`;
}

async function start(dir: ClusterDir, fabric: string): Promise<string | undefined> {
  const env = { PATH: searchPath() };
  await run("nsenter", [`--net=${fabric}`, "nft", "-f", "-"], { input: FABRIC_TABLE, env });
  const logFile = join(dir.run, "slirp4netns.log");
  const log = openSync(logFile, "w");
  const args = [...OPTIONS, "--ready-fd=3", fabric, UPLINK];
  const child = spawn("slirp4netns", args, { cwd: "/", detached: true, env, stdio: ["ignore", "ignore", log, "pipe"] });
  closeSync(log);
  await once(child, "spawn");
  groupOf(dir)
    .child(GROUP)
    .note(child.pid ?? 0);
  child.unref();
  const report = child.stdio[3] as Readable;
  await once(report, "readable");
  const isReady = report.read() !== null;
  report.destroy();
  return isReady ? undefined : `slirp4netns failed: ${readFileSync(logFile, "utf8").trim().replaceAll("\n", "; ")}`;
}
