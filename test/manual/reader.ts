// A reader of the manual, who types a page's commands into a shell.
import { randomUUID } from "node:crypto";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { shellQuote } from "../../src/model/shell.ts";
import { attempt, run } from "../support/commands.ts";
import { isListedAsNotRun } from "./not-run.ts";
import { type Command, readPage, ROOT } from "./pages.ts";

/** Only ends a command that would never finish. */
const LIMIT_MS = 600_000;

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

  const SHELL = `cd "$0"; unset KUBECONFIG; . ./.variables; trap 'export -p >"$0/.variables"' EXIT
    set -a -o pipefail; eval "$1" 2>&1`;
  const substituted = (text: string) => substitutions.reduce((now, [said, typed]) => now.replaceAll(said, typed), text);
  const attemptTyping = (text: string) =>
    attempt([...within, "bash", "-c", SHELL, home, substituted(text)], { cwd: scratch, timeout: LIMIT_MS });

  /** Resolves to all that it printed, and throws unless it succeeds. */
  async function type(text: string): Promise<string> {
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

  function open(path: string) {
    let left = readPage(path).commands.filter(({ section }) => !isListedAsNotRun(section));
    return {
      /** Follows the page as far as the next command that contains `part`, and resolves to that one's output. */
      async through(part: string): Promise<string> {
        const count = left.findIndex(({ text }) => text.includes(part)) + 1;
        if (count === 0) throw new Error(`${path} has no further command with "${part}".`);
        let output;
        for (const command of left.splice(0, count)) output = await follow(command);
        return output;
      },
      async toTheEnd(): Promise<void> {
        for (const command of left.splice(0)) await follow(command);
      },
      skip(anchor: string): void {
        left = left.filter(({ section }) => section !== `${path}#${anchor}`);
      },
    };
  }

  return { home, type, open, substitute: (...more: Substitution[]) => void substitutions.push(...more) };
}
