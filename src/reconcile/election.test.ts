import { setImmediate as turn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { Client } from "../client/client.ts";
import { ManualClock } from "../model/clock.ts";
import { Lease } from "../model/generated/coordination-v1.ts";
import { silentLog } from "../model/log.ts";
import { ATTEMPT_EVERY_MS, campaign, TAKEOVER_MS, TERM_MS } from "./election.ts";

const lease = { namespace: "kube-system", name: "election" };

/** Three candidates under one clock. The requests of one that is cut off never return. */
async function election() {
  const server = await startTestApi();
  onTestFinished(() => server.stop());
  const clock = new ManualClock();
  const { signal } = server.api.context;
  const [terms, cutOff] = [[], new Set()];
  let inFlight = 0;
  for (const identity of ["a", "b", "c"]) {
    const send = (request) => {
      if (cutOff.has(identity)) return new Promise(() => {});
      inFlight++;
      return server.client.request(request).finally(() => inFlight--);
    };
    const lead = (term) => terms.push({ identity, term });
    void campaign({ lease, identity, client: new Client({ send }), clock, log: silentLog, signal, lead });
  }
  const leaders = () => terms.filter(({ term }) => !term.signal.aborted).map(({ identity }) => identity);
  async function pass(ms) {
    for (let passedMs = 0; passedMs < ms; passedMs += ATTEMPT_EVERY_MS) {
      clock.advance(ATTEMPT_EVERY_MS);
      for (let isBusy = true; isBusy; isBusy = inFlight > 0) await turn();
      expect(leaders().length).toBeLessThan(2);
    }
  }
  await pass(ATTEMPT_EVERY_MS * 2);
  return { server, terms, cutOff, leaders, pass };
}

test("a leader keeps its term while it renews, and ends it before another begins", { timeout: 120_000 }, async () => {
  const { server, terms, cutOff, leaders, pass } = await election();
  await pass(2 * TAKEOVER_MS);
  expect(terms).toHaveLength(1);
  cutOff.add(leaders()[0]);
  await pass(TERM_MS);
  expect(leaders()).toEqual([]);
  await pass(TAKEOVER_MS - TERM_MS + 2 * ATTEMPT_EVERY_MS);
  expect((await server.client.get(Lease, lease)).spec).toMatchObject({
    holderIdentity: leaders()[0],
    leaseTransitions: 1,
  });
  expect(terms).toHaveLength(2);
});

test("deleting the Lease under a leader that is cut off does not make a second one", { timeout: 120_000 }, async () => {
  const { server, terms, cutOff, leaders, pass } = await election();
  cutOff.add(leaders()[0]);
  await server.client.delete(Lease, lease);
  await pass(TAKEOVER_MS + 2 * ATTEMPT_EVERY_MS);
  expect(leaders()).toEqual([terms[1].identity]);
});
