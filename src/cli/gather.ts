import { existsSync, mkdirSync, readdirSync } from "node:fs";
import manifest from "../../package.json" with { type: "json" };
import { messageOf } from "../model/log.ts";
import { shell } from "../model/shell.ts";
import { gather as writeTree } from "../why/gather.ts";
import { type Connection, withCluster } from "../why/read/live.ts";
import { printable } from "../why/text.ts";
import { count } from "../why/wording.ts";
import { accessOf, type AccessOptions } from "./access.ts";
import { print, say } from "./output.ts";

export async function gather(
  given: string | undefined,
  options: AccessOptions & { namespace?: string },
): Promise<void> {
  const dir = given ?? `must-gather.local.${new Date().toISOString().replaceAll(/\D/g, "").slice(0, 14)}`;
  if (existsSync(dir) && readdirSync(dir).length > 0) throw new Error(`${dir} is not empty; name a new folder.`);
  try {
    await withCluster(accessOf(options), (connection) => {
      // Logs and ConfigMaps are not for every user of this machine.
      mkdirSync(dir, { recursive: true, mode: 0o700 });
      return gatherInto(dir, connection, options.namespace);
    });
  } catch (cause) {
    throw new Error(printable(messageOf(cause)), { cause });
  }
  say(`To read it: ${shell`underway why --from ${dir}`}`);
  print(dir);
}

export async function gatherInto(dir: string, { client, served }: Connection, namespace?: string): Promise<void> {
  const { objects, logs, skipped } = await writeTree({ client, served, dir, namespace, version: manifest.version });
  const missed = skipped.length > 0 ? `; skipped.txt names ${skipped.length} that could not be read` : "";
  say(`Gathered ${count(objects, "object")} and ${count(logs, "log")}${missed}.`);
}
