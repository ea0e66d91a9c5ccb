// Runs behaviour tests against one fresh cluster, Underway's or upstream's. `npm run behaviour` starts this in its namespaces.
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { CHECKOUT, newCluster, run } from "./cluster.ts";

const { values: options, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: {
    profile: { type: "string", default: "default" },
    peer: { type: "boolean" },
    title: { type: "string", short: "t", default: "" },
    timeout: { type: "string" },
    results: { type: "string" },
  },
});

async function startUnderway() {
  const cluster = newCluster();
  await cluster.start("--profile", options.profile).catch(async (error) => {
    await cluster.dispose();
    throw error;
  });
  return { within: [], env: cluster.env, logs: join(cluster.dir, "logs"), dispose: cluster.dispose };
}

async function startPeer() {
  const dir = mkdtempSync(join(tmpdir(), "underway-peer-"));
  const script = join(CHECKOUT, "tools/peer/upstream");
  await run([script, "up", dir]);
  const dispose = () => run([script, "down", dir]).then(() => rmSync(dir, { recursive: true }));
  return { within: [script, "run", dir], env: {}, logs: join(dir, "log"), dispose };
}

function pass(target, name, files, pattern, ...flags) {
  const results = options.results
    ? ["--reporter=default", "--reporter=json", `--outputFile=${resolve(options.results, `${name}.json`)}`]
    : [];
  const timeout = options.timeout ? [`--testTimeout=${Number(options.timeout) * 1000}`] : [];
  const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run", "--project=behaviour"];
  const selection = [`--testNamePattern=^${pattern}.*(?:${options.title})`, ...files];
  const [program, ...args] = [...target.within, ...vitest, ...results, ...timeout, ...flags, ...selection];
  return spawnSync(program, args, { cwd: CHECKOUT, stdio: "inherit", env: { ...process.env, ...target.env } }).status;
}

const files = readdirSync(join(CHECKOUT, "test/behaviour"), { recursive: true })
  .map((name) => join(CHECKOUT, "test/behaviour", name))
  .filter((file) => file.endsWith(".test.ts"))
  .filter((file) => filters.length === 0 || filters.some((filter) => file.includes(filter.replace(/^\.\//, ""))));
if (files.length === 0) throw new Error(`No file in test/behaviour matches ${filters.join(" or ")}.`);
const withExclusive = files.filter((file) => readFileSync(file, "utf8").includes("exclusive"));

// Ctrl-C ends the tests. This process stays to remove the cluster.
process.on("SIGINT", () => {});
const target = await (options.peer ? startPeer() : startUnderway());
try {
  const statuses = [pass(target, "concurrent", files, String.raw`(?!.*\(exclusive\))`)];
  if (withExclusive.length > 0 && [0, 1].includes(statuses[0])) {
    statuses.push(pass(target, "exclusive", withExclusive, String.raw`(?=.*\(exclusive\))`, "--no-file-parallelism"));
  }
  if (statuses.some((status) => status !== 0)) {
    const kept = mkdtempSync(join(tmpdir(), "underway-logs-"));
    cpSync(target.logs, kept, { recursive: true });
    console.error(`The cluster's logs are in ${kept}`);
    process.exitCode = 1;
  }
} finally {
  await target.dispose();
}
