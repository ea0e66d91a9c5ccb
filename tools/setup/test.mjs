// `sudo npm test` and the other commands of test/README.md: all set-up, then the work, in namespaces with no route out.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { installClients, SOAK_CLIENTS, TEST_CLIENTS } from "./clients.mjs";
import { installPackage } from "./installs.mjs";
import { soakPrefix, toolsBin } from "./paths.mjs";
import { attempt, giveBack, installAndBuild, requireRootOnLinux, say, typeScript } from "./steps.mjs";
import { BENCH_PACKAGES, installSystemPackages, TEST_PACKAGES } from "./system.mjs";

const PROGRAMS = {
  behaviour: "test/support/run-behaviour.ts",
  scenarios: "test/why/run.ts",
  chaos: "test/chaos/main.ts",
  soak: "tools/soak/main.mjs",
  bench: "tools/bench/main.ts",
  "bench:console": "tools/bench/console.mjs",
};

const [first, ...rest] = process.argv.slice(2);
const only = [...Object.keys(PROGRAMS), "incidents", "differential", "manual", "acceptance"].find(
  (name) => first === `--${name}`,
);
const vitestArgs = only ? [] : process.argv.slice(2);

requireRootOnLinux(only ? `npm run ${only}` : "npm test");
installAndBuild();
installSystemPackages(only === "bench" ? BENCH_PACKAGES : TEST_PACKAGES);
installClients(TEST_CLIENTS);
if (only === "soak") installClients(SOAK_CLIENTS, soakPrefix);

const scratch = mkdtempSync(join(tmpdir(), "underway-installs-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
// Ctrl-C reaches the tests too. This process stays until they have cleaned up.
process.on("SIGINT", () => {});

const OF_THE_HOST = /^((https?|all)_proxy|NODE_EXTRA_CA_CERTS|KUBECONFIG|UNDERWAY_(DIR|RUNTIME)|SUDO_.*)$/i;
const failures = join(scratch, "failures.txt");
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OF_THE_HOST.test(name))),
  PATH: [...(only === "soak" ? [join(soakPrefix, "bin")] : []), toolsBin, process.env.PATH].join(delimiter),
  K8S_BIN: toolsBin,
  UNDERWAY_TEST_INSTALLS: scratch,
  UNDERWAY_TEST_FAILURES: failures,
};

function isolated(args, moreEnv = {}) {
  const shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
  return attempt("unshare", ["--net", "--mount", "--propagation=private", ...shell, process.execPath, ...args], {
    env: { ...env, ...moreEnv },
  });
}

const program = (name, ...args) => isolated(typeScript(PROGRAMS[name], ...args));
const vitest = (...args) =>
  isolated(["node_modules/vitest/vitest.mjs", "run", "--project=!behaviour", ...args], { UNDERWAY_TEST_ISOLATE: "1" });

const results = {};
if (only === "incidents") {
  env.INCIDENT_SIZE = "full";
  const chosen = rest.map((arg) => (/^\d+$/.test(arg) ? `test/incidents/${arg}-` : arg));
  results.incidents = isolated([
    "node_modules/vitest/vitest.mjs",
    "run",
    "--project=incidents",
    "--no-file-parallelism",
    ...chosen,
  ]);
} else if (only === "differential") {
  env.DIFFERENTIAL_SIZE = "full";
  results.differential = vitest("test/differential", ...rest);
} else if (only === "manual") {
  env.UNDERWAY_TEST_ONLY = only;
  results.manual = isolated(
    ["node_modules/vitest/vitest.mjs", "run", "--project=manual", "--reporter=verbose", ...rest],
    { UNDERWAY_TEST_ISOLATE: "1", VITEST_MAX_WORKERS: "2" },
  );
} else if (only === "acceptance") {
  env.UNDERWAY_TEST_ONLY = only;
  installPackage(scratch);
  results.acceptance = vitest("test/acceptance", "--reporter=verbose", ...rest);
} else if (only) {
  results[only] = program(only, ...rest);
} else {
  // Upstream's programs spend less of the tests' time on collecting garbage. The benchmark leaves them as they are.
  env.GOGC = "400";
  const filters = vitestArgs.filter((arg) => !arg.startsWith("-"));
  if (filters.length === 0 || filters.some((filter) => /install|e2e\/?$/.test(filter))) installPackage(scratch);
  results["parts and end-to-end"] = vitest(...vitestArgs);
  if (vitestArgs.length === 0) results.behaviour = program("behaviour");
}
giveBack();
if (existsSync(failures)) process.stdout.write(readFileSync(failures));
for (const [name, passed] of Object.entries(results)) say(`The ${name} run ${passed ? "passed" : "FAILED"}`);
process.exitCode = Object.values(results).every(Boolean) ? 0 : 1;
