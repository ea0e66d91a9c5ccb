// The real runtime: crun or runc, under conmon.
import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { availableParallelism, constants } from "node:os";
import { join } from "node:path";
import { type Cgroup, isCgroupV2, type Limits, openCgroup, type Statistics, type Usage } from "../../linux/cgroups.ts";
import { hasCode } from "../../linux/libc.ts";
import { run as runProgram } from "../../linux/run.ts";
import { isRootless } from "../../linux/rootless.ts";
import { dialFrom } from "../../linux/sockets.ts";
import type { Clock } from "../../model/clock.ts";
import { type Log, messageOf } from "../../model/log.ts";
import type { ReadonlyTable } from "../../model/table.ts";
import type { Console } from "../streams/workloads.ts";
import { writeBundle } from "./bundle.ts";
import { type Choice, chooseRuntime } from "./choice.ts";
import { type Conmon, RuncRefusal, superviseContainer } from "./conmon.ts";
import { crunToCreate, prepareCgroup, suitsCrun } from "./crun.ts";
import { Stage } from "./idmap.ts";
import type { Setting } from "./oci.ts";
import { ownBounds } from "./privileges.ts";
import { ensureReaper, REAPER } from "./reaper.ts";
import { type RunRecord, Runs, UNSTARTED } from "./runs.ts";
import {
  ConfigError,
  type Connection,
  type Resize,
  type Run,
  runsByPod,
  type RunSpec,
  type Runtime,
  type Sandbox,
  type SandboxSpec,
  type Traffic,
  untilEnded,
} from "./runtime.ts";
import { Sandboxes, SANDBOXES_DIR } from "./sandboxes.ts";
import { attach, exec } from "./sessions.ts";
import { programPath } from "./tools.ts";
import { trafficIn } from "./traffic.ts";
import { Turns } from "./turns.ts";

export interface RuntimeOptions {
  /** The node's directory, and the name of its cgroup. */
  readonly dir: string;
  readonly cgroup: string;
  readonly clock: Clock;
  readonly log: Log;
  /** Stops the watching of containers. They keep running. */
  readonly signal: AbortSignal;
}

const PODS_CGROUP = "pods";
const PAUSE_MS = 100;
const FIRST_REALTIME_SIGNAL = 34;
const LAST_REALTIME_SIGNAL = 64;

/** crun has not made a container. Nothing of it has run. */
class CrunFailure extends Error {}

/** Moves this process into the node's cgroup, so that every conmon starts there and no container is outside it. */
export async function openRuntime(options: RuntimeOptions): Promise<Runtime> {
  setMaxListeners(0, options.signal);
  const cgroup = openCgroup(options.cgroup, options.dir).create();
  cgroup
    .child(PODS_CGROUP)
    .create()
    .setLimits({ cpuShares: availableParallelism() * 1024 });
  const runtime = new RuncRuntime(options, cgroup);
  await runtime.adopt();
  return runtime;
}

class RuncRuntime implements Runtime {
  readonly #options: RuntimeOptions;
  readonly #cgroup: Cgroup;
  readonly #sandboxes: Sandboxes;
  readonly #runs: Runs;
  readonly #choice: Promise<Choice> = chooseRuntime({ isRootless });
  readonly #bounds = ownBounds();
  /** Settles once this process is in the node's cgroup. The kernel takes a while, which need not delay the node. */
  readonly #joined: Promise<void>;
  /** A start is mostly computing, so more at once only make each slower. One that hangs gives up its turn. */
  readonly #starts: Turns;
  #launchedAtMs = 0;

  constructor(options: RuntimeOptions, cgroup: Cgroup) {
    const pods = cgroup.child(PODS_CGROUP);
    this.#options = options;
    this.#cgroup = cgroup;
    this.#sandboxes = new Sandboxes(join(options.dir, SANDBOXES_DIR), pods);
    this.#runs = new Runs({ ...options, dir: join(options.dir, "containers"), cgroup: pods });
    this.#starts = new Turns(options.clock, { atOnce: availableParallelism() * 3, longestMs: 2000 });
    this.#joined = cgroup.add(process.pid);
    this.#joined.catch((error: unknown) =>
      options.log.error("cannot join the node's cgroup", { error: messageOf(error) }),
    );
  }

  get sandboxes(): ReadonlyTable<Sandbox> {
    return this.#sandboxes.table;
  }

  get runs(): ReadonlyTable<Run> {
    return this.#runs.table;
  }

  adopt(): Promise<void> {
    return this.#runs.adopt(this.#sandboxes.podUids());
  }

  async version(): Promise<string> {
    const choice = await this.#choice;
    if (choice.name === "crun") return `crun://${choice.version}`;
    return `runc://${/version (\S+)/.exec(await runProgram(programPath("runc"), ["--version"]))?.[1]}`;
  }

  createSandbox(spec: SandboxSpec, connect: (namespacePath?: string) => Promise<Connection>): Promise<void> {
    return this.#sandboxes.create(spec, connect);
  }

  removeSandbox(podUid: string): Promise<void> {
    return this.#sandboxes.remove(podUid);
  }

  async removePod(podUid: string): Promise<void> {
    if (existsSync(this.#sandboxes.path(podUid))) await this.#sandboxes.remove(podUid);
    for (const { id } of this.runs.lookup(runsByPod, podUid)) {
      this.signal(id, "SIGKILL");
      await untilEnded(this, id, this.#options.signal);
      await this.#runs.discard(id, [podUid]);
    }
  }

  podUids(): string[] {
    return [...new Set([...this.#sandboxes.podUids(), ...this.runs.all().map(({ podUid }) => podUid)])];
  }

  async start(spec: RunSpec, signal: AbortSignal): Promise<Run> {
    await this.#joined;
    const { name } = await this.#choice;
    return this.#starts.during(async () => {
      const sandbox = this.sandboxes.get(spec.origin.podUid);
      if (name === "runc" || !sandbox || !suitsCrun(spec, sandbox)) return this.#start(spec, signal);
      try {
        return await this.#start(spec, signal, name);
      } catch (error) {
        if (!(error instanceof CrunFailure)) throw error;
        // runc may have what this crun lacks. If not, the pod shows its refusal, in the words that upstream's would.
        const { podUid, name: container } = spec.origin;
        this.#options.log.info("crun made no container, so runc tries", { podUid, container, error: error.message });
        return this.#start(spec, signal);
      }
    });
  }

  async #start(spec: RunSpec, signal: AbortSignal, runtime?: RunRecord["runtime"]): Promise<Run> {
    signal.throwIfAborted();
    const id = randomBytes(32).toString("hex");
    let run: RunRecord;
    try {
      run = await this.#launch(spec, { ...(await this.#prepare(id, spec, signal)), runtime }, signal);
    } catch (error) {
      await this.#runs.discard(id, [spec.origin.podUid]);
      throw error;
    }
    this.#runs.follow(run);
    this.#runs
      .prune(run)
      .catch((error: unknown) => this.#options.log.warn("cannot remove an old container", { error: messageOf(error) }));
    return run;
  }

  async #prepare(id: string, spec: RunSpec, signal: AbortSignal): Promise<RunRecord> {
    const { origin, container, image } = spec;
    const sandbox = this.sandboxes.get(origin.podUid);
    if (!sandbox) throw new Error("the pod has no sandbox");
    const shared = this.#sandboxes.shared(sandbox, !!container.securityContext?.readOnlyRootFilesystem);
    const user = await writeBundle(this.#runs.dirOf(id), spec, {
      sandbox,
      bounds: this.#bounds,
      seccompDir: join(this.#options.dir, "seccomp"),
      cgroupsPath: this.#cgroup.runtimePath(`${PODS_CGROUP}/${origin.podUid}/${id}`),
      cgroupV2: isCgroupV2(),
      limitsSwap: this.#cgroup.limitsSwap(),
      limitsCpu: this.#cgroup.limitsCpu(),
      namespaces: { ...shared.namespaces, ...(await this.#processNamespace(sandbox, spec, signal)) },
      files: shared.files,
    });
    return {
      ...origin,
      id,
      sandboxId: sandbox.id,
      imageConfigId: image.id,
      user,
      stopSignal: container.lifecycle?.stopSignal ?? (image.config.StopSignal || "SIGTERM"),
      startedAtMs: this.#options.clock.nowMs(),
      stdinOnce: !!container.stdinOnce && !container.tty,
      messageFallsBackToLog: container.terminationMessagePolicy === "FallbackToLogsOnError",
    };
  }

  async #processNamespace(
    { podUid, processes, ownUsers, ids }: Sandbox,
    { target }: RunSpec,
    signal: AbortSignal,
  ): Promise<Setting["namespaces"]> {
    if (processes === "node") return {};
    if (processes === "pod") {
      const path = `${PODS_CGROUP}/${podUid}/${REAPER}`;
      const dir = this.#sandboxes.path(podUid, REAPER);
      const users = ownUsers ? { ids, path: this.#sandboxes.path(podUid, "user") } : undefined;
      return {
        pid: `/proc/${await ensureReaper(dir, this.#cgroup.child(path), this.#cgroup.runtimePath(path), signal, users)}/ns/pid`,
      };
    }
    if (target === undefined) return { pid: undefined };
    const pid = this.#livePid(target);
    if (!pid) throw new ConfigError("the target container is not running");
    return { pid: `/proc/${pid}/ns/pid` };
  }

  /** The record is stored between the runtime's two steps, so that no process ever runs of which a later agent would not know. */
  async #launch(spec: RunSpec, prepared: RunRecord, signal: AbortSignal): Promise<RunRecord> {
    const { id, runtime } = prepared;
    const dir = this.#runs.dirOf(id);
    signal.throwIfAborted();
    const conmon = this.#create(spec, prepared);
    const abandon = (): void => void conmon.process.kill("SIGKILL");
    signal.addEventListener("abort", abandon);
    try {
      this.#cgroup.note(conmon.process.pid ?? 0);
      const pid = await conmon.next().catch((error: unknown) => {
        throw runtime && !signal.aborted ? new CrunFailure(messageOf(error)) : error;
      });
      this.#runs.cgroupOf(prepared).note(pid);
      await new Stage(dir).release();
      // From here on the process may run, so it is never abandoned: that would let it run twice.
      signal.removeEventListener("abort", abandon);
      signal.throwIfAborted();
      const run = { ...prepared, pid, conmonPid: conmon.process.pid, startedAtMs: this.#options.clock.nowMs() };
      writeFileSync(join(dir, UNSTARTED), "");
      this.#runs.store(run);
      await this.#runs.release(id, runtime);
      return run;
    } catch (error) {
      abandon();
      if (!(error instanceof RuncRefusal)) throw error;
      const exit = {
        code: 128,
        reason: "StartError",
        message: messageOf(error),
        finishedAtMs: this.#options.clock.nowMs(),
      } as const;
      await this.#runs.cgroupOf(prepared).remove();
      this.#runs.store({ ...prepared, exit });
      return { ...prepared, exit };
    } finally {
      signal.removeEventListener("abort", abandon);
      conmon.process.stdio[3]?.destroy();
    }
  }

  #create(spec: RunSpec, run: RunRecord): Conmon {
    const { container } = spec;
    const [dir, cgroup] = [this.#runs.dirOf(run.id), this.#runs.cgroupOf(run)];
    const stdin = container.stdin ? ["--stdin", ...(run.stdinOnce ? [] : ["--leave-stdin-open"])] : [];
    const args = [...stdin, ...(container.tty ? ["--terminal"] : [])];
    if (!run.runtime || isCgroupV2()) this.#prepareForMove();
    if (!run.runtime) return superviseContainer(run.id, dir, args);
    try {
      prepareCgroup(cgroup, spec);
      return superviseContainer(run.id, dir, args, crunToCreate(dir, cgroup));
    } catch (error) {
      throw new CrunFailure(messageOf(error));
    }
  }

  /** The runtime moves the new process into its cgroup. Starts that follow each other closely prepare for each other. */
  #prepareForMove(): void {
    const { clock, signal } = this.#options;
    const isAfterPause = clock.nowMs() - this.#launchedAtMs > PAUSE_MS;
    this.#launchedAtMs = clock.nowMs();
    // It only saves time, so a failure is none of the start's.
    if (isAfterPause) this.#cgroup.prepareForMove(signal).catch(() => {});
  }

  /** Checked against the cgroup, because the id of a process that has ended may have gone to another. */
  #livePid(runId: string): number | undefined {
    const run = this.#runs.table.get(runId);
    return run && !run.exit
      ? this.#runs
          .cgroupOf(run)
          .processes()
          .find((pid) => pid === run.pid)
      : undefined;
  }

  signal(runId: string, signal: string): void {
    const run = this.runs.get(runId);
    if (run && signal === "SIGKILL") return this.#runs.cgroupOf(run).kill();
    const pid = this.#livePid(runId);
    try {
      if (pid) process.kill(pid, signalNumber(signal));
    } catch (error) {
      if (!hasCode(error, "ESRCH")) throw error;
    }
  }

  async resize(podUid: string, podLimits: Limits, runs: readonly Resize[]): Promise<void> {
    const pod = this.#cgroup.child(`${PODS_CGROUP}/${podUid}`);
    // No container's limit may exceed its pod's at any moment, whichever way each of them moves.
    pod.setLimits({ cpuShares: podLimits.cpuShares });
    try {
      for (const { runId, limits, resources } of runs) {
        if (!this.#livePid(runId)) continue;
        pod.child(runId).setLimits(limits);
        this.#runs.update(runId, { resources });
      }
    } finally {
      this.#sandboxes.setLimits(podUid, podLimits);
    }
  }

  usage(podUid: string, runId = ""): Usage {
    return this.#runs.cgroupOf({ podUid, id: runId }).usage();
  }

  statistics(podUid: string, runId = ""): Statistics {
    return this.#runs.cgroupOf({ podUid, id: runId }).statistics();
  }

  traffic(podUid: string): Traffic | undefined {
    return this.sandboxes.get(podUid)?.address ? trafficIn(this.#sandboxes.path(podUid, "net")) : undefined;
  }

  async exec(runId: string, command: readonly string[], console: Console): Promise<number> {
    await this.#joined;
    const run = this.#runs.table.get(runId);
    return exec(runId, this.#runs.dirOf(runId), command, console, run?.runtime && this.#runs.cgroupOf(run));
  }

  attach(runId: string, console: Console): Promise<void> {
    return attach(this.#runs.dirOf(runId), console, !!this.#runs.table.get(runId)?.stdinOnce);
  }

  connect(podUid: string, port: number): Promise<Socket> {
    const onHost = this.sandboxes.get(podUid)?.hostNetwork;
    return dialFrom(onHost ? undefined : this.#sandboxes.path(podUid, "net"))("localhost", port);
  }

  writableLayerPath(runId: string): string {
    return join(this.#runs.dirOf(runId), "upper");
  }

  logPath(runId: string): string {
    return join(this.#runs.dirOf(runId), "log");
  }
}

/** An image may name its stop signal with or without `SIG`, or by number. One that means nothing is taken as SIGTERM. */
function signalNumber(signal: string): number {
  const name = signal.toUpperCase().replace(/^SIG/, "");
  if (/^[1-9]\d?$/.test(name) && Number(name) <= LAST_REALTIME_SIGNAL) return Number(name);
  const [, end, offset = "0"] = /^RT(MIN|MAX)([-+]1?\d)?$/.exec(name) ?? [];
  if (end) return (end === "MIN" ? FIRST_REALTIME_SIGNAL : LAST_REALTIME_SIGNAL) + Number(offset);
  return constants.signals[`SIG${name}` as NodeJS.Signals] ?? constants.signals.SIGTERM;
}
