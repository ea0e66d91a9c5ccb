import { expect, test } from "vitest";
import { ManualClock, unlessAborted } from "../../model/clock.ts";
import { Plan } from "./plan.ts";
import { Tasks } from "./tasks.ts";

const step = { type: "sandbox", pod: {} };
const never = () => new Promise(() => {});
const aTurn = () => new Promise((resolve) => setImmediate(resolve));

function startSandbox(work) {
  const clock = new ManualClock();
  const tasks = new Tasks(clock, new AbortController().signal);
  const failed = () => "Failed";
  tasks.start({ podUid: "uid", name: "sandbox", timeoutMs: 120_000, retryMs: [30_000, 30_000], work, failed });
  async function planAfter(ms) {
    clock.advance(ms);
    await aTurn();
    const plan = new Plan(clock.nowMs(), new Map(tasks.table.all().map((task) => [task.name, task])));
    plan.attempt(step, "CreatingSandbox", "Setting up");
    return plan;
  }
  return { clock, tasks, planAfter };
}

test("a step that waits for something outside ends at its deadline, or when it is cancelled", async () => {
  const work = (signal) => unlessAborted(never(), signal);
  expect((await startSandbox(work).planAfter(120_000)).wait.message).toContain("did not finish within 120 s");
  const { tasks } = startSandbox(work);
  tasks.cancel("uid", "sandbox");
  await aTurn();
  expect(tasks.table.size).toBe(0);
});

test("a step that cannot be interrupted says so from its deadline on, and is not begun twice", async () => {
  const { clock, planAfter } = startSandbox(never);
  expect((await planAfter(0)).revisitAtMs).toBe(clock.nowMs() + 120_000);
  const { wait, steps } = await planAfter(120_000);
  expect([wait.reason, steps]).toEqual(["StepOverdue", []]);
});

test("a step that lacked an address is tried again as soon as one is freed", async () => {
  const { tasks, planAfter } = startSandbox(() => Promise.reject(new Error("every pod address is in use")));
  expect((await planAfter(0)).steps).toEqual([]);
  tasks.retryNow("sandbox");
  expect((await planAfter(0)).steps).toEqual([step]);
});
