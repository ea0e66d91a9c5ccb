import { EventEmitter } from "node:events";
import { expect, test, vi } from "vitest";
import { service, slice, tablesOf } from "../../../test/support/node-network.ts";
import { ManualClock } from "../../model/clock.ts";
import { IDLED_AT } from "../../model/idling.ts";
import { HOLD_FOR_MS, MOST_HELD_FOR_SERVICE, Sleepers } from "./sleepers.ts";

const KEY = "shop/web";

function setUp() {
  const { services, slices } = tablesOf();
  const [clock, create] = [new ManualClock(), vi.fn<() => Promise<void>>(async () => {})];
  const mark = (value) => {
    const web = service("web", "172.30.0.20", [{ port: 80 }]);
    services.set(KEY, { ...web, metadata: { ...web.metadata, annotations: { [IDLED_AT]: value } } });
  };
  mark("first");
  const sleepers = new Sleepers({
    informers: { of: ({ kind }) => ({ table: kind === "Service" ? services : slices }) },
    client: { create },
    clock,
    log: { warn() {} },
    signal: new AbortController().signal,
    settings: { name: "node-1" },
  });
  const hold = (client = new EventEmitter()) => sleepers.hold(KEY, client);
  const addPod = () => slices.set("shop/web-a", slice("web", [{ port: 80 }], ["10.128.0.2"]));
  return { sleepers, clock, create, mark, hold, addPod };
}

test("clients are held up to a number and for a time, and one that leaves makes room", async () => {
  const { clock, create, hold } = setUp();
  const leaver = new EventEmitter();
  const held = [hold(leaver), ...Array.from({ length: MOST_HELD_FOR_SERVICE - 1 }, () => hold())];
  expect(await hold()).toBe("too many");
  leaver.emit("close");
  held.push(hold());
  clock.advance(HOLD_FOR_MS);
  expect(await Promise.all(held)).toEqual(["left", ...Array(MOST_HELD_FOR_SERVICE).fill("timed out")]);
  expect(create).toHaveBeenCalledOnce();
});

test("clients go on when the mark has gone and a pod is ready, in whichever order the node hears of that", async () => {
  for (const order of [(steps) => steps, (steps) => steps.toReversed()]) {
    const { sleepers, mark, hold, addPod } = setUp();
    const held = hold();
    const [first, second] = order([() => mark(undefined), addPod]);
    first();
    expect(sleepers.asleep.size).toBe(1);
    second();
    expect(await held).toBe("awake");
  }
});

test("a node asks again when the API has failed, and when the Service is idled anew under its clients", async () => {
  const { clock, create, mark, hold } = setUp();
  create.mockRejectedValueOnce(new Error("the API is away"));
  void hold();
  await Promise.allSettled([create.mock.results[0].value]);
  clock.advance(1000);
  mark("second");
  const marks = create.mock.calls.map(([, { metadata }]) => metadata.annotations[IDLED_AT]);
  expect(marks).toEqual(["first", "first", "second"]);
});
