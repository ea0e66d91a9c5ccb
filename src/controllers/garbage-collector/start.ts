import { KINDS } from "../../client/informers.ts";
import { Project } from "../../model/generated/openshift-project-v1.ts";
import { apiVersionOf } from "../../model/object.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import { isWatched } from "../kinds.ts";
import { garbageCollector } from "./controller.ts";
import { presenceReader } from "./owners.ts";

/** Runs one collector for each kind, for as long as the kind is served. So a broken kind holds up only its own. */
export function startGarbageCollectors(environment: LoopEnvironment): void {
  const { informers, signal } = environment;
  const readPresence = presenceReader(informers);
  const running = new Map<string, AbortController>();

  const followKinds = (): void => {
    const kinds = signal.aborted ? [] : (informers.kinds.get(KINDS)?.filter(isWatched) ?? []);
    // A Project is collected as the Namespace that it is.
    const own = kinds.filter(({ group }) => group !== Project.group);
    const wanted = new Map(own.map((kind) => [`${apiVersionOf(kind)}/${kind.plural}`, kind]));
    for (const [name, collector] of running) {
      if (wanted.has(name)) continue;
      collector.abort();
      running.delete(name);
    }
    for (const [name, kind] of wanted) {
      if (running.has(name)) continue;
      const collector = new AbortController();
      running.set(name, collector);
      runController(garbageCollector(kind, readPresence), { ...environment, signal: collector.signal });
    }
  };
  informers.kinds.subscribe(followKinds);
  signal.addEventListener("abort", followKinds);
  followKinds();
}
