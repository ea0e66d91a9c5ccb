import { backOffMs, sleep } from "../../model/clock.ts";
import { PersistentVolume, PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { ObjectKey } from "../../model/object.ts";
import { isClaimBound } from "../../model/storage.ts";
import { type Feed, followHostPath, followObject } from "../volumes/feeds.ts";
import type { Claimed } from "./claims.ts";

const LONGEST_RETRY_MS = 800;

/** Only the claim is watched. Its volume is read whenever it changes, as it does after each change that matters. */
export function followClaim(key: ObjectKey, feed: Feed<Claimed>): void {
  let round = new AbortController();
  let latest: PersistentVolumeClaim | undefined;
  feed.signal.addEventListener("abort", () => round.abort());
  followObject(PersistentVolumeClaim, key, {
    ...feed,
    report(input) {
      if (input.state === "present" && input.value === latest) return;
      round.abort();
      round = new AbortController();
      latest = input.state === "present" ? input.value : undefined;
      if (input.state !== "present") feed.report(input);
      else if (isClaimBound(input.value)) void readVolume(input.value, { ...feed, signal: round.signal });
      else feed.report({ state: "present", value: { claim: input.value } });
    },
  });
}

async function readVolume(claim: PersistentVolumeClaim, feed: Feed<Claimed>): Promise<void> {
  const { client, clock, signal } = feed;
  const report = (rest: Omit<Claimed, "claim">): void => {
    if (!signal.aborted) feed.report({ state: "present", value: { claim, ...rest } });
  };
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      const value = await client.find(PersistentVolume, { name: claim.spec.volumeName ?? "" });
      if (!value) return report({ volume: { state: "absent" } });
      const volume = { state: "present", value } as const;
      const path = (value.spec.hostPath ?? value.spec.local)?.path;
      if (path === undefined) return report({ volume });
      return await followHostPath(path, { ...feed, report: (found) => report({ volume, found }) });
    } catch (error) {
      report({ volume: { state: "unreadable", problem: messageOf(error) } });
      await sleep(clock, backOffMs(failures, 20, LONGEST_RETRY_MS), signal);
    }
  }
}
