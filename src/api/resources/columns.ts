import { shortDuration } from "../../model/duration.ts";
import type { KubeObject } from "../../model/object.ts";
import type { Column } from "../kind.ts";

export function timeSince(time: string | undefined, nowMs: number): string {
  return time ? shortDuration(nowMs - Date.parse(time)) : "<unknown>";
}

export function ago(time: string | undefined, nowMs: number): string {
  return time ? `${timeSince(time, nowMs)} ago` : "";
}

export const ageColumn: Column<KubeObject> = {
  name: "Age",
  cell: ({ metadata }, nowMs) => timeSince(metadata.creationTimestamp, nowMs),
};
