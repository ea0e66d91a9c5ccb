// What has been read from a cluster so far. Nothing is asked for twice, and a refusal costs only what was refused.
import type { Client } from "../../../client/client.ts";
import type { ServedResource } from "../../../client/discovery.ts";
import { messageOf } from "../../../model/log.ts";
import { keyOf, type KubeObject, qualifiedName } from "../../../model/object.ts";
import type { Capture, ContainerLog, Listing, Skipped } from "../../capture.ts";
import { someOf } from "../../wording.ts";
import { captureObject, isDeletionRecord } from "../objects.ts";
import { codeOf, forEachAtOnce, getOne, isWorthReading, listAll, readLog, type Served } from "./api.ts";
import type { LogNeed, ObjectNeed } from "./needs.ts";

const MOST_LOGS = 100;
const LOG_END = { tailLines: 50, limitBytes: 256 * 1024 };
/** With more of a kind to get, its list is quicker. */
const MOST_GETS = 10;

interface Read extends ObjectNeed {
  readonly kind: ServedResource;
}

const idOf = ({ kind, namespace = "", name = "" }: Read): string => `${qualifiedName(kind)}/${namespace}/${name}`;

export class Collection {
  readonly #client: Client;
  readonly #served: Served;
  /** Where to look when a list of all namespaces is forbidden. */
  readonly #home: string | undefined;
  readonly #outcomes = new Map<string, "read" | "absent" | "forbidden" | "failed">();
  readonly #objects = new Map<string, KubeObject>();
  readonly #listed: Listing[] = [];
  readonly #logs = new Map<string, ContainerLog | undefined>();
  readonly #forbidden = new Set<string>();
  readonly #skipped: Skipped[] = [];

  constructor(client: Client, served: Served, home: string | undefined) {
    this.#client = client;
    this.#served = served;
    this.#home = home;
  }

  /** Takes the next step towards each need. Resolves to whether there was any. */
  async readObjects(needs: Iterable<ObjectNeed>): Promise<boolean> {
    const wanted = [...needs].flatMap((need) => this.#kindsFor(need).map((kind) => ({ ...need, kind })));
    const names = new Map<ServedResource, number>();
    for (const { kind, name } of wanted) if (name) names.set(kind, (names.get(kind) ?? 0) + 1);
    const steps = wanted.flatMap((read) => this.#nextStep(read, (names.get(read.kind) ?? 0) > MOST_GETS) ?? []);
    await forEachAtOnce([...new Map(steps.map((step) => [idOf(step), step])).values()], (step) => this.#read(step));
    return steps.length > 0;
  }

  #kindsFor({ kind, namespace }: ObjectNeed): ServedResource[] {
    return this.#served.kinds.filter((served) =>
      kind
        ? served.kind === kind.kind && served.group === kind.group
        : isWorthReading(served) && (served.namespaced || namespace === undefined),
    );
  }

  #nextStep({ kind, name, ...given }: Read, areMany: boolean): Read | undefined {
    const namespace = kind.namespaced ? given.namespace : undefined;
    const outcome = (read: Read): string | undefined => this.#outcomes.get(idOf(read));
    const list = { kind, namespace };
    if (outcome({ kind }) === "read" || outcome(list) === "read") return undefined;
    if (name === undefined) {
      const fallback = outcome(list) === "forbidden" && kind.namespaced && !namespace;
      const step = fallback ? { kind, namespace: this.#home } : list;
      return outcome(step) ? undefined : step;
    }
    if (!name || (kind.namespaced && !namespace)) return undefined;
    const one = { kind, namespace, name };
    if (outcome(one) === "read") return undefined;
    // Only a list goes into the capture as proof that an object is absent.
    if (!outcome(list) && (areMany || outcome(one) === "absent")) return list;
    return outcome(one) || (areMany && this.#forbidden.has(qualifiedName(kind))) ? undefined : one;
  }

  async #read(read: Read): Promise<void> {
    const { kind, namespace, name } = read;
    try {
      if (kind.isStale) throw new Error("its API is down");
      const objects = name
        ? [await getOne(this.#client, kind, { namespace, name })]
        : await listAll(this.#client, kind, namespace);
      for (const object of objects.flatMap((raw) => captureObject(raw) ?? []))
        this.#objects.set(`${qualifiedName(kind)}/${keyOf(object.metadata)}`, object);
      if (!name) this.#listed.push({ group: kind.group, kind: kind.kind, namespace });
      this.#outcomes.set(idOf(read), "read");
    } catch (error) {
      const code = codeOf(error);
      if (code === 401) throw error;
      const outcome = code === 403 ? "forbidden" : code === 404 && name ? "absent" : "failed";
      this.#outcomes.set(idOf(read), outcome);
      const source = `${qualifiedName(kind)}${kind.namespaced && !namespace ? " of all namespaces" : ""}`;
      if (outcome === "forbidden") this.#forbidden.add(source);
      if (outcome === "failed") this.#skipped.push({ source, reason: messageOf(error) });
    }
  }

  /** Resolves to whether any was new. */
  async readLogs(needs: ReadonlyMap<string, LogNeed>): Promise<boolean> {
    const fresh = [...needs].filter(([id]) => !this.#logs.has(id)).slice(0, MOST_LOGS - this.#logs.size);
    await forEachAtOnce(fresh, async ([id, need]) => {
      const { namespace, pod, container, isPrevious: previous } = need;
      this.#logs.set(id, undefined);
      try {
        const text = await readLog(this.#client, { namespace, name: pod }, { container, previous, ...LOG_END });
        this.#logs.set(id, { ...need, lastLines: text.split(/\r?\n/).filter(Boolean) });
      } catch (error) {
        if (codeOf(error) === 403) this.#forbidden.add("pods/log");
        // 400 and 404: there was no such run.
        else if (codeOf(error) !== 400 && codeOf(error) !== 404)
          this.#skipped.push({ source: `the log of ${namespace}/${pod}`, reason: messageOf(error) });
      }
    });
    return fresh.length > 0;
  }

  capture(capturedAtMs: number): Capture {
    const all = [...this.#objects.values()];
    const forbidden = [...this.#forbidden].toSorted();
    return {
      capturedAtMs,
      objects: all.filter((object) => !isDeletionRecord(object)),
      listed: [...this.#listed],
      containerLogs: [...this.#logs.values()].flatMap((log) => log ?? []),
      journal: [],
      audit: [],
      deletions: all.filter(isDeletionRecord),
      skipped: [
        ...this.#served.skipped,
        ...this.#skipped,
        ...(forbidden.length > 0 ? [{ source: someOf(forbidden, 6), reason: "you may not read them" }] : []),
      ],
    };
  }
}
