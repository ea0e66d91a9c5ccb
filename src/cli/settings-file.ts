// `--config FILE`: a command's options, in YAML or JSON, under the names of its flags.
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Command, Option } from "commander";
import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import { messageOf } from "../model/log.ts";
import { readPlainScalar } from "../model/yaml.ts";

/** The file of one of these serves the commands that act on its cluster too, which take from it what they know. */
const STARTING = ["up", "server", "agent"];

interface Setting {
  readonly name: string;
  readonly line: number;
  readonly value: unknown;
}

/** A flag comes before the file, and the file before the environment. A fault ends the command as bad use. */
export function applySettingsFile(command: Command, file: string): void {
  const refuse = (problem: string, line?: number): never =>
    command.error(`error: ${file}${line ? `, line ${line}` : ""}: ${problem}`);
  const applied = new Map<Option, Setting>();
  for (const setting of readSettings(file, refuse)) {
    const { name, line } = setting;
    const option = optionsOf(command).find(({ long }) => long === `--${name}`);
    if (!option) {
      const problem = problemOfUnknown(command, name);
      if (problem) refuse(problem, line);
      continue;
    }
    const key = option.attributeName();
    const twin = [...applied].find(([other]) => other.attributeName() === key)?.[1];
    if (twin) refuse(`"${twin.name}" is already set on line ${twin.line}.`, line);
    applied.set(option, setting);
    try {
      const value = valueOf(option, setting.value, dirname(file));
      if (command.getOptionValueSource(key) !== "cli") command.setOptionValueWithSource(key, value, "config");
    } catch (error) {
      refuse(`"${name}" is invalid. ${messageOf(error)}`, line);
    }
  }
  const given = command.options.filter((option) => command.getOptionValue(option.attributeName()) !== undefined);
  for (const [option, { name, line }] of applied) {
    const rival = given.find((other) => excludes(option, other) || excludes(other, option));
    if (rival) refuse(`"${name}" cannot be used with "${rival.name()}".`, line);
  }
}

const optionsOf = (command: Command): Option[] => command.options.filter(({ long }) => long !== "--config");

const excludes = (option: Option, other: Option): boolean =>
  (option as Option & { conflictsWith: string[] }).conflictsWith.includes(other.attributeName());

function problemOfUnknown(command: Command, name: string): string | undefined {
  const program = command.parent?.parent ?? command.parent;
  const owners = (program?.commands ?? []).filter(
    (each) => STARTING.includes(each.name()) && optionsOf(each).some((option) => option.name() === name),
  );
  if (owners.length > 0 && !STARTING.includes(command.name())) return undefined;
  if (owners[0])
    return `"${name}" is a setting of "underway ${owners[0].name()}", not of "underway ${command.name()}".`;
  const letters = (text: string): string => text.toLowerCase().replaceAll(/[^a-z]|s$/g, "");
  const names = optionsOf(command).map((option) => option.name());
  const meant = names.find((each) => letters(each) === letters(name));
  return `there is no setting ${JSON.stringify(name)}; ${meant ? `write "${meant}"` : `there are ${names.join(", ")}`}.`;
}

function readSettings(file: string, refuse: (problem: string, line?: number) => never): Setting[] {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    return refuse(error instanceof TypeError ? "it is not UTF-8; save it as that." : `${messageOf(error)}.`);
  }
  const lines = new LineCounter();
  const options = { schema: "failsafe", uniqueKeys: false, prettyErrors: false, lineCounter: lines } as const;
  const { contents, errors } = parseDocument(text.replaceAll(/\r\n?/g, "\n"), options);
  const lineOf = (node: unknown): number => lines.linePos((isNode(node) && node.range?.[0]) || 0).line;
  const [error] = errors;
  if (error) {
    const problem = error.code === "MULTIPLE_DOCS" ? "A second document begins here" : error.message;
    refuse(`${problem}.`, lines.linePos(error.pos[0]).line);
  }
  // Taking the default directory instead could make a command act on the wrong cluster.
  if (contents === null) return refuse("it holds no settings.");
  if (!isMap(contents)) return refuse('it must hold lines of the form "name: value".', lineOf(contents));
  return contents.items.map(({ key, value }) => ({ name: String(key), line: lineOf(key), value }));
}

/** Goes through the flag's own parser, so that both accept the same. */
function valueOf(option: Option, node: unknown, folder: string): unknown {
  let text = isSeq(node) ? node.items.map(textOf).join(",") : textOf(node);
  if (!option.required) {
    const isOn = readPlainScalar(text);
    if (typeof isOn !== "boolean") throw new Error("It must be true or false.");
    return isOn !== option.negate;
  }
  if (isSeq(node) && !/<(parts|urls|names)>/.test(option.flags)) throw new Error("It takes one value, not a list.");
  if (isSeq(node) && text === "" && option.flags.includes("<parts>")) text = "none";
  if (text !== "" && /<(dir|file|program)>/.test(option.flags)) {
    if (/^[~$]/.test(text)) throw new Error("No shell reads this file: write the path out.");
    text = resolve(folder, text);
  }
  if (option.argChoices?.includes(text) === false) throw new Error(`It must be ${option.argChoices.join(" or ")}.`);
  return option.parseArg ? option.parseArg(text, undefined) : text;
}

function textOf(node: unknown): string {
  if (node !== null && !isScalar(node)) throw new Error("It must be a plain value.");
  if (!node || (node.type === "PLAIN" && /^(|~|null)$/i.test(node.source ?? ""))) throw new Error("It has no value.");
  return node.source ?? "";
}
