import type { ReactNode } from "react";
import { shortDuration } from "../../../model/duration.ts";
import { nowMs } from "../api/transport.ts";
import { Store, useStore } from "../store.ts";

export type Tone = "good" | "busy" | "warn" | "bad" | "quiet";

const TONES: readonly (readonly [Tone, RegExp])[] = [
  ["bad", /Err|Fail|BackOff|NotReady|Invalid|OOM|Evicted|Lost|Unknown|Degraded|Unavailable|critical|ExitCode/],
  ["warn", /Terminating|Disabled|Released|[Ww]arning|Cancelled/],
  ["busy", /Pending|Creating|Init|^New/],
  ["good", /^(Running|Ready|Active|Bound|Available|Complete\b)/],
];

export function toneOf(word: string): Tone {
  return TONES.find(([, pattern]) => pattern.test(word))?.[0] ?? "quiet";
}

export function Status({ word, tone = toneOf(word) }: { word: string; tone?: Tone }): ReactNode {
  return <span className={`status ${tone}`}>{word}</span>;
}

const ticks = new Store(0);
setInterval(() => document.hidden || ticks.set(ticks.value + 1), 1000);

/** The present, anew each second. */
export function useNowMs(): number {
  useStore(ticks);
  return nowMs();
}

export function Age({ since, suffix }: { since: string | undefined; suffix?: string }): ReactNode {
  const ageMs = useNowMs() - Date.parse(since ?? "");
  if (!since || Number.isNaN(ageMs)) return undefined;
  return (
    <time dateTime={since} title={new Date(since).toLocaleString()}>
      {shortDuration(Math.max(0, ageMs))}
      {suffix}
    </time>
  );
}
