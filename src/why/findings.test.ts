import { expect, test } from "vitest";
import { emptyCapture } from "./capture.ts";
import { fold } from "./findings.ts";
import { CYCLE, inquire } from "./inquiry.ts";
import { Snapshot } from "./snapshot.ts";
import { referenceTo } from "../model/object.ts";

const KIND = { group: "", kind: "Thing" };

/** Things that each wait for those that they name, or are broken in a way that may be shared. */
function findingsOf(things) {
  const objects = Object.entries(things).map(([name, spec]) => ({
    apiVersion: "v1",
    kind: "Thing",
    metadata: { name },
    spec,
  }));
  const explain = (thing, { snapshot, troubleOf }) => {
    const link = { about: referenceTo(thing), reason: "Broken", says: "", evidence: [], fixes: thing.spec.fixes };
    if (thing.spec.broken) return { ...link, waiting: { helps: "no" }, shared: thing.spec.broken };
    const because = (thing.spec.awaits ?? []).flatMap((name) => troubleOf(snapshot.get(KIND, { name })) ?? []);
    return because.length > 0 ? { ...link, because } : undefined;
  };
  const { troubleOf } = inquire(new Snapshot({ ...emptyCapture(0), objects }), [{ kind: KIND, explain }]);
  return fold(objects.flatMap((object) => troubleOf(object) ?? []));
}

const names = (links) => links.map(({ about }) => about.name);

test("300 symptoms fold into their causes, the widest first, each told by its longest chain", () => {
  const pods = Array.from({ length: 300 }, (_, n) => [`pod-${n}`, { broken: n < 10 ? "image" : "node" }]);
  const findings = findingsOf({
    ...Object.fromEntries(pods),
    set: { awaits: ["pod-0", "pod-1"] },
    web: { awaits: ["set"] },
    healthy: {},
  });
  expect(findings.map(({ chain, affected }) => [names(chain), affected.length])).toEqual([
    [["pod-10"], 290],
    [["web", "set", "pod-0"], 12],
  ]);
});

test("a cycle is one finding, from wherever it is entered", () => {
  const findings = findingsOf({
    a: { awaits: ["b"] },
    b: { awaits: ["c"] },
    c: { awaits: ["a"] },
    d: { awaits: ["b"] },
  });
  expect(findings).toHaveLength(1);
  expect(findings[0].affected).toHaveLength(4);
  expect(findings[0].chain.at(-1).reason).toBe(CYCLE);
});

test("the safest fix comes first, wherever in the chain it is", () => {
  const [{ fixes }] = findingsOf({
    top: { awaits: ["root"], fixes: [{ command: "undo", risk: "low" }] },
    root: { broken: "x", fixes: [{ command: "force", risk: "high" }] },
  });
  expect(fixes.map(({ command }) => command)).toEqual(["undo", "force"]);
});
