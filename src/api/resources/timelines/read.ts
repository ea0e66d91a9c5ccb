import { json } from "node:stream/consumers";
import { Pod } from "../../../model/generated/core-v1.ts";
import { messageOf } from "../../../model/log.ts";
import { apiVersionOf, keyOf, type Metadata } from "../../../model/object.ts";
import { notFound } from "../../../model/status.ts";
import { PodTimeline, type Sightings, type Spans, SPANS_PATH, startStepsOf } from "../../../model/timeline.ts";
import type { ApiResponse } from "../../exchange.ts";
import type { Call } from "../../kind.ts";
import { keyOfTarget, type Operation } from "../../pipeline/operation.ts";
import { present } from "../../pipeline/present.ts";
import { agentNamed } from "../../streams/backend.ts";
import { refusalOf, send } from "../../streams/relay.ts";

const DEADLINE_MS = 5000;

export async function getTimeline(op: Operation, sightings: ReadonlyMap<string, Sightings>): Promise<ApiResponse> {
  const { context, request } = op;
  const key = keyOfTarget(op);
  context.auth.require(request.user, { verb: "get", group: "", version: "v1", resource: Pod.plural, ...key });
  const pod = context.table(Pod).get(keyOf(key));
  if (!pod) throw notFound(Pod, key.name);
  const { spans = {}, note } = await askNode(pod, op);
  const timeline: PodTimeline = {
    apiVersion: apiVersionOf(PodTimeline),
    kind: PodTimeline.kind,
    // What is never stored has neither a UID nor a version.
    metadata: { ...key, creationTimestamp: pod.metadata.creationTimestamp } as Metadata,
    steps: startStepsOf(pod, sightings.get(pod.metadata.uid), spans),
    note,
  };
  return present(op, timeline);
}

async function askNode({ metadata, spec, status }: Pod, call: Call): Promise<{ spans?: Spans; note?: string }> {
  if (!spec.nodeName) return {};
  const deadline = new AbortController();
  const cancel = call.context.clock.after(DEADLINE_MS, () => deadline.abort());
  const request = { ...call.request, signal: AbortSignal.any([call.request.signal, deadline.signal]) };
  try {
    const asking = { method: "GET", path: `${SPANS_PATH}?uid=${metadata.uid}`, headers: {} };
    const { answer } = await send(agentNamed(spec.nodeName, call.context), asking, { ...call, request });
    if (answer.statusCode !== 200) throw await refusalOf(answer);
    const spans = (await json(answer)) as Spans;
    const isForgotten = !spans["admit"] && status?.startTime;
    return isForgotten ? { note: `The agent of ${spec.nodeName} has restarted since it took the pod.` } : { spans };
  } catch (error) {
    const cause = deadline.signal.aborted ? `no answer in ${DEADLINE_MS / 1000} s` : messageOf(error);
    return { note: `Cannot ask ${spec.nodeName} for its steps: ${cause}` };
  } finally {
    cancel();
  }
}
