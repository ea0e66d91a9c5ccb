// Copies of open descriptors, for sockets, which cannot be opened again through /proc.
import { closeSync } from "node:fs";
import { libc } from "./libc.ts";

/** The same on every architecture. */
const PIDFD_OPEN = 434;
const PIDFD_GETFD = 438;
const F_DUPFD_CLOEXEC = 1030;

const syscall = libc<[number: number, a: number, b: number, c: number]>("long syscall(long, long, long, long)");
const fcntl = libc<[fd: number, command: number, least: number]>("int fcntl(int, int, int)");

export function duplicate(fd: number): number {
  return fcntl.call(`descriptor ${fd}`, fd, F_DUPFD_CLOEXEC, 0);
}

export function duplicateFrom(pid: number, fd: number): number {
  const pidFd = syscall.call(`pidfd_open of process ${pid}`, PIDFD_OPEN, pid, 0, 0);
  try {
    return syscall.call(`pidfd_getfd of process ${pid}`, PIDFD_GETFD, pidFd, fd, 0);
  } finally {
    closeSync(pidFd);
  }
}
