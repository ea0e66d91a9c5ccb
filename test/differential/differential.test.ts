// Underway's API server and upstream's get the same requests, and must answer alike. See test/README.md.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Comparison, describeFinding } from "./comparison.ts";
import { KNOWN_DIFFERENCES } from "./known-differences.ts";
import { corpusManifests, hasCorpus, ownManifests } from "./manifests.ts";
import { prefixOf, runScenarios } from "./scenario.ts";
import { startServers } from "./servers.ts";

const SEEDS = (process.env.DIFFERENTIAL_SEEDS ?? "1").split(",");
const ONLY = new RegExp(process.env.DIFFERENTIAL_KINDS ?? "");
/** Mutations for each kind of request. `npm run differential` asks for the full size. */
const ROUNDS = process.env.DIFFERENTIAL_SIZE === "full" ? { own: 4, corpus: 1 } : { own: 1, corpus: 0 };
const MOST_SHOWN = 20;

let servers;
let comparison;

beforeAll(async () => {
  servers = await startServers();
  comparison = new Comparison(servers);
}, 400_000);

afterAll(async () => {
  await servers?.stop();
  console.log(`Compared ${comparison?.compared} requests. Known differences met:`, comparison?.excused);
});

async function expectAlike(manifests, options) {
  const chosen = manifests.filter(({ object }) => ONLY.test(object.kind));
  await runScenarios(comparison, chosen, options);
  const findings = comparison.takeFindings();
  expect(findings.length, findings.slice(0, MOST_SHOWN).map(describeFinding).join("\n\n")).toBe(0);
}

describe.each(SEEDS)("with seed %s", { timeout: 600_000 }, (seed) => {
  test("the project's manifests and their mutations are answered alike", () =>
    expectAlike(ownManifests(), { seed, rounds: ROUNDS.own }));

  test.skipIf(!hasCorpus)("the corpus is answered alike", () =>
    expectAlike(corpusManifests(), { seed, rounds: ROUNDS.corpus }),
  );
});

test("every kind that both servers can create has a manifest", async () => {
  const get = async (side, path) => (await servers[side]({ method: "GET", path })).body;
  const { groups } = await get("upstream", "/apis");
  const covered = new Set(ownManifests().map(({ object }) => `${object.apiVersion} ${object.kind}`));
  const missing = [];
  for (const apiVersion of ["v1", ...groups.flatMap(({ versions }) => versions.map((known) => known.groupVersion))]) {
    const upstreams = new Set((await get("upstream", prefixOf(apiVersion))).resources?.map(({ name }) => name));
    const { resources = [] } = await get("underway", prefixOf(apiVersion));
    for (const { name, kind, verbs } of resources.filter((each) => upstreams.has(each.name)))
      if (!name.includes("/") && verbs.includes("create") && !covered.has(`${apiVersion} ${kind}`)) missing.push(kind);
  }
  expect(missing).toEqual([]);
});

test("a deprecated kind warns its readers too", async () => {
  const { upstream, underway } = await comparison.send({ method: "GET", path: "/api/v1/endpoints" });
  expect(upstream.warnings).toHaveLength(1);
  expect(underway.warnings).toEqual(upstream.warnings);
});

test("each known difference is a row of the compatibility page", () => {
  const page = readFileSync(new URL("../../docs/compatibility.md", import.meta.url), "utf8");
  expect(KNOWN_DIFFERENCES.map(({ name }) => name).filter((name) => !page.includes(`\n| ${name} |`))).toEqual([]);
});
