// What the agent relies on in every Runtime, the simulated one too.
import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { runsByPod, untilEnded } from "./runtime.ts";

/** Process 1 gets no signal that it has no handler for, except SIGKILL. */
const IGNORES_TERM = "sleep 3600";
const HEEDS_TERM = "trap 'exit 0' TERM; sleep 3600 & wait";

/** `subject` has the current `runtime()`, `reopen()` as a new agent would, and `start(podUid, script, options)`. */
export function runtimeSuite(implementation, { runtime, reopen, start }) {
  async function sandbox() {
    const podUid = randomUUID();
    const spec = { podUid, hostname: "pod", hostNetwork: false, hostIpc: false, processes: "container", limits: {} };
    await runtime().createSandbox(spec, async (path) => ({ address: path && "10.1.1.1", hosts: "", resolvConf: "" }));
    onTestFinished(() => runtime().removePod(podUid));
    return podUid;
  }

  async function exitOf({ id }) {
    await untilEnded(runtime(), id);
    return runtime().runs.get(id).exit;
  }

  describe(`${implementation} as a Runtime`, () => {
    test("lists a sandbox and its runs by the time that it has made them, and keeps a container's last two", async () => {
      const podUid = await sandbox();
      const { id, address } = runtime().sandboxes.get(podUid);
      expect(address).toBe("10.1.1.1");
      for (const code of [0, 1, 2]) {
        const run = await start(podUid, `exit ${code}`, { restartCount: code });
        expect(runtime().runs.get(run.id)).toMatchObject({ podUid, sandboxId: id, stopSignal: "SIGTERM" });
        expect(await exitOf(run)).toMatchObject({ code, reason: code === 0 ? "Completed" : "Error" });
      }
      const counts = () =>
        runtime()
          .runs.lookup(runsByPod, podUid)
          .map((run) => run.restartCount)
          .toSorted();
      await expect.poll(counts, { timeout: 60_000 }).toEqual([1, 2]);
    });

    test("has its runs and sandboxes again under a new agent, which can stop them", async () => {
      const podUid = await sandbox();
      const [heeds, ignores] = [await start(podUid, HEEDS_TERM), await start(podUid, IGNORES_TERM, { name: "other" })];
      await reopen();
      expect(runtime().sandboxes.get(podUid).id).toBe(heeds.sandboxId);
      // A signal that comes before the trap is lost.
      const stop = () => {
        for (const { id } of [ignores, heeds]) runtime().signal(id, "SIGTERM");
        return runtime().runs.get(heeds.id).exit?.code;
      };
      await expect.poll(stop, { timeout: 60_000 }).toBe(0);
      expect(runtime().runs.get(ignores.id).exit).toBeUndefined();
      runtime().signal(ignores.id, "SIGKILL");
      expect(await exitOf(ignores)).toMatchObject({ code: 137 });
    });

    test("ends the runs of a sandbox that is removed, keeps them until the pod is, and takes each removal twice", async () => {
      const podUid = await sandbox();
      const run = await start(podUid, IGNORES_TERM);
      for (const _ of [1, 2]) await runtime().removeSandbox(podUid);
      expect(runtime().sandboxes.get(podUid)).toBeUndefined();
      expect((await exitOf(run)).code).not.toBe(0);
      expect(runtime().podUids()).toContain(podUid);
      for (const _ of [1, 2]) await runtime().removePod(podUid);
      expect(runtime().runs.get(run.id)).toBeUndefined();
      expect(runtime().podUids()).not.toContain(podUid);
    });
  });
}
