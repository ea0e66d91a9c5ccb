import type { Client } from "../client/client.ts";
import type { Informer } from "../client/informer.ts";
import type { Informers } from "../client/informers.ts";
import { equal } from "../model/json.ts";
import { keyOf, type KubeObject, qualifiedName, referenceTo, type Resource } from "../model/object.ts";
import { isStatus } from "../model/status.ts";
import { type ServedWait, WaitReport } from "../model/waits.ts";
import type { Wait } from "./wait.ts";

const SETTLE_TIMEOUT_MS = 10_000;

/** One loop's waits about a kind that has no conditions. An API server that is not Underway's gets none. */
export class WaitReports {
  readonly #resource: string;
  readonly #condition: string;
  readonly #client: Client;
  readonly #informer: Informer<ServedWait>;

  constructor(resource: Resource, condition: string, parts: { client: Client; informers: Informers }) {
    this.#resource = qualifiedName(resource);
    this.#condition = condition;
    this.#client = parts.client;
    this.#informer = parts.informers.of(WaitReport);
  }

  /** Calls back with the subject's key for each report that is stored, as by an earlier process, or that changes. */
  follow(listener: (key: string, message: string | undefined) => void): () => void {
    const tell = (report: ServedWait | undefined, old?: ServedWait): void => {
      const either = report ?? old;
      if (either?.resource === this.#resource && either.condition === this.#condition)
        listener(keyOf(either.object), report?.message);
    };
    for (const report of this.#informer.table.all()) tell(report);
    return this.#informer.table.subscribe((_name, report, old) => tell(report, old));
  }

  of(subject: KubeObject): ServedWait | undefined {
    const { table } = this.#informer;
    return table.size > 0 ? table.get(this.#nameFor(subject)) : undefined;
  }

  /** Makes the subject's report say this, or with undefined withdraws it. */
  async keep(subject: KubeObject, wait: Wait | undefined): Promise<void> {
    const informer = this.#informer;
    const old = this.of(subject);
    if (informer.isResting || (!old && !wait)) return;
    const name = this.#nameFor(subject);
    if (!wait) {
      await this.#client.delete(WaitReport, { name }).catch((error: unknown) => {
        if (!isStatus(error, "NotFound")) throw error;
      });
      return informer.until(() => this.of(subject) !== old, SETTLE_TIMEOUT_MS);
    }
    const { labels } = subject.metadata;
    const { reason, message } = wait;
    if (old?.reason === reason && old.message === message && equal(old.metadata.labels, labels)) return;
    const facts = {
      object: referenceTo(subject),
      resource: this.#resource,
      condition: this.#condition,
      reason,
      message,
    };
    const { metadata } = old
      ? await this.#client.update(WaitReport, { ...old, metadata: { ...old.metadata, labels }, ...facts })
      : await this.#client.create(WaitReport, { metadata: { name, labels }, ...facts });
    await informer.until(() => informer.hasSeen(metadata.resourceVersion), SETTLE_TIMEOUT_MS);
  }

  #nameFor({ metadata }: KubeObject): string {
    return `${metadata.uid}.${this.#condition.toLowerCase()}`;
  }
}
