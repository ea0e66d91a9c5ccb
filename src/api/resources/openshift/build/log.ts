// A build's log: that of each of its pod's containers in turn.
import { Readable } from "node:stream";
import { isBuildFinished, phaseOf } from "../../../../model/build-configs.ts";
import type { Pod } from "../../../../model/generated/core-v1.ts";
import { Build } from "../../../../model/generated/openshift-build-v1.ts";
import { keyOf } from "../../../../model/object.ts";
import { allContainers } from "../../../../model/pod.ts";
import { badRequest, notFound, statusError } from "../../../../model/status.ts";
import { flagOf, parseLogOptions, type LogOptions } from "../../../../model/stream-options.ts";
import { text, type ApiResponse } from "../../../exchange.ts";
import type { Call } from "../../../kind.ts";
import { agentNamed } from "../../../streams/backend.ts";
import { sendLog } from "../../../streams/log.ts";
import { queryOf } from "../../../streams/pod.ts";
import { refusalOf, send } from "../../../streams/relay.ts";
import { awaitProgress, standingOf, stateOf } from "./progress.ts";

/** As on OpenShift. */
const START_WAIT_MS = 30_000;
/** A follower waits this much longer for a pod that exists, whose image may be on its way. */
const POD_WAIT_MS = 120_000;

export async function buildLog(named: Build, call: Call): Promise<ApiResponse> {
  const { query } = call.request;
  const { previous, ...options } = parseLogOptions(query, named.metadata.name);
  const target = previous ? predecessorOf(named, call) : named;
  const { name } = target.metadata;
  const isQueued = (build: Build | undefined): boolean => !!build && ["New", "Pending"].includes(phaseOf(build));
  if (isQueued(target) && flagOf(query, "nowait")) return text("");

  let { build, pod } = await awaitProgress(target, call, (now) => !isQueued(now.build), START_WAIT_MS);
  if (isQueued(build) && pod && options.follow)
    ({ build, pod } = await awaitProgress(target, call, (now) => !isQueued(now.build), POD_WAIT_MS));
  if (isQueued(build))
    throw statusError("Timeout", `timed out waiting for build ${name} to start: it ${standingOf(build)}`);
  if (!pod?.spec.nodeName) throw badRequest(`build ${name} has no pod to read a log from: it ${standingOf(build)}`);

  const all = allContainers(pod.spec).map((container) => container.name);
  const chosen = query.get("container");
  if (chosen && !all.includes(chosen)) throw badRequest(`container ${chosen} is not valid for build ${name}`);
  const chunks = logsOf(target, pod, chosen ? [chosen] : all, options, call);
  return {
    type: "raw",
    async serve(client) {
      // Until the first bytes are here, a refusal by the node can still be the answer.
      const first = await chunks.next();
      await sendLog(client, Readable.from(resumed(first, chunks), { objectMode: false }));
    },
  };
}

async function* resumed(first: IteratorResult<Buffer>, rest: AsyncGenerator<Buffer>): AsyncGenerator<Buffer> {
  if (first.done) return;
  yield first.value;
  yield* rest;
}

function predecessorOf({ metadata: { namespace, name } }: Build, call: Call): Build {
  const [, config, number] = /^(.*)-(\d+)$/.exec(name) ?? [];
  if (!config || Number(number) < 2) throw badRequest(`build ${name} has no previous build`);
  const key = { namespace, name: `${config}-${Number(number) - 1}` };
  const { group, version, plural: resource } = Build;
  call.context.auth.require(call.request.user, { verb: "get", group, version, resource, subresource: "log", ...key });
  const build = call.context.table(Build).get(keyOf(key));
  if (!build) throw notFound(Build, key.name);
  return build;
}

async function* logsOf(
  build: Build,
  pod: Pod,
  containers: readonly string[],
  options: Omit<LogOptions, "previous">,
  call: Call,
): AsyncGenerator<Buffer> {
  const agent = agentNamed(pod.spec.nodeName ?? "", call.context);
  let { limitBytes } = options;
  for (const container of containers) {
    const hasStarted = (latest: Pod | undefined): boolean => {
      const { running, terminated } = stateOf(latest, container);
      return !!(running ?? terminated);
    };
    const follows = options.follow && !isBuildFinished(build);
    const latest = await awaitProgress(build, call, (now) => !follows || !now.pod || hasStarted(now.pod));
    if (!hasStarted(latest.pod) || limitBytes === 0) return;
    const path = `/containerLogs/${keyOf(pod.metadata)}/${container}?${queryOf({ ...options, limitBytes })}`;
    const { answer } = await send(agent, { method: "GET", path, headers: {} }, call);
    if (answer.statusCode !== 200) throw await refusalOf(answer);
    for await (const chunk of answer as AsyncIterable<Buffer>) {
      if (limitBytes !== undefined) limitBytes -= chunk.length;
      yield chunk;
    }
  }
}
