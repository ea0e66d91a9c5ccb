// `sudo npm run bench`: Underway and upstream Kubernetes in turn, on this machine. See docs/performance.md.
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, loadavg, release, tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { writeBusyboxArchive } from "../../test/support/images.ts";
import { underway, upstream, type Platform } from "./platforms.ts";
import { type Measure, MEASURES, type Sample } from "./measures.ts";
import { round } from "./round.ts";

const { values } = parseArgs({ options: { rounds: { type: "string", default: "3" }, alone: { type: "boolean" } } });
const rounds = Number(values.rounds);
if (!Number.isInteger(rounds) || rounds < 1)
  throw new Error(`--rounds must be a whole number above 0, unlike ${values.rounds}`);

const samples = new Map<Platform, Sample[]>(
  (values.alone ? [underway] : [underway, upstream]).map((each) => [each, []]),
);
const [load] = loadavg();
const scratch = mkdtempSync(join(tmpdir(), "underway-bench-"));
try {
  const imageArchive = await writeBusyboxArchive(scratch);
  for (let n = 1; n <= rounds; n++) {
    for (const [platform, taken] of samples) {
      console.error(`Round ${n} of ${rounds}: ${platform.name}`);
      for await (const sample of round(platform, join(scratch, `${platform.name}-${n}`), imageArchive))
        taken.push(sample);
    }
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}

function summary(platform: Platform, measure: Measure): { figure: number; count: number; text: string } {
  const sorted = (samples.get(platform) ?? [])
    .filter(([name]) => name === measure.of)
    .map(([, value]) => value)
    .toSorted((a, b) => a - b);
  const at = (index: number): number => sorted.at(index) ?? NaN;
  const median = (at(Math.floor((sorted.length - 1) / 2)) + at(Math.floor(sorted.length / 2))) / 2;
  const figure = measure.percentile ? at(Math.ceil((sorted.length * measure.percentile) / 100) - 1) : median;
  const show = (value: number): string => value.toFixed(value < 10 ? 2 : 0);
  return { figure, count: sorted.length, text: `${show(figure)} (${show(at(0))}-${show(at(-1))})` };
}

console.log(
  `${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${release()}, Node.js ${process.version}, load ${load} before\n`,
);
console.log("| Measure: median (range) | Underway | Upstream | Ratio | n |\n| --- | --- | --- | --- | --- |");
for (const measure of MEASURES) {
  const ours = summary(underway, measure);
  const theirs = summary(upstream, measure);
  const ratio = (theirs.figure / ours.figure) ** (measure.isRate ? -1 : 1);
  const beside = values.alone ? "|" : `${theirs.text} | ${ratio.toFixed(1)}x`;
  console.log(`| ${measure.label} | ${ours.text} | ${beside} | ${ours.count} |`);
}
