// Containers that run no process. A script is read for three things: a trap of TERM, a `sleep N` and a last `exit N`.
import type { Run, RunSpec, Runtime, Sandbox } from "../../../src/node/runtime/runtime.ts";
import { type Clock, sleep } from "../../../src/model/clock.ts";
import { Table } from "../../../src/model/table.ts";

const CALL_MS = 30;
const RUNS_KEPT = 2;

/** A machine's containers, which outlive its agents. */
export class Containers {
  readonly sandboxes = new Table<Sandbox>();
  readonly runs = new Table<Run>();
  /** The pods of which anything is left. */
  readonly pods = new Set<string>();
  /** By the id of a run that has not ended. */
  readonly specs = new Map<string, RunSpec>();
  /** Whether a process is in a call to a volume that does not answer, where no signal reaches it. */
  isStuck = (_spec: RunSpec) => false;
  onSignal = (_run: Run) => {};
  readonly #clock: Clock;
  readonly #newId: () => string;

  constructor(clock: Clock, newId: () => string) {
    this.#clock = clock;
    this.#newId = newId;
  }

  end(id: string, code: number, reason = code === 0 ? "Completed" : "Error"): void {
    if (!this.specs.delete(id)) return;
    this.runs.set(id, { ...this.runs.get(id), exit: { code, reason, finishedAtMs: this.#clock.nowMs() } });
  }

  losePower(): void {
    for (const id of this.specs.keys()) this.end(id, 255, "Unknown");
    for (const uid of this.sandboxes.keys()) this.sandboxes.set(uid, undefined);
  }

  #runsOf(podUid: string): Run[] {
    return this.runs.all().filter((run) => run.podUid === podUid);
  }

  #start(spec: RunSpec): Run {
    const { origin, image, process } = spec;
    const sandbox = this.sandboxes.get(origin.podUid);
    if (!sandbox) throw new Error("the pod has no sandbox");
    const run = {
      ...origin,
      id: this.#newId(),
      sandboxId: sandbox.id,
      imageConfigId: image.id,
      user: { uid: 0, gid: 0, groups: [] },
      stopSignal: "SIGTERM",
      startedAtMs: this.#clock.nowMs(),
    };
    const earlier = this.#runsOf(origin.podUid).filter(({ name }) => name === origin.name);
    for (const { id } of earlier.slice(0, 1 - RUNS_KEPT)) this.runs.set(id, undefined);
    this.specs.set(run.id, spec);
    this.runs.set(run.id, run);
    const script = process.args.at(-1);
    const [seconds, code] = [/sleep (\d+)/, /exit (\d+)$/].map((word) => Number(word.exec(script)?.[1] ?? 0));
    this.#clock.after(seconds * 1000 + CALL_MS, () => this.end(run.id, code));
    return run;
  }

  #signal(id: string, signal: string): void {
    const spec = this.specs.get(id);
    if (!spec) return;
    this.onSignal(this.runs.get(id));
    if (this.isStuck(spec)) return;
    if (signal === "SIGKILL") this.end(id, 137);
    else if (spec.process.args.at(-1).includes("TERM")) this.end(id, 0);
  }

  /** The runtime as one agent has it. All that it does and learns takes a turn of that agent's clock. */
  open(clock: Clock): Runtime {
    const [sandboxes, runs] = [mirror(this.sandboxes, clock), mirror(this.runs, clock)];
    const call = async (work) => {
      await sleep(clock, CALL_MS);
      const result = work();
      await sleep(clock, 1);
      return result;
    };
    const removeSandbox = (podUid: string) => {
      for (const { id } of this.#runsOf(podUid)) this.end(id, 137);
      this.sandboxes.set(podUid, undefined);
    };
    return {
      version: async () => "simulated://1",
      sandboxes,
      runs,
      createSandbox: async (spec, connect) => {
        await call(() => this.pods.add(spec.podUid));
        const { address } = await connect(spec.hostNetwork ? undefined : `/run/netns/${spec.podUid}`);
        await call(() => this.sandboxes.set(spec.podUid, { ...spec, id: this.#newId(), address }));
      },
      removeSandbox: (podUid) => call(() => removeSandbox(podUid)),
      removePod: (podUid) =>
        call(() => {
          removeSandbox(podUid);
          for (const { id } of this.#runsOf(podUid)) this.runs.set(id, undefined);
          this.pods.delete(podUid);
        }),
      podUids: () => [...this.pods],
      start: (spec, signal) => call(() => (signal.throwIfAborted(), this.#start(spec))),
      signal: (id, signal) => void clock.after(0, () => this.#signal(id, signal)),
    };
  }
}

function mirror<T>(source: Table<T>, clock: Clock): Table<T> {
  const copy = new Table<T>();
  for (const key of source.keys()) copy.set(key, source.get(key));
  source.subscribe((key, item) => clock.after(0, () => copy.set(key, item)));
  return copy;
}
