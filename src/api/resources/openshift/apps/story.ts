// A rollout's log: the lines of its journal, with the output of each hook in its place.
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { isOver, isRolloutPod, journalOf } from "../../../../model/deployment-configs.ts";
import { Pod, ReplicationController } from "../../../../model/generated/core-v1.ts";
import { messageOf } from "../../../../model/log.ts";
import { keyOf } from "../../../../model/object.ts";
import { isPodFinished } from "../../../../model/pod.ts";
import type { LogOptions } from "../../../../model/stream-options.ts";
import type { Connection } from "../../../exchange.ts";
import type { Call } from "../../../kind.ts";
import { agentNamed } from "../../../streams/backend.ts";
import { refusalOf, relayAnswer, send } from "../../../streams/relay.ts";

/** How long a follower waits for the revision to be created. */
const CREATION_TIMEOUT_MS = 30_000;

export function sendStory(client: Connection, key: string, options: LogOptions, call: Call): Promise<void> {
  const { tailLines, limitBytes = Infinity, follow } = options;
  const story = new Story(key, options, call).tell();
  const text = limited(tailLines === undefined || follow ? story : tail(story, tailLines), limitBytes);
  return relayAnswer(client, 200, { "content-type": "text/plain" }, [Readable.from(text)]);
}

async function* tail(chunks: AsyncIterable<string>, count: number): AsyncGenerator<string> {
  let lines: string[] = [];
  for await (const chunk of chunks) {
    lines = (lines.join("") + chunk).split(/(?<=\n)/);
    lines.splice(0, lines.length - count);
  }
  yield* lines;
}

async function* limited(chunks: AsyncIterable<string>, bytes: number): AsyncGenerator<Buffer> {
  let left = bytes;
  for await (const chunk of chunks) {
    const part = Buffer.from(chunk).subarray(0, left);
    yield part;
    if ((left -= part.length) <= 0) return;
  }
}

class Story {
  readonly #key: string;
  readonly #options: LogOptions;
  readonly #call: Call;
  /** Of the last output fetched, with its time. */
  #firstLine?: string;

  constructor(key: string, options: LogOptions, call: Call) {
    this.#key = key;
    this.#options = options;
    this.#call = call;
  }

  get #revision(): ReplicationController | undefined {
    return this.#call.context.table(ReplicationController).get(this.#key);
  }

  async *tell(): AsyncGenerator<string> {
    const { timestamps, sinceSeconds, sinceTime } = this.#options;
    const nowMs = this.#call.context.clock.nowMs();
    const sinceMs = sinceSeconds ? nowMs - sinceSeconds * 1000 : sinceTime ? Date.parse(sinceTime) : 0;
    await this.#until(() => !!this.#revision, CREATION_TIMEOUT_MS);
    for (let told = 0; ; told++) {
      await this.#until(() => this.#hasMovedPast(told - 1));
      const entry = this.#revision && journalOf(this.#revision)?.entries[told];
      if (!entry) return;
      if (entry.atMs >= sinceMs) yield `${timestamps ? `${new Date(entry.atMs).toISOString()} ` : ""}${entry.text}\n`;
      if (entry.pod) yield* this.#outputOf(entry.pod, told);
    }
  }

  #hasMovedPast(index: number): boolean {
    const revision = this.#revision;
    return !revision || isOver(revision) || (journalOf(revision)?.entries.length ?? 0) > index + 1;
  }

  /** A follower sees each try of a hook that is retried. */
  async *#outputOf(name: string, index: number): AsyncGenerator<string> {
    const find = (): Pod | undefined => {
      const revision = this.#revision;
      const pod = this.#call.context.table(Pod).get(keyOf({ namespace: this.#call.namespace, name }));
      return pod && revision && isRolloutPod(pod, revision) ? pod : undefined;
    };
    for (let shown = 0; ;) {
      await this.#until(() => triesOf(find()) > shown || this.#hasMovedPast(index));
      const pod = find();
      if (!pod || triesOf(pod) <= shown) return;
      shown = triesOf(pod);
      yield* this.#containerLog(pod);
      if (isPodFinished(pod) || !this.#options.follow) return;
    }
  }

  async *#containerLog({ metadata, spec }: Pod): AsyncGenerator<string> {
    const { follow, timestamps, sinceSeconds, sinceTime } = this.#options;
    const given = Object.entries({ follow, timestamps: true, sinceSeconds, sinceTime }).filter(([, value]) => value);
    const query = new URLSearchParams(given.map(([name, value]): [string, string] => [name, String(value)]));
    const path = `/containerLogs/${keyOf(metadata)}/${spec.containers[0]?.name}?${query}`;
    try {
      const agent = agentNamed(spec.nodeName ?? "", this.#call.context);
      const { answer } = await send(agent, { method: "GET", path, headers: {} }, this.#call);
      if (answer.statusCode !== 200) throw await refusalOf(answer);
      let isFirst = true;
      for await (const line of createInterface({ input: answer })) {
        // A pod's status lags behind its container, so one try can be fetched twice. Its first line tells.
        if (isFirst && line === this.#firstLine) return void answer.destroy();
        if (isFirst) this.#firstLine = line;
        isFirst = false;
        yield `${timestamps ? line : line.slice(line.indexOf(" ") + 1)}\n`;
      }
    } catch (error) {
      yield `--> The output of pod ${metadata.name} cannot be read: ${messageOf(error)}\n`;
    }
  }

  /** Only a follower waits, and no longer than it stays. */
  #until(holds: () => boolean, timeoutMs?: number): Promise<void> {
    const { context, request } = this.#call;
    if (!this.#options.follow || request.signal.aborted || holds()) return Promise.resolve();
    return new Promise((resolve) => {
      const finish = (): void => {
        for (const stop of stops) stop();
        request.signal.removeEventListener("abort", finish);
        resolve();
      };
      const check = (key: string): void => void (key.startsWith(this.#key) && holds() && finish());
      const stops = [context.table(ReplicationController).subscribe(check), context.table(Pod).subscribe(check)];
      if (timeoutMs) stops.push(context.clock.after(timeoutMs, finish));
      request.signal.addEventListener("abort", finish);
    });
  }
}

/** How many times the pod's container has started. */
function triesOf(pod: Pod | undefined): number {
  const { state, lastState, restartCount = 0 } = pod?.status?.containerStatuses?.[0] ?? {};
  return (state?.running ?? state?.terminated ?? lastState?.terminated) ? restartCount + 1 : 0;
}
