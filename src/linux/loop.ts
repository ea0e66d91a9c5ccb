import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { hasCode, libc } from "./libc.ts";

const ioctl = libc<[fd: number, request: number, argument: Buffer | null]>("int ioctl(int, unsigned long, void *)");
const LOOP_CTL_GET_FREE = 0x4c82;
const LOOP_CONFIGURE = 0x4c0a;
/** The size of `struct loop_config`, and where its fields are. */
const Config = { size: 304, fd: 0, blockSize: 4, flags: 60 } as const;
const AUTOCLEAR = 4;
const DIRECT_IO = 16;
const MOST_TRIES = 100;

/**
 * Makes a file a block device, with no cache between the two, for the length of `use`. The kernel frees the device when
 * its last user has gone, so a mount made meanwhile keeps it, and no crash leaks it.
 */
export function withLoopDevice<T>(file: string, use: (device: string) => Promise<T>): Promise<T> {
  return withOpen(file, constants.O_RDWR | constants.O_DIRECT, async (backing) => {
    const config = Buffer.alloc(Config.size);
    config.writeUInt32LE(backing.fd, Config.fd);
    config.writeUInt32LE(512, Config.blockSize);
    config.writeUInt32LE(AUTOCLEAR | DIRECT_IO, Config.flags);
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const device = `/dev/loop${await freeNumber()}`;
      const outcome = await withOpen(device, constants.O_RDWR, async ({ fd }) =>
        (await configure(device, fd, config)) ? { value: await use(device) } : undefined,
      );
      if (outcome) return outcome.value;
    }
    throw new Error("other programs took every free loop device first");
  });
}

function freeNumber(): Promise<number> {
  const control = "/dev/loop-control";
  return withOpen(control, constants.O_RDWR, ({ fd }) => ioctl.callOffLoop(control, fd, LOOP_CTL_GET_FREE, null));
}

/** False if another program has taken the device since it was found free. */
async function configure(device: string, fd: number, config: Buffer): Promise<boolean> {
  try {
    await ioctl.callOffLoop(device, fd, LOOP_CONFIGURE, config);
    return true;
  } catch (error) {
    if (hasCode(error, "EBUSY")) return false;
    throw error;
  }
}

async function withOpen<T>(path: string, flags: number, use: (file: FileHandle) => Promise<T>): Promise<T> {
  const file = await open(path, flags);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}
