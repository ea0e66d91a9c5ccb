// The rules of docs/architecture.md that a program can check.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";

/** A part may import only those after it. */
const PARTS = [
  "cli",
  "cluster",
  "console",
  "why",
  "builder",
  "node",
  "controllers",
  "storage",
  "api",
  "reconcile",
  "client",
  "store",
  "linux",
  "model",
];

const files = readdirSync("src", { recursive: true })
  .filter((path) => /\.tsx?$/.test(path) && !/\.(test|suite)\.ts$/.test(path) && !path.includes("generated/"))
  .map((path) => ({ path, part: path.split("/")[0], text: readFileSync(join("src", path), "utf8") }));

const imports = files.flatMap(({ path, part, text }) =>
  [...text.matchAll(/(import type [^;]*?)?(?:from |import\()"([^"]+)"/g)].map(([, typesOnly, name]) => {
    const to = name.startsWith(".") ? relative("src", join("src", dirname(path), name)) : name;
    return { from: part, to: to.split("/")[0], typesOnly, isOurs: name.startsWith("."), text: `${path} imports ${to}` };
  }),
);

const offending = (rule) => imports.filter(rule).map(({ text }) => text);

test("every folder of the source is one of the parts", () => {
  expect(files.filter(({ part }) => !PARTS.includes(part)).map(({ path }) => path)).toEqual([]);
});

test("imports point down the list of parts", () => {
  expect(
    offending(({ from, to, isOurs }) => isOurs && PARTS.includes(to) && PARTS.indexOf(to) < PARTS.indexOf(from)),
  ).toEqual([]);
});

test("only the API and the wiring touch the store", () => {
  expect(offending(({ from, to }) => to === "store" && !["store", "api", "cluster"].includes(from))).toEqual([]);
});

test("controllers and the agent meet the API, and each other, only through the Client", () => {
  const peers = ["node", "controllers", "api"];
  expect(offending(({ from, to }) => from !== to && peers.includes(from) && peers.includes(to))).toEqual([]);
});

test("the model and the controllers do no I/O of their own", () => {
  const isIo = (name) => /^(linux|node:(fs|child_process|http|https|http2|tls|dgram))$/.test(name);
  expect(
    offending(({ from, to, typesOnly }) => (from === "model" || from === "controllers") && isIo(to) && !typesOnly),
  ).toEqual([]);
});

test("what decides takes its time from the Clock", () => {
  const deciding = files.filter(
    ({ path }) => /^(model|store|reconcile|controllers|api|node\/pods)\//.test(path) && path !== "model/clock.ts",
  );
  expect(
    deciding
      .filter(({ text }) => /Date\.now\(|new Date\(\)|(?<!\.)\bset(Timeout|Interval)\(/.test(text))
      .map(({ path }) => path),
  ).toEqual([]);
});

test("no file outgrows one job", () => {
  expect(files.filter(({ text }) => text.split("\n").length > 400).map(({ path }) => path)).toEqual([]);
});

test("an installation, which has no lockfile, gets the versions of the native addons that are tested", () => {
  const read = (file) => JSON.parse(readFileSync(new URL(`../${file}`, import.meta.url), "utf8"));
  const { packages } = read("package-lock.json");
  for (const [name, version] of Object.entries(read("package.json").dependencies))
    expect(`${name} ${version}`).toBe(`${name} ${packages[`node_modules/${name}`].version}`);
});
