// The process that owns a cluster of `startCluster`, and deletes it when it is told to or when its parent has gone.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ClusterOptions } from "../../../types/index.d.ts";
import { isRootless } from "../../linux/rootless.ts";
import { messageOf } from "../../model/log.ts";
import { type AdminAccess, adminAccess } from "../admin.ts";
import { readCredentials } from "../credentials.ts";
import { ClusterDir } from "../directory.ts";
import type { Report } from "./index.ts";

const options = JSON.parse(process.argv[2] ?? "{}") as ClusterOptions;
const hasContainers = options.containers ?? true;
const unwanted = new AbortController();
for (const event of ["message", "disconnect", "SIGTERM"]) process.on(event, () => unwanted.abort());
if (!process.connected) unwanted.abort();

const report = (message: Report): Promise<unknown> => new Promise((resolve) => process.send?.(message, resolve));
const say = (): void => {};

async function startWithContainers(dir: ClusterDir): Promise<AdminAccess> {
  const { nodes, profile, offline, images = [] } = options;
  const [{ up }, { loadImageArchive }] = await Promise.all([
    import("../lifecycle.ts"),
    import("../../node/images/load.ts"),
  ]);
  if (isRootless) await (await import("../rootless/inside.ts")).settleCommand(dir);
  const settings = await up(dir, { nodes, profile, offline }, say, unwanted.signal);
  for (const image of images) await loadImageArchive(dir.images, image, say);
  return adminAccess(settings, readCredentials(dir));
}

async function start(dir: ClusterDir): Promise<AdminAccess> {
  if (hasContainers) return startWithContainers(dir);
  return (await import("./without-containers.ts")).startWithoutContainers(dir, options, unwanted.signal);
}

async function keep(): Promise<void> {
  const dir = new ClusterDir(mkdtempSync(join(tmpdir(), "underway-")));
  try {
    const { server, caCert: ca, cert, key } = await start(dir);
    await report({ started: { dir: dir.path, kubeconfig: dir.kubeconfig, server, tls: { ca, cert, key } } });
    if (!unwanted.signal.aborted) await once(unwanted.signal, "abort");
  } finally {
    if (hasContainers && dir.holdsCluster()) await (await import("../lifecycle.ts")).destroy(dir, say);
    rmSync(dir.path, { recursive: true, force: true });
  }
}

/** An ordinary user's keeper runs again in a user namespace, and this one only passes messages on. Resolves to its exit code. */
async function keepWithoutRoot(): Promise<number> {
  const { runAgainInside } = await import("../rootless/enter.ts");
  let reported: Promise<unknown> | undefined;
  const converse = (keeper: ChildProcess): void => {
    const stop = (): void => void keeper.send("stop", () => {});
    keeper.on("message", (message: Report) => (reported = report(message)));
    if (unwanted.signal.aborted) stop();
    else unwanted.signal.addEventListener("abort", stop);
  };
  const code = await runAgainInside(undefined, { launches: true, converse });
  await reported;
  return code;
}

try {
  if (hasContainers && process.platform === "linux" && process.geteuid?.() !== 0) process.exit(await keepWithoutRoot());
  await keep();
  process.exit(0);
} catch (error) {
  await report({ failure: messageOf(error) });
  process.exit(1);
}
