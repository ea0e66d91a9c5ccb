// A pod's timeline is put together when it is asked for, from what the server and the pod's node have in memory.
// So a start costs no write for it.
import { Pod } from "../../../model/generated/core-v1.ts";
import { isPodReady } from "../../../model/pod.ts";
import { OBJECT_META, type Schema } from "../../../model/schema.ts";
import { PodTimeline, type Sightings } from "../../../model/timeline.ts";
import { type ApiContext, perServer } from "../../context.ts";
import type { Kind } from "../../kind.ts";

const TEXT: Schema = { type: "string" };
const TIME: Schema = { ...TEXT, format: "date-time" };

const SCHEMA: Schema = {
  type: "object",
  description: "How long each step of a pod's start took. Reading it takes the right to get the pod.",
  properties: {
    apiVersion: TEXT,
    kind: TEXT,
    metadata: OBJECT_META,
    steps: {
      type: "array",
      description: "Those that have begun, in order.",
      items: {
        type: "object",
        properties: {
          step: { ...TEXT, description: "schedule, mount, network, pull, start, init or ready." },
          container: TEXT,
          beganAt: TIME,
          endedAt: { ...TIME, description: "Absent until it has succeeded." },
          isRounded: { type: "boolean", description: "One of its times is known only to the second." },
        },
      },
    },
    note: { ...TEXT, description: "Why the node's steps are missing." },
  },
};

/** By pod UID. */
const sightingsOf = perServer(() => new Map<string, Sightings>());

function noteSightings(context: ApiContext): void {
  const sightings = sightingsOf(context);
  context.table(Pod).subscribe((_key, pod, old) => {
    const isSame = pod?.metadata.uid === old?.metadata.uid;
    if (old && !isSame) sightings.delete(old.metadata.uid);
    if (!pod) return;
    const nowMs = context.clock.nowMs();
    if (!isSame) sightings.set(pod.metadata.uid, { createdAtMs: nowMs });
    const seen = sightings.get(pod.metadata.uid);
    if (seen && pod.spec.nodeName) seen.boundAtMs ??= nowMs;
    if (seen && isPodReady(pod)) seen.readyAtMs ??= nowMs;
  });
}

export const podTimelineKind: Kind<PodTimeline> = {
  resource: PodTimeline,
  verbs: ["get"],
  schema: SCHEMA,
  authorizesItself: true,
  handlers: {
    get: async (operation) => (await import("./read.ts")).getTimeline(operation, sightingsOf(operation.context)),
  },
  columns: [{ name: "Steps", cell: ({ steps }) => steps.map(summaryOf).join(", ") }],
  start: noteSightings,
};

function summaryOf({ step, beganAt, endedAt }: PodTimeline["steps"][number]): string {
  return `${step} ${endedAt ? `${Date.parse(endedAt) - Date.parse(beganAt)}ms` : "unfinished"}`;
}
