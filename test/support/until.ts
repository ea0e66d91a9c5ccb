import { vi } from "vitest";

/** Repeats a check until it no longer throws. The limit only ends a test that would never finish. */
export const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 10 });
