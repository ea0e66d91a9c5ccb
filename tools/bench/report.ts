// Figures as Markdown. Rows are printed as they come, so a run that is cut short keeps what it has measured.

/** By nearest rank. */
export function percentile(samples: readonly number[], percent: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil((samples.length * percent) / 100) - 1] ?? NaN;
}

type Cell = string | number | undefined;

function show(cell: Cell): string {
  if (typeof cell !== "number") return cell ?? "not measured";
  return cell.toLocaleString("en", { maximumFractionDigits: cell < 1 ? 2 : cell < 100 ? 1 : 0 });
}

export function printRow(...cells: Cell[]): void {
  console.log(`| ${cells.map(show).join(" | ")} |`);
}

export function printHead(...cells: Cell[]): void {
  printRow(...cells);
  printRow(...cells.map(() => "---"));
}
