// Answers go to standard output, and progress to standard error.

import { messageOf } from "../model/log.ts";
import { escapeControls } from "../model/terminal.ts";

export function print(...lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${line}\n`).join(""));
}

export function say(line: string): void {
  process.stderr.write(`${escapeControls(line)}\n`);
}

/** For a command whose half-started parts would keep the process alive. */
export function exitWith(error: unknown): never {
  say(`underway: ${messageOf(error)}`);
  process.exit(1);
}

/** A cell may hold what a user of the cluster wrote, such as an alert's message. */
export function printTable(given: readonly (readonly string[])[]): void {
  const rows = given.map((row) => row.map((cell) => escapeControls(cell.replaceAll(/\r?\n|\t/g, " "))));
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  print(
    ...rows.map((row) =>
      row
        .map((cell, column) => cell.padEnd(widthOf(column)))
        .join("   ")
        .trimEnd(),
    ),
  );
}
