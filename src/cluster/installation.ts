// A process loads most of its code on first use, so it cannot go on for long once its installation has been replaced.
import { createHash } from "node:crypto";
import { type Stats, statSync, watchFile } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { run } from "../linux/run.ts";
import { type Log, messageOf } from "../model/log.ts";

const LOOK_EVERY_MS = 2000;
const DIST = fileURLToPath(new URL(".", import.meta.url));
/** The hash of each program file, by its name. The build writes it last, and only if it has changed. */
const CONTENTS = join(DIST, "contents.json");

/** The same release counts too when it is installed again: an import that failed meanwhile would stay failed. */
const identityOf = (stats: Stats | undefined): string => `${stats?.ino} ${stats?.birthtimeMs} ${stats?.mtimeMs}`;

/** Calls back once the installation has been replaced, and the new one is whole. */
export function whenReplaced(log: Log, callback: () => void): void {
  const own = identityOf(statSync(CONTENTS, { throwIfNoEntry: false }));
  let isNoticed = false;
  watchFile(CONTENTS, { interval: LOOK_EVERY_MS, persistent: false }, (stats) => {
    if (isNoticed || identityOf(stats.ino === 0 ? undefined : stats) === own) return;
    isNoticed = true;
    void untilWhole(log).then(callback);
  });
}

async function untilWhole(log: Log): Promise<void> {
  for (let tries = 0; ; tries++) {
    try {
      return await requireWhole();
    } catch (error) {
      if (tries === 0)
        log.warn("Underway's installation has changed, and is not whole yet", { error: messageOf(error) });
      await delay(LOOK_EVERY_MS);
    }
  }
}

async function requireWhole(): Promise<void> {
  const hashes = JSON.parse(await readFile(CONTENTS, "utf8")) as Record<string, string>;
  for (const [name, hash] of Object.entries(hashes)) {
    const bytes = await readFile(join(DIST, name));
    if (createHash("sha256").update(bytes).digest("hex") !== hash) throw new Error(`${name} is not of this release`);
  }
  const { dependencies } = JSON.parse(await readFile(join(DIST, "../package.json"), "utf8")) as {
    dependencies: object;
  };
  // Here the old addons are loaded, so only another process can try the new ones.
  const loadAddons = "for (const name of process.argv.slice(1)) require(name)";
  await run(process.execPath, ["--eval", loadAddons, ...Object.keys(dependencies)], { cwd: DIST });
}
