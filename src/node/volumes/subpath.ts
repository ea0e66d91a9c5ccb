import { constants, type FileHandle, mkdir, open, realpath, stat, chmod } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { O_PATH } from "../../linux/files.ts";
import { hasCode } from "../../linux/libc.ts";

export function pathOfHandle({ fd }: FileHandle): string {
  return `/proc/self/fd/${fd}`;
}

/**
 * Opens a path inside a volume, making it as a directory if it is missing. Links that stay inside are followed.
 * The pod's running containers can change the volume at any moment, so the resolved path is then walked again from
 * handle to handle, following no link; and the caller mounts the handle, never the path.
 */
export async function openSubPath(volume: string, subPath: string): Promise<FileHandle> {
  const root = await realpath(volume);
  const parts = relative(root, await resolveExisting(join(root, subPath)))
    .split("/")
    .filter(Boolean);
  if (parts[0] === "..") throw new Error("it leads out of the volume");
  const mode = (await stat(root)).mode & 0o7777;
  let handle = await open(root, O_PATH);
  try {
    for (const part of parts) {
      const parent = handle;
      const path = `${pathOfHandle(parent)}/${part}`;
      const isNew = await makeDirectory(path);
      handle = await open(path, O_PATH | constants.O_NOFOLLOW | (isNew ? constants.O_DIRECTORY : 0));
      await parent.close();
      if ((await handle.stat()).isSymbolicLink()) throw new Error(`${part} is a link that leads nowhere in the volume`);
      if (isNew) await chmod(pathOfHandle(handle), mode);
    }
    return handle;
  } catch (error) {
    await handle.close();
    throw error;
  }
}

/** Resolves the links in as much of the path as exists. */
async function resolveExisting(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw error;
    return join(await resolveExisting(dirname(path)), basename(path));
  }
}

/** Resolves to false if something has that name already. */
async function makeDirectory(path: string): Promise<boolean> {
  try {
    await mkdir(path);
    return true;
  } catch (error) {
    if (hasCode(error, "EEXIST")) return false;
    throw error;
  }
}
