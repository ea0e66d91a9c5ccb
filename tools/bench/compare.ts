// Underway and upstream Kubernetes in turn, with the same client and steps.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { writeBusyboxArchive } from "../../test/support/images.ts";
import { type Measure, MEASURES, type Sample } from "./measures.ts";
import { underway, upstream, type Platform } from "./platforms.ts";
import { printHead, printRow } from "./report.ts";
import { round } from "./round.ts";

export async function compare(rounds: number, isAlone: boolean, interrupted: AbortSignal): Promise<undefined> {
  const samples = new Map<Platform, Sample[]>((isAlone ? [underway] : [underway, upstream]).map((each) => [each, []]));
  const scratch = mkdtempSync(join(tmpdir(), "underway-bench-"));
  try {
    const imageArchive = await writeBusyboxArchive(scratch);
    for (let n = 1; n <= rounds; n++) {
      for (const [platform, taken] of samples) {
        console.error(`Round ${n} of ${rounds}: ${platform.name}`);
        for await (const sample of round(platform, join(scratch, `${platform.name}-${n}`), imageArchive)) {
          interrupted.throwIfAborted();
          taken.push(sample);
        }
      }
    }
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }

  printHead("Measure: median (range)", "Underway", "Upstream", "Ratio", "n");
  for (const measure of MEASURES) {
    const ours = summary(samples.get(underway), measure);
    const theirs = summary(samples.get(upstream), measure);
    const ratio = (theirs.figure / ours.figure) ** (measure.isRate ? -1 : 1);
    printRow(measure.label, ours.text, ...(isAlone ? ["", ""] : [theirs.text, `${ratio.toFixed(1)}x`]), ours.count);
  }
}

function summary(samples: readonly Sample[] = [], measure: Measure): { figure: number; count: number; text: string } {
  const sorted = samples
    .filter(([name]) => name === measure.of)
    .map(([, value]) => value)
    .toSorted((a, b) => a - b);
  const at = (index: number): number => sorted.at(index) ?? NaN;
  const median = (at(Math.floor((sorted.length - 1) / 2)) + at(Math.floor(sorted.length / 2))) / 2;
  const figure = measure.percentile ? at(Math.ceil((sorted.length * measure.percentile) / 100) - 1) : median;
  const show = (value: number): string => value.toFixed(value < 10 ? 2 : 0);
  return { figure, count: sorted.length, text: `${show(figure)} (${show(at(0))}-${show(at(-1))})` };
}
