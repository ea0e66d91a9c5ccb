import { expect, test } from "vitest";
import { ManualClock } from "../../model/clock.ts";
import { Meter } from "./meter.ts";

function setUp() {
  const clock = new ManualClock();
  const meter = new Meter(clock);
  const counters = new Map([["a", 0]]);
  const sources = () => new Map([...counters].map(([id, cpuNanos]) => [id, () => ({ cpuNanos })]));
  const burn = (ms, cores) => {
    for (const [id, nanos] of counters) counters.set(id, nanos + ms * cores * 1e6);
    clock.advance(ms);
  };
  return { counters, burn, read: () => meter.read(sources) };
}

test("the first rate takes half a second, and later ones span the time since about ten seconds ago", async () => {
  const { burn, read } = setUp();
  const first = read();
  burn(505, 2);
  expect((await first).get("a")).toMatchObject({ nanoCores: 2e9, windowMs: 505 });
  burn(15_000, 0.25);
  expect((await read()).get("a")).toMatchObject({ nanoCores: 0.25e9, windowMs: 15_000 });
  burn(5000, 0);
  expect((await read()).get("a")).toMatchObject({ nanoCores: 0.1875e9, windowMs: 20_000 });
});

test("neither an old sample nor a counter that has started again gives a rate", async () => {
  const { counters, burn, read } = setUp();
  const measure = async (cores) => {
    const reading = read();
    burn(505, cores);
    return (await reading).get("a").nanoCores;
  };
  await measure(1);
  burn(3_600_000, 1);
  expect(await measure(0)).toBe(0);
  counters.set("a", 0);
  burn(1000, 0);
  expect(await measure(0.5)).toBe(0.5e9);
});
