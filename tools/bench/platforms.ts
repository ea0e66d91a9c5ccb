// The two clusters under measurement, behind one interface.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { HttpSettings } from "../../src/client/http.ts";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { dialFrom } from "../../src/linux/sockets.ts";

const run = promisify(execFile);

export interface Running {
  readonly http: HttpSettings;
  /** Every process of the cluster, and no other, has this in the path of its cgroup. */
  readonly cgroup: string;
}

export interface Platform {
  readonly name: string;
  /** Starts an empty cluster in `dir`, imports the image, and returns when a pod can be created. */
  start(dir: string, imageArchive: string): Promise<Running>;
  remove(dir: string): Promise<unknown>;
}

async function connect(dir: string, networkNamespace?: string): Promise<HttpSettings> {
  return { ...(await readKubeconfig(join(dir, "kubeconfig"))), dial: dialFrom(networkNamespace), userAgent: "bench" };
}

export const underway: Platform = {
  name: "Underway",
  async start(dir, imageArchive) {
    await run("bin/underway", ["up", "--dir", dir]);
    await run("bin/underway", ["image", "load", "--dir", dir, imageArchive]);
    return { http: await connect(dir), cgroup: new ClusterDir(dir).cgroupName() };
  },
  remove: (dir) => run("bin/underway", ["delete", "--dir", dir]),
};

export const upstream: Platform = {
  name: "Upstream",
  async start(dir) {
    await run("tools/peer/upstream", ["up", dir]); // It imports an image of the same content by itself.
    const init = readFileSync(join(dir, "state", "init"), "utf8").trim();
    const cgroup = `upstream-${createHash("sha256").update(`${dir}\n`).digest("hex").slice(0, 8)}`;
    return { http: await connect(dir, `/proc/${init}/ns/net`), cgroup };
  },
  remove: (dir) => run("tools/peer/upstream", ["down", dir]),
};
