// A report as one page that needs nothing else: no scripts, no fonts, no requests.
import { createHash } from "node:crypto";
import type { Reference } from "../model/object.ts";
import { labelOf } from "./inquiry.ts";
import type { Report, ReportedFinding, ReportedLink } from "./report.ts";
import { ageOf, conclusion, evidenceLines, HEADINGS, printable, tally, waitingText } from "./text.ts";
import type { Fix } from "./trouble.ts";
import { count } from "./wording.ts";

const MOST_AFFECTED = 200;

const STYLE = `
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --line: #d1d9e0; --page: #f6f8fa; --card: #fff;
  --red: #c4232f; --amber: #8f5f00; --green: #1a7f37; }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --soft: #9ba5b0; --line: #3d444d; --page: #0d1117;
  --card: #161b22; --red: #ff7b72; --amber: #e3b341; --green: #56d364; } }
body { margin: 0 auto; max-width: 58rem; padding: 2rem 1rem; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.5rem; }
h2 { margin: 0 0 1rem; font-size: 1.05rem; }
p { margin: 0.4rem 0; }
header p, small, summary { color: var(--soft); }
section { margin: 1.25rem 0; padding: 1.1rem 1.25rem; background: var(--card); border: 1px solid var(--line);
  border-left: 4px solid var(--tone, var(--line)); border-radius: 6px; }
.stuck, .deleted, .high { --tone: var(--red); }
.unknown, .low { --tone: var(--amber); }
.settling, .none { --tone: var(--green); }
.tag { padding: 0.05rem 0.5rem; border: 1px solid; border-radius: 1rem; color: var(--tone); font-size: 0.75rem;
  font-weight: 600; white-space: nowrap; vertical-align: 0.1em; }
ol { margin: 0; padding: 0; list-style: none; }
ol li { position: relative; padding: 0 0 0.9rem 1.75rem; }
ol li::before { content: ""; position: absolute; left: 0; top: 0.3rem; box-sizing: border-box; width: 14px; height: 14px;
  border: 2px solid var(--tone); border-radius: 50%; }
ol li:last-child::before { background: var(--tone); }
ol li:not(:last-child)::after { content: ""; position: absolute; left: 6px; top: calc(0.3rem + 14px); bottom: -0.3rem;
  width: 2px; background: var(--line); }
pre { margin: 0.4rem 0; padding: 0.5rem 0.75rem; background: var(--page); border-radius: 4px; white-space: pre-wrap;
  font: 13px/1.45 ui-monospace, monospace; }
ol pre { color: var(--soft); }
.command { border: 1px solid var(--line); user-select: all; }
`;

const STYLE_HASH = createHash("sha256").update(STYLE).digest("base64");
const POLICY = `default-src 'none'; style-src 'sha256-${STYLE_HASH}'; base-uri 'none'; form-action 'none'`;

/** Everything else that goes into the page is text, and is escaped. */
interface Markup {
  readonly markup: string;
}

type Part = string | Markup | false | undefined | readonly Part[];

function markupOf(part: Part): string {
  if (typeof part === "string") return printable(part).replaceAll(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
  if (!part) return "";
  return "markup" in part ? part.markup : part.map(markupOf).join("\n");
}

function markup(fixed: TemplateStringsArray, ...parts: readonly Part[]): Markup {
  return { markup: String.raw({ raw: fixed }, ...parts.map(markupOf)) };
}

export function renderHtml(report: Report): string {
  const { question, capturedAt, findings, skipped, examined } = report;
  const whole = question.namespace ? `the namespace ${question.namespace}` : "the whole cluster";
  const title = `Why: ${question.object ? labelOf(question.object) : whole}`;
  const omissions = skipped.map(({ source, reason }) => markup`<li>${source}: ${reason}</li>`);
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${{ markup: POLICY }}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${{ markup: STYLE }}</style>
<header><h1>${title}</h1><p>${conclusion(report)} Captured at ${capturedAt}; ${count(examined, "object")} examined.</p></header>
<main>
${findings.map((finding) => findingOf(finding, Date.parse(capturedAt)))}
${skipped.length > 0 && markup`<section><h2>Skipped</h2><ul>${omissions}</ul></section>`}
</main>
</html>
`.markup;
}

function findingOf({ verdict, chain, affected, waiting, fixes, collect }: ReportedFinding, nowMs: number): Markup {
  const [first] = chain;
  return markup`<section class="${verdict}">
<h2><span class="tag">${HEADINGS[verdict]}</span> ${first && labelOf(first.object)}</h2>
<ol>${chain.map((link, index) => linkOf(link, chain[index - 1], nowMs))}</ol>
${affected.length > 1 && affectedOf(affected)}
<p><b>${collect.length > 0 ? "To find out, collect:" : waitingText(waiting)}</b></p>
${collect.map(commandOf)}
${fixes.map(fixOf)}
</section>`;
}

function linkOf(link: ReportedLink, before: ReportedLink | undefined, nowMs: number): Markup {
  const label = labelOf(link.object);
  const subject = before && labelOf(before.object) === label ? "it" : markup`<b>${label}</b>`;
  const evidence = link.evidence.flatMap((each) => evidenceLines(each, link.object));
  return markup`<li>${before && "because "}${subject} ${link.says}<small>${ageOf(link, nowMs)}</small>
${evidence.length > 0 && markup`<pre>${evidence}</pre>`}</li>`;
}

function affectedOf(affected: readonly Reference[]): Markup {
  const more = affected.length - MOST_AFFECTED;
  const lines = [affected.slice(0, MOST_AFFECTED).map(labelOf), more > 0 && `and ${more} more`];
  return markup`<details><summary>It affects ${tally(affected)}.</summary><pre>${lines}</pre></details>`;
}

function fixOf({ summary, command, risk, caution }: Fix, index: number): Markup {
  const tag = markup`<span class="tag ${risk}">${risk === "none" ? "no" : risk} risk</span>`;
  return markup`<p>${index === 0 ? "Fix" : "Or"}: ${summary} ${tag} <small>${caution}</small></p>${commandOf(command)}`;
}

function commandOf(command: string): Markup {
  return markup`<pre class="command">${command}</pre>`;
}
