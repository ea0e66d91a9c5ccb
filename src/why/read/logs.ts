// The three kinds of log in a dump. They are most of its bytes, so each is streamed and little of it is kept.
import { qualifiedName } from "../../model/object.ts";
import type { AuditEntry, JournalLine } from "../capture.ts";
import { type Bytes, decoderFor, type DumpFile } from "./files.ts";
import { detached, LOG_TAIL_BYTES, LOG_TAIL_LINES, MAX_AUDIT_ENTRIES, MAX_JOURNAL_LINES, MIB } from "./limits.ts";
import { fieldsOf } from "./versions.ts";

const MAX_LINE_LENGTH = 2000;

const shortened = (line: string): string => detached(line.slice(0, MAX_LINE_LENGTH));

/** The last lines of a container's log, without the timestamps that a kubelet puts before them. */
export function lastLinesOf(end: string): string[] {
  const lines = end.trimEnd().split(/\r?\n/).slice(-LOG_TAIL_LINES);
  return lines
    .map((line) => shortened(line.replace(/^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)( |$)/, "")))
    .filter(Boolean);
}

export async function readEnd(file: DumpFile): Promise<string> {
  let end: Buffer = Buffer.alloc(0);
  for await (const chunk of file.bytes(LOG_TAIL_BYTES)) {
    end = (chunk.length >= LOG_TAIL_BYTES ? chunk : Buffer.concat([end, chunk])).subarray(-LOG_TAIL_BYTES);
  }
  return end.toString();
}

/** Calls `found` for each line that has the needle, without splitting the text into lines. */
async function search(bytes: Bytes, needle: RegExp, found: (line: string, number: number) => void): Promise<void> {
  const pattern = new RegExp(needle, "g");
  let number = 1;
  const scan = (text: string): void => {
    pattern.lastIndex = 0;
    let hit = pattern.exec(text)?.index ?? Infinity;
    for (let start = 0, end; (end = text.indexOf("\n", start)) >= 0; start = end + 1, number++) {
      if (hit > end) continue;
      found(text.slice(start, end).trimEnd(), number);
      pattern.lastIndex = end;
      hit = pattern.exec(text)?.index ?? Infinity;
    }
  };
  let decoder: ReturnType<typeof decoderFor> | undefined;
  let unfinished = "";
  for await (const chunk of bytes) {
    decoder ??= decoderFor(chunk.toString("latin1", 0, 2));
    const text =
      unfinished + (decoder.encoding === "utf-8" ? chunk.toString() : decoder.decode(chunk, { stream: true }));
    const end = text.lastIndexOf("\n") + 1;
    scan(text.slice(0, end));
    unfinished = text.slice(end, end + MIB);
  }
  scan(`${unfinished}\n`);
}

/** The first that fits is a line's topic. */
const TOPICS: readonly (readonly [JournalLine["topic"], RegExp])[] = [
  [
    "unmount",
    /Unmount(?:Volume|Device)[.\w]* failed|[uU]nmount failed|failed to unmount|umount\.nfs|umount: |[sS]tale (?:NFS )?file handle|not responding, (?:still trying|timed out)|[oO]rphaned pod /,
  ],
  ["dns", /lookup \S+(?: on \S+)?: |Temporary failure in name resolution|Failed to resolve server/],
  [
    "hostname",
    /\/etc\/hostname|Failed to (?:set|read) (?:\w+ )?hostname|[sS]et hostname to <?localhost|[hH]ostname set to <localhost|nodes? \\?"localhost/,
  ],
  ["certificate", /x509: |certificate has expired|certificate is expired/],
  [
    "sandbox",
    /[fF]ailed to (?:create|destroy|stop) (?:pod )?(?:network )?(?:for )?(?:pod )?sandbox|(?:Create|Run|Stop)PodSandbox[^\n]{0,40} failed|[nN]o CNI configuration/,
  ],
  [
    "connection",
    /use of closed network connection|client connection lost|Error updating node status|Unable to update node status|[fF]ailed to (?:update|ensure) (?:node )?lease/,
  ],
];
const ANY_TOPIC = new RegExp(TOPICS.map(([, pattern]) => pattern.source).join("|"));

/** The time and host of `journalctl`'s short formats, and of syslog. */
export const JOURNAL_PREFIX =
  /^\uFEFF?(?:([A-Z][a-z]{2} [ \d]\d) (\d\d:\d\d:\d\d)[.\d]*|(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d))) ([\w.-]+) \S+: /m;

/** A line's time often lacks its year, which only the time of the capture gives. */
export type UndatedLine = (capturedAtMs: number) => JournalLine;

export async function readJournal(
  bytes: Bytes,
  path: string,
  nodeOfFile: string | undefined,
  lines: UndatedLine[],
): Promise<void> {
  const kept = new Map<string, UndatedLine[]>();
  const keep = (whole: string, number: number): void => {
    const topic = TOPICS.find(([, pattern]) => pattern.test(whole))?.[0];
    if (!topic) return;
    const line = shortened(whole);
    const [prefix = "", day, time, full, host] = JOURNAL_PREFIX.exec(line) ?? [];
    const node = nodeOfFile ?? host ?? "";
    const group = kept.get(`${topic}/${node}`) ?? [];
    kept.set(`${topic}/${node}`, group);
    const found = { topic, node, text: line.slice(prefix.length), source: `${path}:${number}` };
    group.push((nowMs) => ({ ...found, atMs: (full ? Date.parse(full) : latestMs(day, time, nowMs)) || undefined }));
    if (group.length > MAX_JOURNAL_LINES) group.shift();
  };
  // What came before a break in the stream still counts.
  await search(bytes, ANY_TOPIC, keep).finally(() => kept.forEach((group) => lines.push(...group)));
}

/** Takes the node's clock for UTC, and allows a day for one that is not. */
function latestMs(day: string | undefined, time: string | undefined, nowMs: number): number {
  if (!day) return NaN;
  const year = new Date(nowMs).getUTCFullYear();
  const atMs = Date.parse(`${day} ${year} ${time} UTC`);
  return atMs > nowMs + 86_400_000 ? Date.parse(`${day} ${year - 1} ${time} UTC`) : atMs;
}

export async function readAudit(bytes: Bytes, path: string, entries: AuditEntry[]): Promise<void> {
  await search(bytes, /"verb": ?"delete|"subresource": ?"eviction"/, (line, number) => {
    const entry = auditEntryOf(line, `${path}:${number}`);
    if (entry) entries.push(entry);
    if (entries.length > 2 * MAX_AUDIT_ENTRIES) keepNewest(entries);
  });
}

export function keepNewest(entries: AuditEntry[]): AuditEntry[] {
  entries.sort((a, b) => a.atMs - b.atMs).splice(0, entries.length - MAX_AUDIT_ENTRIES);
  return entries;
}

const textOf = (value: unknown): string | undefined => (typeof value === "string" && value ? value : undefined);

function auditEntryOf(line: string, source: string): AuditEntry | undefined {
  let event;
  try {
    // `oc adm node-logs` puts the node's name first.
    event = fieldsOf(JSON.parse(line.slice(line.indexOf("{"))));
  } catch {
    return undefined;
  }
  const { resource, subresource, apiGroup, namespace, name } = fieldsOf(event.objectRef);
  const verb = subresource === "eviction" ? "evict" : event.verb;
  const atMs = Date.parse(textOf(event.requestReceivedTimestamp) ?? textOf(event.stageTimestamp) ?? "");
  const { code } = fieldsOf(event.responseStatus);
  const isDryRun = textOf(event.requestURI)?.includes("dryRun=") || line.includes('"dryRun":["All"]');
  if (verb !== "evict" && verb !== "delete" && verb !== "deletecollection") return undefined;
  if (typeof code !== "number" || code >= 300 || isDryRun || typeof resource !== "string" || !atMs) return undefined;
  return {
    verb,
    resource: qualifiedName({ group: textOf(apiGroup) ?? "", plural: resource }),
    // A request for a Namespace gives its name as the namespace too.
    namespace: resource === "namespaces" ? undefined : textOf(namespace),
    name: textOf(name),
    user: textOf(fieldsOf(event.impersonatedUser ?? event.user).username) ?? "unknown",
    userAgent: textOf(event.userAgent),
    atMs,
    source,
  };
}
