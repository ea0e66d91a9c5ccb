import { expect, test } from "vitest";
import { journal } from "./journal.ts";

const LINES = [
  '{"time":"2026-01-02T10:00:00.005Z","level":"info","message":"started","pid":7}',
  '{"time":"2026-01-02T11:00:00.000Z","level":"error","message":"crashed"}',
  "Out of memory",
];
const read = (query) => journal(LINES, "n", new URLSearchParams(query), Date.parse("2026-01-02T11:05:00Z"));

test.for([
  ["until=2026-01-02 10:30:00", "Jan 02 10:00:00.005000 n kubelet: info started pid=7\n"],
  ["output=cat&since=-10m&unit=kubelet", "error crashed\nOut of memory\n"],
  ["output=cat&tail=1", "Out of memory\n"],
  ["output=cat&grep=CRASH&case-sensitive=false", "error crashed\n"],
  ["unit=sshd", "-- No entries --\n"],
])("%s", ([query, text]) => expect(read(query)).toBe(text));

test.for([
  ["since=soon", "since must be"],
  ["grep=(", "cannot search"],
  ["tail=x", "whole number"],
  ["output=xml", "output must be"],
])("%s is refused", ([query, problem]) => expect(() => read(query)).toThrow(problem));

test("a line cannot steer the reader's terminal", () => {
  const lines = [JSON.stringify({ time: "", level: "warn", message: "failed", error: "a\n\x9b2J" }), "\x1b[2J"];
  expect(journal(lines, "n", new URLSearchParams("output=cat"), 0)).toBe(
    'warn failed error="a\\n\\u009b2J"\n\\u001b[2J\n',
  );
});
