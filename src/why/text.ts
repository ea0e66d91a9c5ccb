// A report for a terminal.
import { shortDuration } from "../model/duration.ts";
import type { Reference } from "../model/object.ts";
import { labelOf } from "./inquiry.ts";
import type { Report, ReportedFinding, ReportedLink } from "./report.ts";
import type { Evidence, Fix, Waiting } from "./trouble.ts";
import { count, someOf } from "./wording.ts";

export type Style = "bold" | "dim" | "red" | "yellow" | "green";

/** Adds colour to text that `printable` has passed. */
export type Paint = (style: Style, text: string) => string;

export const HEADINGS = { stuck: "STUCK", deleted: "DELETED", unknown: "CANNOT TELL", settling: "ON ITS WAY" } as const;
const COLOURS = { stuck: "red", deleted: "red", unknown: "yellow", settling: "green" } as const;
const WAITING = { yes: "Waiting will help.", no: "Waiting will not help.", perhaps: "Waiting may help." } as const;
const LONGEST_QUOTE = 400;
const MOST_SKIPPED = 5;

/** Text from a cluster must not steer the terminal, nor reorder what is shown. */
export function printable(text: string): string {
  return text
    .replaceAll(/\r?\n|\t/g, " ")
    .replaceAll(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (code) => `\\u{${code.codePointAt(0)?.toString(16)}}`);
}

export function renderText(report: Report, paint: Paint = (_style, text) => text): string {
  const show: Paint = (style, text) => paint(style, printable(text));
  const blocks = report.findings.map((finding) => findingLines(finding, Date.parse(report.capturedAt), show));
  if (report.findings.length !== 1) blocks.push([show("bold", conclusion(report))]);
  if (report.skipped.length > 0) blocks.push(skippedLines(report).map((line) => show("dim", line)));
  return `${blocks.map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

export function conclusion({ question, findings, examined, verdict }: Report): string {
  if (findings.length > 0) return `${count(findings.length, "finding")}, worst first.`;
  if (verdict === "unknown") return "Cannot tell.";
  if (question.object) return `Nothing is wrong with ${labelOf(question.object)}.`;
  const where = question.namespace ? ` in the namespace ${question.namespace}` : "";
  return `Nothing is stuck among ${count(examined, "object")}${where}.`;
}

function findingLines(finding: ReportedFinding, nowMs: number, show: Paint): string[] {
  const { verdict, chain, affected, waiting, fixes, collect } = finding;
  const told = new Set(chain.map(({ object }) => labelOf(object)));
  const others = affected.filter((object) => !told.has(labelOf(object)));
  return [
    show(COLOURS[verdict], HEADINGS[verdict]),
    ...chain.flatMap((link, index) => linkLines(link, chain[index - 1], nowMs, show)),
    "",
    ...(others.length > 0 ? [printable(`  It also affects ${tally(others)}.`)] : []),
    ...(collect.length > 0 ? ["  To find out, collect:"] : [printable(`  ${waitingText(waiting)}`)]),
    ...collect.map((command) => show("bold", `    ${command}`)),
    ...fixes.flatMap((fix, index) => fixLines(fix, index, show)),
  ];
}

function linkLines(link: ReportedLink, before: ReportedLink | undefined, nowMs: number, show: Paint): string[] {
  const isSame = before !== undefined && labelOf(before.object) === labelOf(link.object);
  const age = ageOf(link, nowMs);
  const subject = isSame ? "it" : show("bold", nameOf(link.object, before?.object));
  return [
    `  ${before ? "because " : ""}${subject} ${printable(link.says)}${age ? show("dim", age) : ""}`,
    ...link.evidence.flatMap((each) => evidenceLines(each, link.object)).map((line) => show("dim", `      ${line}`)),
  ];
}

export function ageOf({ since }: ReportedLink, nowMs: number): string | undefined {
  return since && ` (for ${shortDuration(Math.max(0, nowMs - Date.parse(since)))})`;
}

/** A namespace is given once, and again only when it changes. */
function nameOf(object: Reference, near: Reference | undefined): string {
  return labelOf(near && near.namespace === object.namespace ? { ...object, namespace: undefined } : object);
}

export function evidenceLines(evidence: Evidence, subject: Reference): string[] {
  const quote = (text: string): string => (text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text);
  if (evidence.type === "log") return [`${evidence.source}:`, ...evidence.lines.map((line) => `| ${quote(line)}`)];
  if (evidence.type === "absence") return [`${nameOf(evidence.object, subject)} is not in the list of its kind`];
  const where = labelOf(evidence.object) === labelOf(subject) ? "" : `${nameOf(evidence.object, subject)}, `;
  if (evidence.type === "field") return [`${where}${evidence.path}: ${quote(evidence.value)}`];
  const times = evidence.count > 1 ? `, ${evidence.count} times` : "";
  return [`${where}event ${evidence.reason} at ${evidence.at}${times}: ${quote(evidence.message)}`];
}

export function tally(objects: readonly Reference[]): string {
  if (objects.length <= 3) return someOf(objects.map(labelOf).toSorted());
  const amounts = new Map<string, number>();
  for (const { kind } of objects) amounts.set(kind, (amounts.get(kind) ?? 0) + 1);
  const kinds = [...amounts]
    .toSorted((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]))
    .map(([kind, amount]) => count(amount, kind));
  return someOf(kinds, 5);
}

export function waitingText({ helps, note }: Waiting): string {
  return note ? `${WAITING[helps]} ${note}` : WAITING[helps];
}

function fixLines({ summary, command, risk, caution }: Fix, index: number, show: Paint): string[] {
  const warning = `${risk === "none" ? "no" : risk} risk${caution ? `: ${caution}` : ""}`;
  return [printable(`  ${index === 0 ? "Fix" : "Or"}: ${summary} (${warning})`), show("bold", `    ${command}`)];
}

function skippedLines({ skipped }: Report): string[] {
  const more = skipped.length - MOST_SKIPPED;
  return [
    ...skipped.slice(0, MOST_SKIPPED).map(({ source, reason }) => `Skipped ${source}: ${reason}`),
    ...(more > 0 ? [`Skipped ${more} more, which -o json lists.`] : []),
  ];
}
