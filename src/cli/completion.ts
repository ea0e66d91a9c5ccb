// Shell completion. Each script only asks `underway __complete`, which reads the table of commands, so none goes stale.
import type { Argument, Command, Option } from "commander";
import { print } from "./output.ts";

/** The answer that leaves it to the shell to offer paths. */
const FILES = ":files";

const SCRIPTS: Readonly<Record<string, string>> = {
  bash: `_underway() {
  local word rest
  COMPREPLY=()
  while IFS=$'\\t' read -r word rest; do
    if [ "$word" = ${FILES} ]; then compopt -o default 2>/dev/null; else COMPREPLY+=("$word"); fi
  done < <("$1" __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _underway underway`,
  zsh: `#compdef underway
_underway() {
  local -a found
  found=(\${(f)"$(\${~words[1]} __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if [[ $found[1] == ${FILES} ]]; then
    compset -P '--*='
    _files
  else
    found=("\${(@)found/$'\\t'/:}")
    _describe underway found
  fi
}
if [[ $funcstack[1] == _underway ]]; then _underway "$@"; else compdef _underway underway; fi`,
  fish: `function __underway_ask
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] __complete -- $words[2..] "$current" 2>/dev/null
end
complete -c underway -f -a '(__underway_ask | string match -v ${FILES})'
complete -c underway -F -n '__underway_ask | string match -q ${FILES}'`,
};

export function completion(shell: string): void {
  print(SCRIPTS[shell] ?? "");
}

/** Prints what can stand for the last word, one a line, with a tab before its description. */
export function complete(program: Command, typed: readonly string[]): void {
  // bash makes a word of the "=" in --option=value.
  const words = (typed.at(-1) === "=" ? [...typed, ""] : [...typed]).filter((word) => word !== "=");
  const current = words.pop() ?? "";
  const found = candidates(program, words, current);
  print(...found.filter((line) => line === FILES || line.startsWith(current)));
}

function candidates(program: Command, words: readonly string[], current: string): string[] {
  let [command, position] = [program, 0];
  let awaiting: Option | undefined;
  const optionCalled = (word: string): Option | undefined =>
    command.options.find(({ long, short, required }) => required && (word === long || word === short));
  for (const word of words) {
    const inner = command.commands.find((each) => each.name() === word);
    if (awaiting) awaiting = undefined;
    else if (word.startsWith("-")) awaiting = optionCalled(word);
    else if (inner) command = inner;
    else if (word !== "help") position++;
  }
  if (awaiting) return valuesOf(awaiting, awaiting.flags);

  const [, flag = ""] = /^(--[^=]+)=/.exec(current) ?? [];
  const joined = optionCalled(flag);
  if (joined) return valuesOf(joined, joined.flags).map((value) => (value === FILES ? value : `${flag}=${value}`));

  const help = command.createHelp();
  if (current.startsWith("-"))
    return help.visibleOptions(command).map(({ long, description }) => `${long}\t${description}`);
  if (command.commands.length > 0 && position === 0)
    return help.visibleCommands(command).map((each) => `${each.name()}\t${each.description()}`);
  const argument = command.registeredArguments[position];
  return argument ? valuesOf(argument, `<${argument.name()}>`) : [];
}

function valuesOf({ argChoices }: Option | Argument, usage: string): string[] {
  return argChoices ?? (/<(dir|file|folder|path|program)>/.test(usage) ? [FILES] : []);
}
