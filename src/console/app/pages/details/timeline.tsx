// The steps of a pod's start, as a waterfall.
import type { ReactNode } from "react";
import { shortDuration } from "../../../../model/duration.ts";
import type { Pod } from "../../../../model/generated/core-v1.ts";
import { isPodFinished, isPodReady } from "../../../../model/pod.ts";
import { PodTimeline, type StartStep } from "../../../../model/timeline.ts";
import { useLive } from "../../api/live.ts";
import { standIn } from "../../parts/states.tsx";
import { useNowMs } from "../../parts/status.tsx";
import { Alert } from "../../patternfly.ts";

const STEPS: Readonly<Record<StartStep["step"], readonly [title: string, meaning: string]>> = {
  schedule: ["Schedule", "Finding it a node"],
  mount: ["Mount", "Waiting for its volumes, and setting them up"],
  network: ["Network", "Giving it namespaces and an address"],
  pull: ["Pull", "Finding or pulling the image of"],
  start: ["Start", "Creating and starting"],
  init: ["Init", "Running"],
  ready: ["Ready", "Passing its probes, and saying so"],
};

function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s` : shortDuration(ms);
}

export function Timeline({ pod }: { pod: Pod }): ReactNode {
  const { namespace, name } = pod.metadata;
  const isOver = isPodFinished(pod);
  const listed = useLive(PodTimeline, { namespace, name, pollMs: isOver || isPodReady(pod) ? 60_000 : 2000 });
  const nowMs = useNowMs();
  const [timeline] = listed.items;
  if (!timeline) return standIn(listed);
  const bars = timeline.steps.map((step) => {
    const fromMs = Date.parse(step.beganAt);
    return {
      ...step,
      fromMs,
      toMs: step.endedAt ? Date.parse(step.endedAt) : isOver ? fromMs : Math.max(fromMs, nowMs),
    };
  });
  const originMs = Math.min(...bars.map(({ fromMs }) => fromMs));
  const totalMs = Math.max(...bars.map(({ toMs }) => toMs)) - originMs;
  const share = (ms: number): string => `${(100 * ms) / (totalMs || 1)}%`;
  const isReady = bars.some(({ step, endedAt }) => step === "ready" && endedAt);
  return (
    <>
      {timeline.note && <Alert isInline variant="info" title={`Only some steps are known. ${timeline.note}`} />}
      {isReady && (
        <p>
          From creation to ready in <b>{duration(totalMs)}</b>
        </p>
      )}
      <table className="small-table timeline" aria-label="Steps of its start">
        <tbody>
          {bars.map(({ step, container, fromMs, toMs, endedAt, isRounded }) => (
            <tr key={`${step} ${container}`}>
              <th scope="row">
                {STEPS[step][0]}{" "}
                <small className="subtle">
                  {STEPS[step][1]} {container}
                </small>
              </th>
              <td>
                {isRounded && "about "}
                {endedAt ? duration(toMs - fromMs) : isOver ? "did not finish" : `${duration(toMs - fromMs)} so far`}
              </td>
              <td>
                <div
                  className={endedAt ? "bar busy" : "bar warn"}
                  style={{ marginLeft: share(fromMs - originMs), width: share(toMs - fromMs) }}
                />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
