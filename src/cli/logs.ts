import { setTimeout as delay } from "node:timers/promises";
import type { ClusterDir } from "../cluster/directory.ts";
import { LogReader } from "../cluster/log-reader.ts";
import { componentNames, readSettings } from "../cluster/settings.ts";
import { fieldsOfLine, quotedPairs } from "../model/log-lines.ts";
import { escapeControls } from "../model/terminal.ts";
import { print } from "./output.ts";

const FOLLOW_EVERY_MS = 200;

interface Options {
  readonly output: "text" | "json";
  readonly tail?: number;
}

export async function logs(
  dir: ClusterDir,
  options: Options & { follow?: boolean },
  ...asked: string[]
): Promise<void> {
  const known = componentNames(readSettings(dir));
  const unknown = asked.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`There is no component "${unknown}"; choose from ${known.join(", ")}.`);
  let isUnread = false;
  process.stdout.on("error", () => (isUnread = true));
  const until = (): boolean => !options.follow || isUnread || !dir.holdsCluster();
  await printLogs(dir, asked.length > 0 ? asked : known, { ...options, until });
}

/** Prints the components' lines in order of time, and then the new ones until told to stop. */
export async function printLogs(
  dir: ClusterDir,
  components: readonly string[],
  { output, tail, since = "", until }: Options & { readonly since?: string; until(): boolean },
): Promise<void> {
  const sources = components.map((name) => entriesOf(name, new LogReader(dir.log(name))));
  for (let limit = tail ?? Infinity; ; limit = Infinity) {
    const entries = sources
      .flatMap((next) => next())
      .filter(({ time }) => time >= since)
      .toSorted((a, b) => Number(a.time > b.time) - Number(a.time < b.time));
    for (const entry of entries.slice(Math.max(0, entries.length - limit))) {
      print(escapeControls(output === "json" ? JSON.stringify(entry) : asText(entry)));
    }
    if (until()) return;
    await delay(FOLLOW_EVERY_MS);
  }
}

interface Entry {
  readonly time: string;
  readonly component: string;
  readonly level: string;
  readonly message: string;
}

/** A line that is not ours, such as the runtime's last words, takes the time of the line before it. */
function entriesOf(component: string, reader: LogReader): () => Entry[] {
  let time = "";
  return () =>
    reader.newLines().map((line) => {
      const fields = fieldsOfLine(line);
      if (typeof fields["time"] === "string") time = fields["time"];
      return { level: "error", message: line, ...fields, time, component };
    });
}

function asText({ time, component, level, message, ...fields }: Entry): string {
  return [time, component, level, message, ...quotedPairs(fields)].join(" ");
}
