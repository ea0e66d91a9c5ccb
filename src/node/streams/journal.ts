// The agent's own log, in the place and the form of the journal that `oc adm node-logs` asks for.
import { runInNewContext } from "node:vm";
import { fieldsOfLine, quotedPairs } from "../../model/log-lines.ts";
import { messageOf } from "../../model/log.ts";
import { badRequest } from "../../model/status.ts";
import { escapeControls } from "../../model/terminal.ts";

/** The agent does the work of all of these. */
const UNITS = /^(kubelet|crio|underway(-agent)?)(\.service)?$/;
const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
/** A pattern that backtracks for ever must not stop the heartbeat. */
const SEARCH_LIMIT_MS = 2000;

interface Entry {
  readonly atMs: number;
  readonly text: string;
}

/** `lines` are those of the log file. */
export function journal(lines: readonly string[], node: string, query: URLSearchParams, nowMs: number): string {
  const output = query.get("output") || "short-precise";
  const format = formatOf(output, node);
  const units = [...query.getAll("unit"), ...query.getAll("query")];
  const sinceMs = timeOf("since", query, nowMs) ?? -Infinity;
  const untilMs = timeOf("until", query, nowMs) ?? Infinity;
  const tail = Number(query.get("tail") ?? query.get("tailLines") ?? 0);
  if (!Number.isInteger(tail) || tail < 0) throw badRequest("tail must be a whole number");
  if (Number(query.get("boot") ?? 0) !== 0)
    throw badRequest("the log is not divided by boots; use --since and --until");

  const entries = units.length > 0 && !units.some((unit) => UNITS.test(unit)) ? [] : entriesOf(lines);
  const found = matching(
    entries.filter(({ atMs }) => atMs >= sinceMs && atMs <= untilMs),
    query,
  ).slice(-tail);
  return found.length > 0 ? found.map((entry) => `${escapeControls(format(entry))}\n`).join("") : "-- No entries --\n";
}

/** A line that is no JSON, such as Node's last words, takes the time of the one before it. */
function entriesOf(lines: readonly string[]): Entry[] {
  let atMs = 0;
  return lines.map((line) => {
    const { time, level, message, ...fields } = fieldsOfLine(line);
    if (typeof time !== "string") return { atMs, text: line };
    atMs = Date.parse(time) || atMs;
    return { atMs, text: [level, message, ...quotedPairs(fields)].join(" ") };
  });
}

function timeOf(name: string, query: URLSearchParams, nowMs: number): number | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  const [, amount, unit = ""] = /^([+-]\d+)([smhd])$/.exec(text) ?? [];
  if (amount) return nowMs + Number(amount) * (UNIT_MS[unit] ?? 0);
  const atMs = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(/ [\d:.]+$/.test(text) ? `${text}Z` : text) : NaN;
  if (Number.isNaN(atMs)) throw badRequest(`${name} must be like -10m, or like "2026-01-02 15:04:05" in UTC`);
  return atMs;
}

function matching(entries: Entry[], query: URLSearchParams): Entry[] {
  const source = query.get("grep") ?? query.get("pattern");
  if (!source) return entries;
  try {
    const pattern = new RegExp(source, query.get("case-sensitive") === "false" ? "i" : "");
    const search = (): Entry[] => entries.filter(({ text }) => pattern.test(text));
    return runInNewContext("search()", { search }, { timeout: SEARCH_LIMIT_MS }) as Entry[];
  } catch (error) {
    throw badRequest(`cannot search for that pattern: ${messageOf(error)}`);
  }
}

function formatOf(output: string, node: string): (entry: Entry) => string {
  const after = (stamp: (atMs: number) => string) => (entry: Entry) =>
    `${stamp(entry.atMs)} ${node} kubelet: ${entry.text}`;
  switch (output) {
    case "cat":
      return ({ text }) => text;
    case "json":
      return ({ atMs, text }) => JSON.stringify({ __REALTIME_TIMESTAMP: `${atMs}000`, _HOSTNAME: node, MESSAGE: text });
    case "short-unix":
      return after((atMs) => (atMs / 1000).toFixed(6));
    case "short":
    case "short-precise":
      return after((atMs) => {
        const [, day, month, , time] = new Date(atMs).toUTCString().split(" ");
        return `${month} ${day} ${time}${output === "short" ? "" : `.${String(atMs % 1000).padStart(3, "0")}000`}`;
      });
    default:
      throw badRequest("output must be short, short-precise, short-unix, json or cat");
  }
}
