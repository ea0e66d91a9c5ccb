// Volumes that are directories on one node, named by their handles. Their size is recorded, not enforced.
import { existsSync } from "node:fs";
import { chmod, mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { run } from "../../linux/run.ts";
import type { ControllerDriver, NodeDriver } from "../driver.ts";

/** The node does all the work, so this side only names things. */
export const localController: ControllerDriver = {
  create({ name, capacityBytes, parameters }) {
    const [unknown] = Object.keys(parameters);
    if (unknown !== undefined) return Promise.reject(new Error(`the local driver has no parameter "${unknown}"`));
    return Promise.resolve({ handle: name, attributes: {}, capacityBytes });
  },
  delete: () => Promise.resolve(),
  expand: (_volume, capacityBytes) => Promise.resolve(capacityBytes),
};

const HANDLE = /^[a-z0-9][a-z0-9.-]*$/;
const LONGEST_REMOVAL_MS = 10 * 60_000;

export function localNode(dir: string): NodeDriver {
  const directoryOf = (handle: string): string => {
    if (!HANDLE.test(handle)) throw new Error(`"${handle}" is no handle of a local volume: it must be a plain name`);
    return join(dir, handle);
  };
  return {
    async stage({ volume }) {
      const path = directoryOf(volume.handle);
      if (volume.mountOptions.length > 0) throw new Error("a local volume takes no mount options");
      if (existsSync(path)) return path;
      // The directory appears with its mode. After that the mode is its pods' to change.
      const draft = join(dir, `.${volume.handle}`);
      await mkdir(draft, { recursive: true });
      await chmod(draft, 0o777);
      await rename(draft, path);
      return path;
    },
    unstage: () => Promise.resolve(),
    async delete(handle, signal) {
      await run("rm", ["-rf", "--one-file-system", directoryOf(handle)], { signal, timeoutMs: LONGEST_REMOVAL_MS });
    },
  };
}
