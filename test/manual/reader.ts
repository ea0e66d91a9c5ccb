// A reader of the manual, who types a page's commands into a shell.
import { randomUUID } from "node:crypto";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { shellQuote } from "../../src/model/shell.ts";
import { attempt, run } from "../support/commands.ts";
import { untilReady } from "../support/hosts.ts";
import { startProgram } from "../support/programs.ts";
import { commandsOf } from "./coverage.ts";
import { type Command, ROOT } from "./pages.ts";

/** Only ends a command that would never finish. */
const LIMIT_MS = 600_000;
export const PATIENTLY = { timeout: 900_000 };

const STAYS_IN_FOREGROUND = /^(sudo )?underway (server|agent)\b/;
const IN_BACKGROUND = / &$/;

/** What a page says, and what is typed in its place. */
export type Substitution = [said: string | RegExp, typed: string];

/** Leaves out what differs from run to run: generated names, ages, events' wording and free ports. */
const outline = (output: string): string =>
  output
    .replaceAll(/-[b-df-hj-np-tv-z2-9]{8,10}(-\w{5})?\b/g, "-NAME")
    .replaceAll(/ \(for .*\)|(?<=event \w+\b).*|\b\d{4,5}\b/g, "")
    .trim();

/**
 * Starts in a new folder that has the checkout's `example/` and `bin/underway`, with a new home and no kubeconfig.
 * Of `cluster` it takes `dir`, `scratch`, `program` and `within`; whoever `within` runs it as must be able to write to
 * `scratch`. Variables last from one command to the next.
 */
export async function newReader({ dir, scratch, program, within }, ...moreSubstitutions: Substitution[]) {
  const home = join(scratch, `reader-${randomUUID()}`);
  const substitutions: Substitution[] = [
    [/\bsudo /g, ""],
    ["/var/lib/underway/default", dir],
    // The clients' own limit of 30 s is too short for a busy machine.
    [/^(oc|kubectl) wait /g, `$&--timeout=${LIMIT_MS}ms `],
    ...moreSubstitutions,
  ];

  const variables = {
    HOME: home,
    PATH: [join(home, "bin"), dirname(process.execPath), process.env.PATH].join(":"),
    UNDERWAY_DIR: dir,
    KUBECACHEDIR: join(scratch, "readers-cache"),
    // `oc new-app` would otherwise search the images of the machine's own Docker.
    DOCKER_HOST: `unix://${home}/no-docker`,
  };
  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${shellQuote(value)}`);
  const moveIn = 'mkdir -p "$0/bin"; cd "$0"; cp -R "$1" .; ln -s "$2" bin/underway; echo "$3" >.variables';
  await run([...within, "sh", "-ec", moveIn, home, join(ROOT, "example"), program, exports.join("\n")], {
    cwd: scratch,
  });

  const ENTER = 'cd "$0"; unset KUBECONFIG; . ./.variables';
  // The file is replaced whole, since a program in the background may be reading it.
  const SHELL = `${ENTER}; trap 'export -p >"$0/.variables.new"; mv "$0/.variables.new" "$0/.variables"' EXIT
    set -a -o pipefail; eval "$1" 2>&1`;
  const substituted = (text: string) => substitutions.reduce((now, [said, typed]) => now.replaceAll(said, typed), text);
  const attemptTyping = (text: string) =>
    attempt([...within, "bash", "-c", SHELL, home, substituted(text)], { cwd: scratch, timeout: LIMIT_MS });

  /** Runs a command in another terminal, until the test ends. */
  function start(text: string) {
    const shell = ["bash", "-c", `${ENTER}; eval "exec $1"`, home, substituted(text)];
    const started = startProgram([...within, ...shell], { cwd: scratch });
    onTestFinished(async ({ task }) => {
      await started.stop();
      if (task.result?.state === "fail") console.error(`== ${text}\n${started.output.slice(-4000)}`);
    });
    return started;
  }

  /** Resolves to all that it printed, and throws unless it succeeds. A server or an agent is left running once it is ready. */
  async function type(text: string): Promise<string> {
    if (STAYS_IN_FOREGROUND.test(text)) return (await untilReady(start(text), text)).output;
    if (IN_BACKGROUND.test(text)) return start(text.replace(IN_BACKGROUND, "")).output;
    const { code, stdout, stderr } = await attemptTyping(text);
    if (code !== 0) throw new Error(`${substituted(text)} ended with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }

  /** A command is typed once. But one whose output the page shows only looks, and does so until it sees that. */
  async function follow({ text, shown }: Command): Promise<string> {
    if (shown === undefined) return type(text);
    let output;
    const look = async () => outline((output = (await attemptTyping(text)).stdout));
    await expect.poll(look, { timeout: LIMIT_MS / 2, interval: 2000 }).toBe(outline(substituted(shown)));
    return output;
  }

  return {
    home,
    type,
    start,
    follow,
    substituted,
    substitute: (...more: Substitution[]) => void substitutions.push(...more),
    open: (where: string) => pageFor([{ follow }], where, commandsOf(where)),
  };
}

/** Each command is taken out of `left`, and typed by all the readers at once. */
function pageFor(readers, where: string, left: Command[]) {
  async function followNext(count: number): Promise<string> {
    let output;
    for (const command of left.splice(0, count))
      output = (await Promise.all(readers.map((reader) => reader.follow(command)))).join("");
    return output;
  }
  return {
    /** Follows the page as far as the next command that contains `part`, and resolves to that one's output. */
    async through(part: string): Promise<string> {
      const count = left.findIndex(({ text }) => text.includes(part)) + 1;
      if (count === 0) throw new Error(`${where} has no further command with "${part}".`);
      return followNext(count);
    },
    toTheEnd: () => followNext(left.length),
  };
}

/**
 * The test of a page, or of a section as in a link, that sets up all it needs. `at(...readers)` is the page for those readers,
 * from wherever the last one left off. No command may be left at the end.
 */
export function reading(where: string, read: (at) => Promise<void>): void {
  test(`the commands of ${where}`, PATIENTLY, async () => {
    const left = commandsOf(where);
    await read((...readers) => pageFor(readers, where, left));
    expect(expect.getState().assertionCalls, "a reading checks what came of its commands").toBeGreaterThan(0);
    expect(left, "commands that were not typed").toEqual([]);
  });
}
