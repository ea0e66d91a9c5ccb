import { type Family, gauge, type Sample, summed } from "../../model/prometheus.ts";
import { type ApiContext, perServer } from "../context.ts";
import { allWaits } from "../resources/waits/view.ts";

/** Each wait is counted under the first age that it is below. */
const AGES = [
  [60, "0-1m"],
  [600, "1m-10m"],
  [3600, "10m-1h"],
] as const;
const MOST_KINDS = 200;
const MOST_REASONS_OF_A_KIND = 100;
const OTHER = "Other";

/** The reasons of each kind that have been labels so far. Whoever may write a status can make up more. */
const vocabularyOf = perServer(() => new Map<string, Set<string>>());

function labelsOf(kind: string, reason: string, context: ApiContext): { kind: string; reason: string } {
  const isWord = (text: string): boolean => /^\w{1,64}$/.test(text);
  const kinds = vocabularyOf(context);
  if (!kinds.has(kind) && kinds.size < MOST_KINDS && isWord(kind)) kinds.set(kind, new Set());
  const reasons = kinds.get(kind);
  if (reasons && reasons.size < MOST_REASONS_OF_A_KIND && isWord(reason)) reasons.add(reason);
  return { kind: reasons ? kind : OTHER, reason: reasons?.has(reason) ? reason : OTHER };
}

export function waitMetrics(context: ApiContext): Family[] {
  const nowMs = context.clock.nowMs();
  const counts: Sample[] = [];
  const oldest = new Map<string, Sample>();
  for (const { object, reason, metadata } of allWaits(context)) {
    const labels = labelsOf(object.kind, reason, context);
    const seconds = Math.max(0, (nowMs - Date.parse(metadata.creationTimestamp)) / 1000 || 0);
    const [, age = "1h+"] = AGES.find(([below]) => seconds < below) ?? [];
    counts.push({ labels: { age, ...labels }, value: 1 });
    const key = `${labels.kind} ${labels.reason}`;
    if (seconds >= (oldest.get(key)?.value ?? 0)) oldest.set(key, { labels, value: seconds });
  }
  return [
    gauge("underway_waits", "What `kubectl get waits` lists.", summed(counts)),
    gauge("underway_oldest_wait_seconds", "The age of the oldest of those waits.", [...oldest.values()]),
  ];
}
