import { readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../model/log.ts";
import type { SeccompProfile } from "../../model/generated/core-v1.ts";
import { ConfigError } from "./runtime.ts";

const EPERM = 1;
const ENOSYS = 38;

/** Calls that no container gets: obsolete ones, and parts of the kernel that know no namespaces or are often exploited. */
const ALWAYS_REFUSED = `add_key keyctl request_key kexec_load kexec_file_load swapon swapoff userfaultfd uselib ustat sysfs
  _sysctl nfsservctl create_module get_kernel_syms query_module vm86 vm86old migrate_pages move_pages`;

/** Calls that a container gets only together with the capability. */
const REFUSED_WITHOUT: Readonly<Record<string, string>> = {
  SYS_ADMIN: `mount umount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree mount_setattr setns unshare
    sethostname setdomainname quotactl quotactl_fd fanotify_init lookup_dcookie`,
  "SYS_ADMIN BPF": "bpf",
  "SYS_ADMIN PERFMON": "perf_event_open",
  "SYS_ADMIN SYSLOG": "syslog",
  DAC_READ_SEARCH: "open_by_handle_at",
  SYS_BOOT: "reboot",
  SYS_MODULE: "init_module finit_module delete_module",
  SYS_NICE: "mbind set_mempolicy set_mempolicy_home_node",
  SYS_PACCT: "acct",
  SYS_PTRACE: "kcmp pidfd_getfd process_madvise",
  SYS_RAWIO: "iopl ioperm",
  SYS_TIME: "settimeofday stime clock_settime clock_settime64",
  SYS_TTY_CONFIG: "vhangup",
};

/** All of those that a capability opens in a user namespace: what it takes to make containers, and nothing of the machine's. */
const NAMESPACED = `mount umount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree mount_setattr setns
  unshare sethostname setdomainname kcmp pidfd_getfd`;

const CLONE_NEWUSER = 0x1000_0000;

/** The `seccomp` part of an OCI spec. Without a profile a container is unconfined, as upstream's default has it. */
export function seccompOf(
  profile: SeccompProfile | undefined,
  capabilities: readonly string[],
  profileDir: string,
  inUserNamespace = false,
): object | undefined {
  if (profile?.type === "RuntimeDefault") return defaultProfile(capabilities, inUserNamespace);
  if (profile?.type !== "Localhost") return undefined;
  const file = join(profileDir, profile.localhostProfile ?? "");
  try {
    return JSON.parse(readFileSync(file, "utf8")) as object;
  } catch (error) {
    throw new ConfigError(`cannot load seccomp profile ${JSON.stringify(file)}: ${messageOf(error)}`);
  }
}

function defaultProfile(capabilities: readonly string[], inUserNamespace: boolean): object {
  const words = (text: string): string[] => text.split(/\s+/);
  const holds = (anyOf: string): boolean => words(anyOf).some((name) => capabilities.includes(`CAP_${name}`));
  const refuse = (names: string[], errnoRet: number): object => ({ names, action: "SCMP_ACT_ERRNO", errnoRet });
  const canOpen = (call: string): boolean => !inUserNamespace || words(NAMESPACED).includes(call);
  const gated = Object.entries(REFUSED_WITHOUT).flatMap(([anyOf, calls]) =>
    words(calls).filter((call) => !(holds(anyOf) && canOpen(call))),
  );
  // Every other new namespace takes a capability already. The flags of clone3 cannot be inspected, and a C library that
  // is told it does not exist falls back to clone.
  const newUserNamespace = { index: 0, op: "SCMP_CMP_MASKED_EQ", value: CLONE_NEWUSER, valueTwo: CLONE_NEWUSER };
  const cloning = [{ ...refuse(["clone"], EPERM), args: [newUserNamespace] }, refuse(["clone3"], ENOSYS)];
  return {
    defaultAction: "SCMP_ACT_ALLOW",
    architectures: process.arch === "x64" ? ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"] : undefined,
    syscalls: [
      refuse([...words(ALWAYS_REFUSED), ...gated], EPERM),
      refuse(["io_uring_setup", "io_uring_enter", "io_uring_register"], ENOSYS),
      ...(holds("SYS_ADMIN") ? [] : cloning),
    ],
  };
}
