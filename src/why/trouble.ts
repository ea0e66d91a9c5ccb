// The vocabulary of explanations. A trouble is one link of a chain: it leads on to others, or it is where the chain ends.
import type { KubeObject, Reference } from "../model/object.ts";
import type { KindName } from "./capture.ts";
import type { Snapshot } from "./snapshot.ts";

export type Trouble = Symptom | Cause | Unknown;

export interface Link {
  readonly about: Reference;
  /** One word that scripts can rely on, such as `ConfigMapMissing`. */
  readonly reason: string;
  /** What is so, to follow the object's name: `cannot start, because its volume "data" is not mounted`. */
  readonly says: string;
  readonly evidence: readonly Evidence[];
  readonly sinceMs?: number;
  /** It is over and holds nothing up, as with a finished pod. It is told only when asked about, or led to. */
  readonly isPast?: boolean;
  /** What would mend it at this link. A finding gathers those of its whole chain. */
  readonly fixes?: readonly Fix[];
}

export interface Symptom extends Link {
  /** At least one. Each leads to a finding of its own, unless they end at the same cause. */
  readonly because: readonly Trouble[];
}

export interface Cause extends Link {
  readonly waiting: Waiting;
  /** `settling`: the ordinary way to a healthy state, so no fault. `deleted`: the object is gone. `stuck`, unless given. */
  readonly verdict?: "settling" | "deleted";
  /** Causes with the same reason and the same value here are one, such as an image that many pods cannot pull. */
  readonly shared?: string;
}

/** The evidence ends before the cause. */
export interface Unknown extends Link {
  /** The commands whose output would tell. */
  readonly collect: readonly string[];
  readonly shared?: string;
}

export interface Waiting {
  readonly helps: "yes" | "no" | "perhaps";
  /** A sentence, such as until when. */
  readonly note?: string;
}

export type Evidence =
  | { readonly type: "field"; readonly object: Reference; readonly path: string; readonly value: string }
  | { readonly type: "absence"; readonly object: Reference }
  | {
      readonly type: "event";
      readonly object: Reference;
      readonly reason: string;
      readonly message: string;
      readonly at: string;
      readonly count: number;
    }
  | { readonly type: "log"; readonly source: string; readonly lines: readonly string[] };

export interface Fix {
  readonly summary: string;
  /** Safe to paste: every value from the cluster is quoted. What the reader must fill in is in capitals. */
  readonly command: string;
  readonly risk: "none" | "low" | "high";
  /** What could be lost or disturbed. */
  readonly caution?: string;
}

/** What an explainer may ask. */
export interface Inquiry {
  readonly snapshot: Snapshot;
  /** What is wrong with another object, if anything. If that one waits for the asker, the answer is the cycle. */
  troubleOf(object: KubeObject): Trouble | undefined;
}

/** Looks at the present state of one object. Events only explain what that state shows to be wrong. */
export interface Explainer<T extends KubeObject = KubeObject> {
  /** Absent: it is asked about objects of every kind. */
  readonly kind?: KindName<T>;
  explain(object: T, inquiry: Inquiry): Trouble | undefined;
}
