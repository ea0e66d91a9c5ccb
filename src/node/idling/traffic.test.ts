import { EventEmitter } from "node:events";
import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { testNetwork } from "../../../test/support/host.ts";
import { service, slice, tablesOf } from "../../../test/support/node-network.ts";
import { ManualClock } from "../../model/clock.ts";
import { IDLE_AFTER, QUIET_SERVICES, quietToken } from "../../model/idling.ts";
import { Traffic } from "./traffic.ts";

test("the router's clients keep a Service from being quiet, also through its pods' other Service", async () => {
  const ports = [{ port: 80 }];
  const plain = service("web", "172.30.0.20", ports);
  const web = { ...plain, metadata: { ...plain.metadata, annotations: { [IDLE_AFTER]: "20s" } } };
  const slices = ["web", "admin"].map((name) => slice(name, ports, ["10.128.0.2"]));
  const tables = tablesOf(web, service("admin", "172.30.0.21", ports), ...slices);
  const clock = new ManualClock();
  let report;
  const traffic = new Traffic({
    informers: { of: ({ kind }) => ({ table: kind === "Service" ? tables.services : tables.slices }) },
    client: { patch: async (_resource, _key, { metadata }) => (report = metadata.annotations[QUIET_SERVICES]) },
    clock,
    log: console,
    signal: new AbortController().signal,
    settings: { name: "node-1" },
    nodeNetworkNamespace: testNetwork().path,
  });
  async function reportAfter(seconds) {
    await setImmediate();
    for (let n = 0; n < seconds; n++) await setImmediate(clock.advance(1000));
    return report;
  }

  expect(await reportAfter(19)).toBeNull();
  expect(await reportAfter(1)).toBe(quietToken(web));
  const client = new EventEmitter();
  traffic.count("shop/admin", client);
  expect(await reportAfter(0)).toBeNull();
  expect(await reportAfter(60)).toBeNull();
  client.emit("close");
  expect(await reportAfter(19)).toBeNull();
  expect(await reportAfter(6)).toBe(quietToken(web));

  tables.services.set("shop/web", plain);
  expect(await reportAfter(0)).toBeNull();
  const timers = vi.spyOn(clock, "after");
  await reportAfter(60);
  expect(timers).not.toHaveBeenCalled();
});
