// Reads and changes a Dockerfile, as far as a build needs to. What it does not change stays as it was written. Pure.
import { shellQuote } from "../model/shell.ts";

/** Names, with values that are quoted already. */
export type Pairs = readonly (readonly [name: string, quoted: string])[];

interface Instruction {
  /** In upper case. Empty for a comment or a blank line. */
  readonly keyword: string;
  readonly words: readonly string[];
  readonly text: string;
}

/** A word in which `$NAME` is replaced. A Dockerfile has no way to write a line break. */
export function expanding(value: string): string {
  return `"${value.replaceAll(/["\\]/g, "\\$&").replaceAll(/\r?\n/g, "\\n")}"`;
}

export function literal(value: string): string {
  return expanding(value).replaceAll("$", "\\$");
}

/** One word of the shell command in a RUN or CMD line. */
export function shellWord(text: string): string {
  if (/\p{Cc}/u.test(text)) throw new Error(`the path ${JSON.stringify(text)} has a control character`);
  return shellQuote(text);
}

/** For USER and `--chown`, which have no quoting. */
export function userWord(user: string): string {
  if (/^[\w.@][\w.@-]*(:[\w.@-]*)?$/.test(user)) return user;
  throw new Error(`${JSON.stringify(user)} is not a user, or a user and a group`);
}

/** One line, or none if there are no pairs. */
export function assignments(keyword: "ENV" | "LABEL", pairs: Pairs): string[] {
  return pairs.length > 0 ? [`${keyword} ${pairs.map(([name, value]) => `${literal(name)}=${value}`).join(" ")}`] : [];
}

function parse(dockerfile: string): Instruction[] {
  const continues = /^(#.*=.*\r?\n)*#\s*escape\s*=\s*`/i.test(dockerfile) ? /`\s*$/ : /\\\s*$/;
  const isBlank = (line: string): boolean => /^\s*(#|$)/.test(line);
  const lines = dockerfile.trimEnd().split(/\r?\n/);
  const instructions: Instruction[] = [];
  for (let at = 0; at < lines.length;) {
    const start = at;
    let joined = "";
    while (at < lines.length) {
      const line = lines[at++] ?? "";
      if (isBlank(line) && at - 1 > start) continue;
      if (!isBlank(line)) joined += line.replace(continues, "");
      if (isBlank(line) || !continues.test(line)) break;
    }
    for (const [, end] of joined.matchAll(/\s<<-?["']?([A-Za-z_]\w*)/g)) {
      at = lines.findIndex((line, index) => index >= at && line.trim() === end) + 1 || at;
    }
    const [keyword = "", ...words] = joined.trim().split(/\s+/);
    instructions.push({ keyword: keyword.toUpperCase(), words, text: lines.slice(start, at).join("\n") });
  }
  return instructions;
}

const isFlag = (word: string): boolean => word.startsWith("--");

/** The image or the stage that an instruction reads. */
function sourceOf({ keyword, words }: Instruction): string | undefined {
  if (keyword === "FROM") return words.find((word) => !isFlag(word));
  return keyword === "COPY" ? words.find((word) => word.startsWith("--from="))?.slice("--from=".length) : undefined;
}

function withSource(instruction: Instruction, image: string): string {
  const { keyword, words, text } = instruction;
  if (keyword !== "FROM") return text.replace(/--from=\S+/, () => `--from=${image}`);
  return [
    "FROM",
    ...words.with(
      words.findIndex((word) => !isFlag(word)),
      image,
    ),
  ].join(" ");
}

export interface Changes {
  /** Replaces the image of the last stage. */
  readonly from?: string;
  /** By the name that the Dockerfile uses, the image to take instead. */
  readonly aliases: ReadonlyMap<string, string>;
  /** Set at the start of every stage. */
  readonly env: Pairs;
  readonly appended: readonly string[];
}

export function edit(dockerfile: string, { from, aliases, env, appended }: Changes): string {
  const instructions = parse(dockerfile);
  const last = instructions.findLast(({ keyword }) => keyword === "FROM");
  if (!last) throw new Error("the Dockerfile has no FROM instruction");
  const lines = instructions.flatMap((instruction) => {
    const source = sourceOf(instruction);
    if (instruction.keyword === "FROM" && !source) throw new Error("a FROM instruction names no image");
    const image = (instruction === last && from) || aliases.get(source ?? "");
    const text = image ? withSource(instruction, image) : instruction.text;
    return instruction.keyword === "FROM" ? [text, ...assignments("ENV", env)] : [text];
  });
  return `${[...lines, ...appended].join("\n")}\n`;
}

/** The images that have to be pulled for it. */
export function imagesOf(dockerfile: string, buildArguments: ReadonlyMap<string, string>): string[] {
  const values = new Map<string, string>();
  const expanded = (word: string): string =>
    word
      .replaceAll(/["']/g, "")
      .replaceAll(
        /\$(\w+)|\$\{(\w+)(?::([-+])([^}]*))?\}/g,
        (_, bare?: string, name?: string, sign?: string, other = "") => {
          const value = values.get(bare ?? name ?? "") ?? "";
          return sign === "+" ? value && (other as string) : value || (other as string);
        },
      );
  const stages = ["scratch"];
  const images = new Set<string>();
  let isInStage = false;
  for (const instruction of parse(dockerfile)) {
    const { keyword, words } = instruction;
    for (const word of keyword === "ARG" && !isInStage ? words : []) {
      const [name = "", value = ""] = word.split(/=(.*)/);
      values.set(name, buildArguments.get(name) ?? expanded(value));
    }
    const source = expanded(sourceOf(instruction) ?? "");
    if (!/^\d*$/.test(source) && !stages.includes(source.toLowerCase())) images.add(source);
    if (keyword !== "FROM") continue;
    isInStage = true;
    if (words.at(-2)?.toUpperCase() === "AS") stages.push(words.at(-1)?.toLowerCase() ?? "");
  }
  return [...images];
}
