// What the agent itself may hand out: capabilities and devices.
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isRootless } from "../../linux/rootless.ts";
import type { SecurityContext } from "../../model/generated/core-v1.ts";
import { ConfigError } from "./runtime.ts";

/** In the order of their bits. */
const CAPABILITIES = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
  NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT
  SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
  MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`;

const DEFAULT_CAPABILITIES = `CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE NET_RAW
  SYS_CHROOT MKNOD AUDIT_WRITE SETFCAP`;

/** The most that any container of this agent can have. */
export interface Bounds {
  /** Names without `CAP_`. */
  readonly capabilities: readonly string[];
  /** Lowering the score below the agent's own takes CAP_SYS_RESOURCE. */
  readonly lowestOomScoreAdjustment: number;
}

export function ownBounds(): Bounds {
  const mask = BigInt(`0x${/^CapBnd:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? 0}`);
  const capabilities = CAPABILITIES.split(/\s+/).filter((_, bit) => (mask >> BigInt(bit)) & 1n);
  const ownScore = Number(readFileSync("/proc/self/oom_score_adj", "utf8"));
  const mayLower = capabilities.includes("SYS_RESOURCE") && !isRootless;
  return { capabilities, lowestOomScoreAdjustment: mayLower ? -1000 : ownScore };
}

/** With `CAP_`. `ALL` is applied first, so that single names make exceptions to it; of those, a drop wins. */
export function capabilitiesOf({ privileged, capabilities }: SecurityContext, bounds: Bounds): string[] {
  const named = (names: string[] = []): string[] => names.map((name) => name.toUpperCase().replace(/^CAP_/, ""));
  const [add, drop] = privileged ? [["ALL"], []] : [named(capabilities?.add), named(capabilities?.drop)];
  const known = CAPABILITIES.split(/\s+/);
  const unknown = add.find((name) => name !== "ALL" && !known.includes(name));
  if (unknown !== undefined) throw new ConfigError(`unknown capability ${JSON.stringify(unknown)} to add`);
  const base = drop.includes("ALL") ? [] : add.includes("ALL") ? known : DEFAULT_CAPABILITIES.split(/\s+/);
  return bounds.capabilities
    .filter((name) => (base.includes(name) || add.includes(name)) && !drop.includes(name))
    .map((name) => `CAP_${name}`);
}

/** A container has its own of these. */
const PRIVATE_DEVICES = ["pts", "ptmx", "shm", "mqueue", "console", "fd"];

/** The machine's devices in OCI form, for a privileged container. */
export function hostDevices(dir = "/dev"): object[] {
  return readdirSync(dir).flatMap((name) => {
    const path = join(dir, name);
    const stats = PRIVATE_DEVICES.includes(name) ? undefined : lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory()) return hostDevices(path);
    if (!stats?.isBlockDevice() && !stats?.isCharacterDevice()) return [];
    const { rdev, mode, uid, gid } = stats;
    const [major, minor] = [(rdev >>> 8) & 0xfff, (rdev & 0xff) | ((rdev >>> 12) & 0xfff00)];
    return [{ path, type: stats.isBlockDevice() ? "b" : "c", major, minor, fileMode: mode & 0o777, uid, gid }];
  });
}
