// The integrated registry, as the rest of the server sees it. The code behind it is loaded on first use.
import { existsSync } from "node:fs";
import { messageOf } from "../../model/log.ts";
import type { ApiContext } from "../context.ts";
import { keepPullSecrets } from "./pull-secrets.ts";
import { maintainRegistryService, republishStreams } from "./service.ts";

export const TOKEN_PATH = "/openshift/token";

export function isRegistryPath(path: string): boolean {
  return /^\/(v2(\/|$)|admin\/blobs\/)/.test(path) || path === TOKEN_PATH;
}

/** A registry that has files is opened this long after the start, if no request has come, so that they are collected. */
const OPEN_AFTER_MS = 60_000;

export async function startRegistry(context: ApiContext): Promise<void> {
  const { settings, clock, log, signal } = context;
  keepPullSecrets(context);
  await maintainRegistryService(context);
  republishStreams(context);
  if (!existsSync(settings.registryDir)) return;
  const cancel = clock.after(OPEN_AFTER_MS, () => {
    import("./serve.ts")
      .then(({ openRegistry }) => openRegistry(context))
      .catch((error: unknown) => log.warn("cannot open the registry", { error: messageOf(error) }));
  });
  signal.addEventListener("abort", cancel);
}
