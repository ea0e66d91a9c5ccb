import { expect, test } from "vitest";
import { counter, exposition, gauge, Histogram, histogram } from "./prometheus.ts";

test("a histogram's buckets are cumulative, and include their bounds", () => {
  const seconds = new Histogram([0.5, 2]);
  for (const value of [0.25, 0.5, 1, 8]) seconds.observe(value);
  expect(exposition([histogram("wait_seconds", "Waits.", seconds.samples({ queue: "a" }))]).split("\n")).toEqual([
    "# HELP wait_seconds Waits.",
    "# TYPE wait_seconds histogram",
    'wait_seconds_bucket{queue="a",le="0.5"} 2',
    'wait_seconds_bucket{queue="a",le="2"} 3',
    'wait_seconds_bucket{queue="a",le="+Inf"} 4',
    'wait_seconds_sum{queue="a"} 9.75',
    'wait_seconds_count{queue="a"} 4',
    "",
  ]);
});

test("a label's value cannot end its line, and an empty family leaves none", () => {
  const odd = gauge("odd", "Odd.", [{ labels: { text: 'a"}\\\nb' }, value: 1, atMs: 5 }]);
  expect(exposition([odd, counter("none_total", "None.", [])])).toBe(
    '# HELP odd Odd.\n# TYPE odd gauge\nodd{text="a\\"}\\\\\\nb"} 1 5\n',
  );
});
