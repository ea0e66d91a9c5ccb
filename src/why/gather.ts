// Writes what a cluster holds as a must-gather's tree, which `why --from` and OpenShift's own tools read.
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { type Client, pathOf } from "../client/client.ts";
import type { ServedResource } from "../client/discovery.ts";
import { Namespace, Node, Pod } from "../model/generated/core-v1.ts";
import { messageOf } from "../model/log.ts";
import { apiVersionOf, isKind, type KubeObject, qualifiedName } from "../model/object.ts";
import { containerStatusesOf } from "../model/pod.ts";
import { stringify } from "../model/yaml.ts";
import type { Skipped } from "./capture.ts";
import { codeOf, forEachAtOnce, getOne, isWorthReading, listAll, readLog, type Served } from "./read/live/api.ts";
import { captureObject } from "./read/objects.ts";

const LOG_END = { tailLines: 5000, limitBytes: 8 * 2 ** 20, timestamps: true };
const NODE_LOG_LINES = 20_000;
const NODE_LOG_TIMEOUT_MS = 20_000;
/** Kinds with keys or passwords in fields of their own. */
const HOLD_SECRETS = new Set(["Route", "MachineConfig", "DeletionRecord", "ClusterDeletionRecord"]);
/** A namespace gets their lists even when empty, which shows that what is not in them did not exist. */
const USUAL_GROUPS = /^(|apps|batch|policy|discovery\.k8s\.io|(apps|build|image|route)\.openshift\.io)$/;
const AS_GO_WRITES = { version: "1.1", lineWidth: 0, indentSeq: false, aliasDuplicateObjects: false } as const;

export interface Gathering {
  readonly client: Client;
  readonly served: Served;
  readonly dir: string;
  /** Absent: all of them. */
  readonly namespace?: string;
  /** Of this program. */
  readonly version: string;
}

export interface Gathered {
  readonly objects: number;
  readonly logs: number;
  readonly skipped: readonly Skipped[];
}

export function gather(gathering: Gathering): Promise<Gathered> {
  return new Gatherer(gathering).run();
}

class Gatherer {
  readonly #given: Gathering;
  readonly #skipped: Skipped[] = [];
  /** Their logs are read last. */
  readonly #pods: Pod[] = [];
  readonly #nodes: string[] = [];
  #objects = 0;
  #logs = 0;

  constructor(given: Gathering) {
    this.#given = given;
    this.#skipped.push(...given.served.skipped);
  }

  async run(): Promise<Gathered> {
    const { client, served, namespace, version } = this.#given;
    const namespaces = await (namespace
      ? getOne(client, Namespace, { name: namespace }).then((one) => [one])
      : listAll(client, Namespace));
    const began = goTime();
    await this.#write(["timestamp"], began);
    await this.#write(["version"], `underway/gather\n${version}\n`);
    for (const each of namespaces) await this.#writeYaml(["namespaces", each.metadata.name, each.metadata.name], each);
    const names = namespaces.map(({ metadata }) => metadata.name);
    await forEachAtOnce(served.kinds.filter(isWorthReading), (kind) => this.#gatherKind(kind, names));
    await forEachAtOnce(this.#pods, (pod) => this.#gatherPod(pod));
    if (!namespace) await forEachAtOnce(this.#nodes, (node) => this.#gatherJournal(node));
    const skipped = this.#skipped.toSorted((a, b) => a.source.localeCompare(b.source));
    if (skipped.length > 0)
      await this.#write(["skipped.txt"], skipped.map((s) => `${s.source}: ${s.reason}\n`).join(""));
    await this.#write(["timestamp"], began + goTime());
    return { objects: this.#objects, logs: this.#logs, skipped };
  }

  async #gatherKind(kind: ServedResource, namespaces: readonly string[]): Promise<void> {
    const objects = await this.#reading(qualifiedName(kind), listAll(this.#given.client, kind, this.#given.namespace));
    if (!objects) return;
    this.#objects += objects.length;
    const places = kind.namespaced ? (USUAL_GROUPS.test(kind.group) ? namespaces : []) : [undefined];
    const lists = new Map(places.map((place): [string | undefined, unknown[]] => [place, []]));
    for (const object of objects) {
      const items = lists.get(object.metadata.namespace) ?? [];
      lists.set(object.metadata.namespace, items);
      items.push(HOLD_SECRETS.has(kind.kind) ? captureObject(object) : object);
      this.#noteLogsOf(object);
    }
    for (const [namespace, items] of lists) {
      const folder = namespace ? ["namespaces", namespace] : ["cluster-scoped-resources"];
      const list = { apiVersion: apiVersionOf(kind), items, kind: `${kind.kind}List`, metadata: {} };
      await this.#writeYaml([...folder, kind.group || "core", kind.plural], list);
    }
  }

  #noteLogsOf(object: KubeObject): void {
    if (isKind(object, Pod)) this.#pods.push(object);
    else if (isKind(object, Node)) this.#nodes.push(object.metadata.name);
  }

  async #gatherPod(pod: Pod): Promise<void> {
    const { metadata } = pod;
    const folder = ["namespaces", metadata.namespace ?? "", "pods", metadata.name];
    await this.#writeYaml([...folder, metadata.name], pod);
    for (const { name: container, state, lastState } of containerStatusesOf(pod)) {
      const runs = { current: !state?.waiting || lastState?.terminated, previous: lastState?.terminated };
      for (const [run, hasRun] of Object.entries(runs)) {
        if (!hasRun) continue;
        const reading = readLog(this.#given.client, metadata, { container, previous: run === "previous", ...LOG_END });
        const log = await this.#reading(`the ${run} log of ${metadata.namespace}/${metadata.name}`, reading);
        if (log === undefined) continue;
        await this.#write([...folder, container, container, "logs", `${run}.log`], log);
        this.#logs++;
      }
    }
  }

  async #gatherJournal(name: string): Promise<void> {
    const reading = this.#given.client.request({
      method: "GET",
      path: pathOf(Node, { name }, "proxy/logs/journal"),
      query: { unit: "kubelet", query: "kubelet", tail: NODE_LOG_LINES, tailLines: NODE_LOG_LINES },
      signal: AbortSignal.timeout(NODE_LOG_TIMEOUT_MS),
    });
    const log = await this.#reading(`the log of node ${name}`, reading);
    if (log === undefined) return;
    await this.#write(["nodes", name, `${name}_logs_kubelet.gz`], gzipSync(String(log)));
    this.#logs++;
  }

  /** What cannot be read is left out. What cannot be written ends it all. */
  async #reading<T>(source: string, reading: Promise<T>): Promise<T | undefined> {
    try {
      return await reading;
    } catch (error) {
      this.#skipped.push({ source, reason: codeOf(error) === 403 ? "you may not read it" : messageOf(error) });
      return undefined;
    }
  }

  #writeYaml(path: readonly string[], value: unknown): Promise<void> {
    return this.#write(path.with(-1, `${path.at(-1)}.yaml`), `---\n${stringify(value, AS_GO_WRITES)}`);
  }

  /** The names come from the server, and must not lead out of the folder. */
  async #write(names: readonly string[], content: string | Buffer): Promise<void> {
    const path = join(this.#given.dir, ...names.map((name) => encodeURIComponent(name).replace(/^\./, "%2E")));
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content);
  }
}

/** A line of the file `timestamp`. */
function goTime(): string {
  return `${new Date().toISOString().replace("T", " ").replace("Z", " +0000 UTC")}\n`;
}
