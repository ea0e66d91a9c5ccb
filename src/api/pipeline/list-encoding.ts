// Lists as JSON, a piece at a time. An object that has not changed is encoded once for all who list it.
import type { KubeObject } from "../../model/object.ts";
import { type ApiContext, perServer } from "../context.ts";
import type { Kind } from "../kind.ts";

/** The client reads one piece while the next is made, and other requests are served in between. */
const PIECE_BYTES = 96 * 1024;
/** What is kept is dropped this long after the first of it, so a server that nobody lists from keeps nothing. */
const KEPT_FOR_MS = 60_000;
const MOST_KEPT_BYTES = 64 * 2 ** 20;

/** The list names the kind for its items, unless that is a custom one. */
export function asItem(kind: Kind, object: KubeObject): unknown {
  return kind.openApi ? object : { ...object, kind: undefined, apiVersion: undefined };
}

/** `head` is all of the list but its items. */
export function* encodeList(
  context: ApiContext,
  kind: Kind,
  head: object,
  items: readonly KubeObject[],
): Generator<Buffer> {
  const encodings = encodingsOf(context);
  let parts: Buffer[] = [Buffer.from(`${JSON.stringify(head).slice(0, -1)},"items":[`)];
  let size = 0;
  for (const [index, object] of items.entries()) {
    const bytes = encodings.of(kind, object);
    parts.push(index === 0 ? bytes.subarray(",".length) : bytes);
    if ((size += bytes.length) < PIECE_BYTES) continue;
    yield Buffer.concat(parts);
    [parts, size] = [[], 0];
  }
  yield Buffer.concat([...parts, Buffer.from("]}")]);
}

const encodingsOf = perServer((context) => new Encodings(context));

class Encodings {
  readonly #context: ApiContext;
  readonly #kept = new Map<Kind, WeakMap<KubeObject, Buffer>>();
  #keptBytes = 0;
  #cancelDrop?: () => void;

  constructor(context: ApiContext) {
    this.#context = context;
    context.signal.addEventListener("abort", () => this.#cancelDrop?.());
  }

  /** The item, after a comma. */
  of(kind: Kind, object: KubeObject): Buffer {
    return this.#kept.get(kind)?.get(object) ?? this.#encode(kind, object);
  }

  #encode(kind: Kind, object: KubeObject): Buffer {
    const { clock, signal } = this.#context;
    const bytes = Buffer.from(`,${JSON.stringify(asItem(kind, object))}`);
    // Stored objects are frozen. Any other was made for this one request.
    if (!Object.isFrozen(object) || this.#keptBytes > MOST_KEPT_BYTES || signal.aborted) return bytes;
    if (this.#keptBytes === 0) this.#cancelDrop = clock.after(KEPT_FOR_MS, () => this.#drop());
    this.#kept.set(kind, (this.#kept.get(kind) ?? new WeakMap()).set(object, bytes));
    this.#keptBytes += bytes.length;
    return bytes;
  }

  #drop(): void {
    this.#kept.clear();
    this.#keptBytes = 0;
  }
}
