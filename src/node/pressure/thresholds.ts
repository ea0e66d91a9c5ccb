// When a node counts as short of something: its defaults, and the file in which an administrator changes them.
import { durationMs } from "../../model/duration.ts";
import { isJsonObject } from "../../model/json.ts";
import type { Profile } from "../../model/profile.ts";
import { parseQuantity, unitsOf } from "../../model/quantity.ts";

export const SETTINGS_FILE = "eviction.yaml";
const VERSION = 1;

/** The names are the kubelet's. */
export const SIGNALS = ["memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available"] as const;
export type Signal = (typeof SIGNALS)[number];

/** The lower of the two applies. */
export interface Threshold {
  readonly amount?: number;
  readonly percent?: number;
}

export interface EvictionSettings {
  readonly thresholds: Readonly<Record<Signal, Threshold>>;
  /** How long a condition outlasts its cause, so that it does not flap. */
  readonly transitionMs: number;
}

/** Upstream's tenth of a disk would be 100 GB of a developer's, so the shares here are capped. */
export function defaultSettings(profile: Profile): EvictionSettings {
  const disk = { amount: 2 ** 30, percent: 5 };
  return {
    thresholds: {
      "memory.available": { amount: 100 * 2 ** 20 },
      "nodefs.available": disk,
      "nodefs.inodesFree": { amount: 20_000, percent: 5 },
      "imagefs.available": disk,
    },
    transitionMs: profile === "upstream" ? 300_000 : 30_000,
  };
}

export function amountOf({ amount = Infinity, percent }: Threshold, capacity: number): number {
  return Math.min(amount, percent === undefined ? Infinity : Math.floor((capacity * percent) / 100));
}

/** The defaults, with what the file's document changes. Throws an error that names the field at fault. */
export function settingsFrom(document: unknown, defaults: EvictionSettings): EvictionSettings {
  if (document === undefined || document === null) return defaults;
  if (!isJsonObject(document)) throw new Error("it must hold a map of settings");
  const { version = VERSION, evictionHard, evictionPressureTransitionPeriod: period, ...rest } = document;
  if (version !== VERSION) throw new Error(`version must be ${VERSION}, unlike ${JSON.stringify(version)}`);
  const [unknown] = Object.keys(rest);
  if (unknown !== undefined)
    throw new Error(`${unknown} is no setting; there are evictionHard and evictionPressureTransitionPeriod`);
  const hard = evictionHard ?? {};
  if (!isJsonObject(hard)) throw new Error("evictionHard must be a map from signals to thresholds");
  const given = Object.entries(hard).map(([signal, value]) => [signal, thresholdFrom(signal, value)] as const);
  const transitionMs = period === undefined ? defaults.transitionMs : durationMs(textOf(period));
  if (transitionMs === undefined)
    throw new Error(
      `evictionPressureTransitionPeriod must be a duration such as 30s, unlike ${JSON.stringify(period)}`,
    );
  return { thresholds: { ...defaults.thresholds, ...Object.fromEntries(given) }, transitionMs };
}

function thresholdFrom(signal: string, value: unknown): Threshold {
  if (!SIGNALS.some((known) => known === signal))
    throw new Error(`${signal} is no signal; there are ${SIGNALS.join(", ")}`);
  const text = textOf(value);
  const percent = Number(/^(\d+(?:\.\d+)?)%$/.exec(text)?.[1]);
  // As upstream, where 100% turns a signal off instead of evicting every pod.
  if (percent <= 100) return { percent: percent % 100 };
  if ((parseQuantity(text)?.nanos ?? -1n) >= 0n) return { amount: unitsOf(text) };
  throw new Error(`${signal} must be a quantity such as 500Mi or a share such as 10%, unlike ${JSON.stringify(value)}`);
}

function textOf(value: unknown): string {
  return typeof value === "string" || typeof value === "number" ? String(value) : "";
}
