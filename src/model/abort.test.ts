import { expect, test } from "vitest";
import { withDeadline } from "./abort.ts";
import { ManualClock } from "./clock.ts";

test("work under a deadline is called off by a signal that had aborted before it began", async () => {
  const outer = AbortSignal.abort(new Error("the server has stopped"));
  const work = async (signal) => signal.throwIfAborted();
  await expect(withDeadline(new ManualClock(), 1000, outer, work)).rejects.toThrow("the server has stopped");
});
