// Reads dumps: folders, archives and single files, in any of the layouts of layouts.ts.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { type AuditEntry, type Capture, type ContainerLog, mergeCaptures, type Skipped } from "../capture.ts";
import { type Added, Collection, newestMs } from "./collection.ts";
import { partsOf } from "./documents.ts";
import { type Bytes, decoderFor, type DumpFile, peek, readAll, slashed, type Visitor, walk } from "./files.ts";
import { type ObjectsRole, type Role, roleOf } from "./layouts.ts";
import { MAX_SKIPPED } from "./limits.ts";
import { JOURNAL_PREFIX, keepNewest, lastLinesOf, readAudit, readEnd, readJournal, type UndatedLine } from "./logs.ts";

/** Several dumps as one. `-` is standard input. It fails on a path that is missing, or if none gives anything. */
export async function readDump(paths: readonly string[]): Promise<Capture> {
  const missing = paths.find((path) => path !== "-" && !existsSync(path));
  if (missing !== undefined) throw new Error(`cannot read ${missing}: there is no such file or folder`);
  const readers: DumpReader[] = [];
  for (const path of new Set(paths)) {
    const reader = new DumpReader();
    await walk(path, reader);
    if (reader.isEmpty && reader.skipped.length === 0) {
      reader.skip(
        path === "-" ? "standard input" : path,
        "it holds no Kubernetes objects in YAML or JSON, and no node or audit log",
      );
    }
    readers.push(reader);
  }
  if (readers.every(({ isEmpty }) => isEmpty)) {
    const causes = readers.flatMap(({ skipped }) => skipped).map(({ source, reason }) => `${source}: ${reason}`);
    throw new Error(
      `nothing could be read: ${causes
        .slice(0, 3)
        .join("; ")
        .replaceAll(/[\p{Cc}\p{Cf}]/gu, "?")}`,
    );
  }
  const captures = readers.map((reader) => reader.capture());
  const merged = mergeCaptures(captures);
  const capturedAtMs = merged.capturedAtMs || Date.now();
  const journal = readers.flatMap((reader, i) =>
    reader.journal.map((line) => line(captures[i]?.capturedAtMs || capturedAtMs)),
  );
  return { ...merged, capturedAtMs, journal };
}

class DumpReader implements Visitor {
  readonly skipped: Skipped[] = [];
  readonly journal: UndatedLine[] = [];
  isEmpty = true;
  readonly #collection = new Collection();
  readonly #logs: ContainerLog[] = [];
  readonly #audit: AuditEntry[] = [];
  #statedTimeMs = 0;

  /** Without the journal, whose lines need the time of all dumps together. The time is 0 if nothing tells it. */
  capture(): Capture {
    const { objects, deletions, listed } = this.#collection;
    const audit = keepNewest(this.#audit);
    const more = this.skipped.length - MAX_SKIPPED;
    const rest = more > 0 ? [{ source: `${more} more files`, reason: "they are not named here" }] : [];
    return {
      capturedAtMs: this.#statedTimeMs || Math.max(newestMs([objects, deletions]), audit.at(-1)?.atMs ?? 0),
      objects,
      listed,
      containerLogs: this.#logs,
      journal: [],
      audit,
      deletions,
      skipped: [...this.skipped.slice(0, MAX_SKIPPED), ...rest],
    };
  }

  #last?: { path: string; role: Role | undefined };

  /** The folders above the one that the user named may be part of the layout. */
  #roleOf(path: string): Role | undefined {
    if (this.#last?.path !== path) this.#last = { path, role: roleOf(slashed(resolve(path))) };
    return this.#last.role;
  }

  wants(path: string): boolean {
    const role = this.#roleOf(path);
    return role !== undefined && !(role.holds === "objects" && this.#collection.hasPod(role.copyOfPod ?? ""));
  }

  skip(source: string, reason: string): void {
    const role = this.#roleOf(source);
    if (role?.holds === "objects" && role.oneOfAllIn !== undefined && role.type) this.#collection.doubt(role.type);
    if (this.skipped.at(-1)?.source !== source || this.skipped.at(-1)?.reason !== reason)
      this.skipped.push({ source, reason });
  }

  async read(file: DumpFile): Promise<void> {
    const role = this.#roleOf(file.path);
    if (file.isNamed || role === undefined || role.holds === "anything") return this.#readByContent(file, role);
    switch (role.holds) {
      case "objects":
        return this.#readObjects(file.bytes(), file.path, role);
      case "log":
        return void this.#logs.push({ ...role.of, lastLines: lastLinesOf(await readEnd(file)) });
      case "journal":
      case "audit":
        return this.#readLog(file.bytes(), file.path, role);
      case "timestamp":
        return void (this.#statedTimeMs = Math.max(this.#statedTimeMs, ...timesIn(await readEnd(file))));
      case "version":
        // Only the stock image is known to gather every node and volume.
        if ((await readEnd(file)).startsWith("openshift/must-gather"))
          this.#collection.vouchFor(slashed(resolve(file.path)));
    }
  }

  async #readByContent({ path, isNamed, bytes: open }: DumpFile, role: Role | undefined): Promise<void> {
    const { head, bytes, close } = await peek(open(), 4096);
    try {
      const text = decoderFor(head).decode(Buffer.from(head, "latin1"));
      const hasObjects = /^\s*"?(apiVersion|kind|items|metadata)"?:|^\s*[[{]|^- |^==== START logs/m.test(text);
      if (/"auditID"|"apiVersion": ?"audit\.k8s\.io/.test(text)) await this.#readLog(bytes, path, { holds: "audit" });
      else if (role?.holds === "objects") await this.#readObjects(bytes, path, role);
      else if (role?.holds === "journal") await this.#readLog(bytes, path, role);
      else if (!hasObjects && JOURNAL_PREFIX.test(text)) await this.#readLog(bytes, path, { holds: "journal" });
      else if (hasObjects || (isNamed && !text.includes("\0")))
        await this.#readObjects(bytes, path, { holds: "objects" });
    } finally {
      await close();
    }
  }

  async #readLog(bytes: Bytes, path: string, role: Role): Promise<void> {
    if (role.holds === "journal") await readJournal(bytes, path, role.node, this.journal);
    else await readAudit(bytes, path, this.#audit);
    this.isEmpty = false;
  }

  async #readObjects(bytes: Bytes, path: string, role: ObjectsRole): Promise<void> {
    const content = await readAll(bytes);
    const text = decoderFor(content.toString("latin1", 0, 2)).decode(content);
    const documents: Added[] = [];
    for (const part of partsOf(text)) {
      if (part.type === "log") {
        const { namespace, pod, container, end } = part;
        this.#logs.push({ namespace, pod, container, isPrevious: false, lastLines: lastLinesOf(end) });
        continue;
      }
      const added = this.#collection.add(part.value, role.type);
      const problem = part.problem ?? added.problem;
      if (problem && /metadata|apiVersion/.test(text)) this.skip(path, problem);
      if (added.objects.length > 0 || (!problem && (added.listOf || isEmptyList(part.value)))) this.isEmpty = false;
      documents.push(problem ? { objects: added.objects } : added);
    }
    const [only] = documents;
    if (only && documents.length === 1) this.#collection.noteWhole(only, role);
    else this.#noteClusterInfo(documents);
    const [, marker, root] = /^((.*\/)[^/]+\/replication-controllers)\.\w+$/.exec(slashed(resolve(path))) ?? [];
    for (const evidence of [marker, root]) if (evidence) this.#collection.vouchFor(evidence);
  }

  /** `kubectl cluster-info dump` prints the nodes, then for each namespace the same lists, without naming it. */
  #noteClusterInfo([nodes, ...lists]: readonly Added[]): void {
    const kinds = ["Event", "ReplicationController", "Service", "DaemonSet", "Deployment", "ReplicaSet", "Pod"];
    if (nodes?.listOf?.kind !== "Node" || lists[0]?.listOf?.kind !== kinds[0]) return;
    this.#collection.noteWhole(nodes, { whole: {} });
    for (let start = 0; start < lists.length; start += kinds.length) {
      const group = lists.slice(start, start + kinds.length);
      if (group.some(({ listOf }, i) => listOf && listOf.kind !== kinds[i])) return;
      const namespace = group.flatMap(({ objects }) => objects)[0]?.metadata.namespace;
      if (namespace) for (const list of group) this.#collection.noteWhole(list, { whole: { namespace } });
    }
  }
}

function isEmptyList(value: unknown): boolean {
  const { kind, items } = (value ?? {}) as { kind?: unknown; items?: unknown };
  return kind === "List" && Array.isArray(items) && items.length === 0;
}

/** A must-gather's `timestamp` has its start and its end, as Go prints a time. */
function timesIn(text: string): number[] {
  const times = text.matchAll(/^(\d{4}-\d\d-\d\d)[ T]([\d:.]+) ?(Z|[+-]\d\d:?\d\d)/gm);
  return [...times].map(([, date, time, zone]) => Date.parse(`${date}T${time}${zone}`) || 0);
}
