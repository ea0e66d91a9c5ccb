/**
 * The facts about one value: its type, and how it merges, defaults and travels. Built-in kinds get theirs from the
 * generated table (see `definitions.ts`); custom kinds convert their OpenAPI schema to this form.
 */
export interface Schema {
  /** The name of a built-in definition that describes this value. Facts given beside it add to the definition's. */
  readonly ref?: string;
  /** Absent when `ref` is set, and for a value that may be any JSON. */
  readonly type?: "object" | "array" | "string" | "integer" | "number" | "boolean" | "int-or-string" | "quantity";
  /** `int32`, `int64`, `double`, `byte`, `date-time`, or `date-time-micro`. */
  readonly format?: string;
  /** For `kubectl explain`. The generated table has none. */
  readonly description?: string;
  /** In the order in which upstream writes them. An object with neither this nor `values` holds any JSON. */
  readonly properties?: Readonly<Record<string, Schema>>;
  /** The schema of every value of a map. */
  readonly values?: Schema;
  readonly items?: Schema;
  readonly required?: readonly string[];
  readonly enum?: readonly unknown[];
  /** Built-in kinds apply their defaults in code; this one completes the keys of list items for server-side apply. */
  readonly default?: unknown;
  /**
   * What upstream's round trip through Go structs does to a field. `always`: a missing field gets its zero value.
   * `nonZero`: a zero value (`""`, `0`, `false`, an empty list or map) is dropped. Absent: it is kept as given.
   */
  readonly presence?: "always" | "nonZero";
  /** Fields beyond `properties` are kept. */
  readonly preserveUnknown?: boolean;

  readonly listType?: "atomic" | "set" | "map";
  readonly listMapKeys?: readonly string[];
  readonly mapType?: "atomic" | "granular";
  /** For strategic merge patches: `merge`, `retainKeys`, `replace`, or several joined by commas. */
  readonly patchStrategy?: string;
  readonly patchMergeKey?: string;

  /** The field's protobuf number, after the numbers of any messages that JSON inlines into their parent. */
  readonly protobuf?: readonly number[];
  /** On a definition: the kinds that it describes. */
  readonly kinds?: readonly { readonly group: string; readonly version: string; readonly kind: string }[];
}

export const OBJECT_META: Schema = { ref: "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta" };
