import { libc } from "./libc.ts";

const O_CLOEXEC = 0o2_000_000;
const pipe2 = libc<[ends: Buffer, flags: number]>("int pipe2(void *, int)");

/** The descriptors of a real pipe. What Node calls a child's pipe is a socket, which cannot be opened as `/dev/stdout`. */
export function openPipe(): { readonly reading: number; readonly writing: number } {
  const ends = new Int32Array(2);
  pipe2.call("for a child", Buffer.from(ends.buffer), O_CLOEXEC);
  return { reading: ends[0] ?? -1, writing: ends[1] ?? -1 };
}
