import type { ClusterDir } from "../cluster/directory.ts";
import * as lifecycle from "../cluster/lifecycle.ts";
import { routeUrls } from "../cluster/router.ts";
import { componentNames, publishedUrl } from "../cluster/settings.ts";
import { consoleUrlAt } from "../model/console.ts";
import { interruption } from "./interruption.ts";
import { loginLines } from "./logins.ts";
import { shellQuote } from "../model/shell.ts";
import { print, say } from "./output.ts";

interface Options extends Omit<lifecycle.Wishes, "apiPort"> {
  readonly port?: number;
  readonly foreground?: boolean;
}

export async function up(dir: ClusterDir, { port, foreground, ...options }: Options): Promise<void> {
  const interrupted = interruption();
  const beganAt = new Date().toISOString();
  const wishes = { ...options, apiPort: port };
  const settings = await lifecycle.up(dir, wishes, say, interrupted);
  print(
    `Underway is ready at ${publishedUrl(settings)} (${(performance.now() / 1000).toFixed(1)} s). To use it:`,
    `  export KUBECONFIG=${shellQuote(dir.kubeconfig)}`,
    ...loginLines(dir, settings),
    `The console is at ${consoleUrlAt(publishedUrl(settings))}`,
  );
  say(`Routes answer at ${routeUrls(settings)}.`);
  if (settings.without.length > 0) say(`It runs without its ${settings.without.join(" and ")}: start yours.`);
  if (!foreground) return;

  const { printLogs } = await import("./logs.ts");
  const isStopped = (): boolean => !lifecycle.isRunning(dir, settings);
  await printLogs(dir, componentNames(settings), {
    output: "text",
    since: beganAt,
    until: () => interrupted.aborted || isStopped(),
  });
  if (!isStopped()) await lifecycle.down(dir, say);
}
