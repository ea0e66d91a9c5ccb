import { adminClient } from "../cluster/admin.ts";
import { readCredentials } from "../cluster/credentials.ts";
import type { ClusterDir } from "../cluster/directory.ts";
import { createToken } from "../cluster/machine/token.ts";
import { publishedUrl, readSettings, requireRole, SERVER } from "../cluster/settings.ts";
import { stateOf } from "../cluster/supervisor.ts";
import { print, say } from "./output.ts";

export async function create(dir: ClusterDir, { ttl }: { readonly ttl: number }): Promise<void> {
  const settings = readSettings(dir);
  requireRole(dir, settings, SERVER);
  if (stateOf(dir, SERVER).state === "stopped") throw new Error('The server is not running; start "underway server".');
  const client = adminClient(dir, settings);
  try {
    print(await createToken(client, readCredentials(dir).ca.cert, ttl > 0 ? Date.now() + ttl : undefined));
    say(`On each machine: underway agent --server ${publishedUrl(settings)} --token TOKEN`);
  } finally {
    client.close();
  }
}
