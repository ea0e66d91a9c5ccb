import { writeFile } from "node:fs/promises";
import { messageOf } from "../model/log.ts";
import { escapeControls } from "../model/terminal.ts";
import type { Capture } from "../why/capture.ts";
import { questionForDump } from "../why/question.ts";
import { answer, EXIT_CODES, type Question, type Report } from "../why/report.ts";
import { type Paint, printable, renderText } from "../why/text.ts";
import { accessOf, type AccessOptions } from "./access.ts";
import { say } from "./output.ts";

const EXIT_UNREADABLE = 2;
const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 } as const;

interface Options extends AccessOptions {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly from?: string[];
  readonly html?: string;
  readonly output: "text" | "json";
}

export async function why(words: string[], options: Options): Promise<void> {
  try {
    const { capture, question } = await read(words, options);
    const report = answer(capture, question);
    process.stdout.write(options.output === "json" ? asJson(report) : renderText(report, paintForTerminal()));
    if (options.html !== undefined) await writeFile(options.html, (await import("../why/html.ts")).renderHtml(report));
    process.exitCode = EXIT_CODES[report.verdict];
  } catch (error) {
    say(`underway: ${printable(messageOf(error))}`);
    process.exitCode = EXIT_UNREADABLE;
  }
}

async function read(words: string[], options: Options): Promise<{ capture: Capture; question: Question }> {
  const asking = { ...options, words };
  if (!options.from) return (await import("../why/read/live.ts")).readLive(accessOf(options), asking);
  const capture = await (await import("../why/read/dump.ts")).readDump(options.from);
  return { capture, question: questionForDump(asking, capture) };
}

function asJson(report: Report): string {
  return `${escapeControls(JSON.stringify(report, undefined, 2))}\n`;
}

function paintForTerminal(): Paint | undefined {
  if (!process.stdout.isTTY || !process.stdout.hasColors()) return undefined;
  return (style, text) => `\x1b[${STYLES[style]}m${text}\x1b[0m`;
}
