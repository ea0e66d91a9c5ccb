// `oc new-app` and `oc tag` see only the tags that have an image, and never ask for the others by name. So for a client,
// to read the shared streams is to use them, and the answer waits for their import.
import { sleep } from "../../../../model/clock.ts";
import { ImageStream, type TagReference } from "../../../../model/generated/openshift-image-v1.ts";
import { awaitsFirstUse, historyOf } from "../../../../model/image-streams.ts";
import { messageOf } from "../../../../model/log.ts";
import { SHARED_NAMESPACE } from "../../../../model/projects.ts";
import { byNamespace } from "../../../../model/table.ts";
import { type ApiContext, perServer } from "../../../context.ts";
import { header } from "../../../exchange.ts";
import type { Call } from "../../../kind.ts";
import { registryPolicyOf } from "./registry-access.ts";

/** No read waits beyond this from the start of an import. The import itself goes on. */
const LONGEST_WAIT_MS = 20_000;
/** After a failure, reads are answered at once for this long, unless the mirrors change. */
const REST_MS = 5 * 60_000;

interface Attempt {
  readonly inputs: string;
  readonly atMs: number;
  readonly settled: Promise<void>;
}

const attemptsOf = perServer(() => new Map<string, Attempt>());

/** For a client's read of streams or of their tags. To print a table of all of them is not to use them. */
export function importBeforeRead({ context, request, namespace, name }: Call): Promise<void> | undefined {
  if (namespace !== SHARED_NAMESPACE || request.sourceIp === undefined) return undefined;
  if (!name && header(request, "accept")?.includes("as=Table")) return undefined;
  return importOnFirstUse(context, name?.split(":")[0]);
}

/** Imports the unused tags of one shared stream, or of all. It never fails: a tag that cannot be imported says why. */
export async function importOnFirstUse(context: ApiContext, name?: string): Promise<void> {
  const streams = context.table(ImageStream).lookup(byNamespace, SHARED_NAMESPACE);
  await Promise.all(
    streams.filter(({ metadata }) => !name || metadata.name === name).map((stream) => attempt(stream, context)),
  );
}

async function attempt(stream: ImageStream, context: ApiContext): Promise<void> {
  const { clock, log } = context;
  const { name, uid, generation } = stream.metadata;
  const unused = stream.spec.tags?.filter((tag) => awaitsFirstUse(tag) && historyOf(stream, tag.name).length === 0);
  if (!unused?.length) return;
  const inputs = JSON.stringify([uid, generation, registryPolicyOf(context)]);
  const last = attemptsOf(context).get(name);
  if (last?.inputs === inputs && clock.nowMs() < last.atMs + REST_MS) return last.settled;

  const finished = new AbortController();
  const importing = importTags(stream, unused, context)
    .catch(
      (error: unknown) =>
        context.signal.aborted || log.warn("an image stream could not be imported", { name, error: messageOf(error) }),
    )
    .finally(() => finished.abort());
  const settled = Promise.race([importing, sleep(clock, LONGEST_WAIT_MS, finished.signal)]).then(() => {});
  attemptsOf(context).set(name, { inputs, atMs: clock.nowMs(), settled });
  return settled;
}

async function importTags(stream: ImageStream, tags: readonly TagReference[], context: ApiContext): Promise<void> {
  const { fetchAll, recordCurrent, storeImages } = await import("./importer.ts");
  const importer = {
    context,
    namespace: SHARED_NAMESPACE,
    signal: context.signal,
    onlyMirrors: context.settings.isOffline,
  };
  const specs = tags.flatMap(({ name, from, importPolicy }) =>
    from?.kind === "DockerImage" ? [{ from, to: { name }, importPolicy }] : [],
  );
  const outcomes = await fetchAll(specs, importer);
  await storeImages(outcomes, importer);
  await context.change(ImageStream, stream.metadata, (current) =>
    recordCurrent(current, outcomes, context.clock.nowMs(), ". It is tried again when it is next used"),
  );
}
