import type { ClusterDir } from "../cluster/directory.ts";
import { runServer, type ServerWishes } from "../cluster/machine/server.ts";
import { publishedUrl } from "../cluster/settings.ts";
import { consoleUrlAt } from "../model/console.ts";
import { loginLines } from "./logins.ts";
import { shellQuote } from "../model/shell.ts";
import { exitWith, print, say } from "./output.ts";

export async function server(dir: ClusterDir, wishes: ServerWishes): Promise<void> {
  const settings = await runServer(dir, wishes, say).catch(exitWith);
  print(
    `The server is ready at ${publishedUrl(settings)}. "underway token create" lets machines join. To use it:`,
    `  export KUBECONFIG=${shellQuote(dir.kubeconfig)}`,
    // Under systemd the output goes to the journal.
    ...(process.stdout.isTTY ? loginLines(dir, settings) : [`"underway status -o json" has the users' passwords.`]),
    `The console is at ${consoleUrlAt(publishedUrl(settings))}`,
  );
}
