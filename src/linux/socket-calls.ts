// The socket calls and constants that this folder shares. The numbers are the same on x64 and arm64.
import { closeSync } from "node:fs";
import { envoyTo } from "./envoy.ts";
import { libc } from "./libc.ts";
import { inNamespace } from "./namespaces.ts";

export const Family = { unix: 1, ipv4: 2, ipv6: 10, netlink: 16 } as const;
export const SocketType = { stream: 1, datagram: 2, raw: 3, packets: 5 } as const;

export const SOCK_NONBLOCK = 0x800;
export const SOCK_CLOEXEC = 0x80000;

const socket = libc<[family: number, type: number, protocol: number]>("int socket(int, int, int)");
const setsockopt = libc<[fd: number, level: number, name: number, value: Buffer, length: number]>(
  "int setsockopt(int, int, int, const void *, unsigned int)",
);

export const bind = libc<[fd: number, address: Buffer, length: number]>("int bind(int, const void *, unsigned int)");
export const connect = libc<[fd: number, address: Buffer, length: number]>(
  "int connect(int, const void *, unsigned int)",
);
export const send = libc<[fd: number, data: Buffer, length: number, flags: number]>(
  "long send(int, const void *, size_t, int)",
);
export const recv = libc<[fd: number, into: Buffer, length: number, flags: number]>(
  "long recv(int, void *, size_t, int)",
);

/** Opens a non-blocking socket in a network namespace, where it then stays, and closes it if `prepare` throws. */
export function openSocket(
  namespacePath: string | undefined,
  { family, type, protocol = 0 }: { readonly family: number; readonly type: number; readonly protocol?: number },
  prepare: (fd: number) => void,
): number {
  const subject = `of family ${family}`;
  const kind = [family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol] as const;
  const fd =
    envoyTo(namespacePath)?.(subject, { enter: namespacePath, socket: kind }) ??
    inNamespace("net", namespacePath, () => socket.call(subject, ...kind));
  try {
    prepare(fd);
    return fd;
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

export function enableOption(fd: number, level: number, name: number): void {
  setsockopt.call(`option ${level}/${name}`, fd, level, name, Buffer.of(1, 0, 0, 0), 4);
}
