// Reads the project's Markdown: its headings, links and commands.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const pagesIn = (folder: string, recursive: boolean): string[] =>
  readdirSync(join(ROOT, folder), { recursive, encoding: "utf8" })
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name));

export const MANUAL = [...pagesIn(".", false), ...pagesIn("docs", true)];
export const DEVELOPERS_GUIDES = [...pagesIn("test", true), ...pagesIn("tools", true)];

export interface Command {
  /** The page and the nearest heading above, as in a link: `docs/tour.md#clear-up`. */
  section: string;
  text: string;
  /** What the page says that it prints. */
  shown?: string;
}

const FENCED = /^```(?<language>\w*)\n(?<fenced>[^]*?)^```$/;
const INDENTED = /(?<=\n\n)(?<indented>(?: {4}.*\n+)+)/;
const HEADING = /^#+ (?<heading>.*)/;
const PIECES = new RegExp([FENCED, INDENTED, HEADING].map(({ source }) => source).join("|"), "gm");
const SHELLS = ["", "sh", "bash", "console"];
const PROMPT = /^\w*\$ +/m;

/** As GitHub makes it. */
const anchorOf = (heading: string): string =>
  heading
    .toLowerCase()
    .replaceAll(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");

/** In a block with prompts, the lines between them are output. In any other, each line is a command. */
function commandsIn(block: string): Omit<Command, "section">[] {
  const joined = block.replaceAll(/\\\n */g, "").trim();
  if (!PROMPT.test(joined)) return joined.split(/\n+/).map((text) => ({ text }));
  return joined
    .split(PROMPT)
    .filter(Boolean)
    .map((part) => part.split("\n"))
    .map(([text, ...output]) => ({ text, shown: output.join("\n").trim() || undefined }));
}

/** A block holds commands unless it is fenced with another language than the shell's, such as `text`. */
export function readPage(path: string) {
  const markdown = readFileSync(join(ROOT, path), "utf8");
  const anchors: string[] = [];
  const commands: Command[] = [];
  const examples: { section: string; text: string }[] = [];
  for (const { groups } of markdown.matchAll(PIECES)) {
    const { heading, language = "", fenced, indented } = groups;
    const section = `${path}#${anchors.at(-1)}`;
    if (heading) anchors.push(anchorOf(heading));
    else if (!SHELLS.includes(language)) examples.push({ section, text: fenced });
    else
      commands.push(...commandsIn(fenced ?? indented.replaceAll(/^ {4}/gm, "")).map((each) => ({ ...each, section })));
  }
  const prose = markdown.replaceAll(PIECES, "");
  const spans = [...prose.matchAll(/`([^`]+)`/g)].map(([, code]) => code.replaceAll(/\s+/g, " "));
  const links = [...prose.replaceAll(/`[^`]+`/g, "").matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => target);
  return { path, anchors, commands, examples, spans, links };
}

export const pageOf = (section: string): string => section.split("#")[0];

/** The first block of a section that is not commands, such as a manifest. */
export const exampleIn = (section: string): string =>
  readPage(pageOf(section)).examples.find((example) => example.section === section).text;
