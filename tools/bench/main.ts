// `sudo npm run bench -- [PART...]`. See docs/performance.md.
import { cpus, loadavg, release, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { messageOf } from "../../src/model/log.ts";
import { churn } from "./churn.ts";
import { compare } from "./compare.ts";
import { router } from "./router.ts";
import { scale } from "./scale.ts";
import { services } from "./services.ts";

const interruption = new AbortController();
const interrupted = interruption.signal;
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => interruption.abort(new Error("it was interrupted")));

/** A part prints its figures, and resolves to why it did not finish, if it did not. */
type Part = () => Promise<string | undefined>;

function count(option: string, text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes whole numbers above 0, unlike "${text}"`);
  return Number(text);
}

function counts(option: string, text: string): number[] {
  return [...new Set(text.split(",").map((each) => count(option, each)))].toSorted((a, b) => a - b);
}

function chosenParts(): [name: string, Part][] {
  const text = { type: "string" } as const;
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { rounds: text, alone: { type: "boolean" }, nodes: text, plot: text, services: text, minutes: text },
  });
  const rounds = count("rounds", values.rounds ?? "3");
  const nodes = counts("nodes", values.nodes ?? "100,1000,5000");
  const serviceCounts = counts("services", values.services ?? "50,500,5000");
  const minutes = count("minutes", values.minutes ?? "60");
  const parts = new Map<string, Part>([
    ["compare", () => compare(rounds, !!values.alone, interrupted)],
    ["scale", () => scale(nodes, values.plot ?? "docs/scale.svg", interrupted)],
    ["services", () => services(serviceCounts, interrupted)],
    ["router", () => router(interrupted)],
    ["churn", () => churn(minutes, interrupted)],
  ]);
  const unasked = values.rounds || values.alone ? ["compare"] : [...parts.keys()];
  return (positionals.length > 0 ? positionals : unasked).map((name) => {
    const part = parts.get(name);
    if (!part) throw new Error(`There is no part "${name}"; the parts are ${[...parts.keys()].join(", ")}`);
    return [name, part];
  });
}

try {
  const parts = chosenParts();
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${cpus().length} x ${cpus()[0]?.model}, ${memory}, Linux ${release()}, Node.js ${process.version}`);
  for (const [name, part] of parts) {
    interrupted.throwIfAborted();
    console.log(`\n## ${name}\n\nThe load average was ${loadavg()[0]} before.\n`);
    const failure = await part();
    if (failure === undefined) continue;
    console.log(`\nIt did not finish ${failure}.`);
    process.exitCode = 1;
  }
} catch (error) {
  console.error(`bench: ${messageOf(error)}.`);
  process.exitCode = 1;
}
