import type { Server } from "node:tls";
import { DAY_MS, sleep } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import { credentialOf, type Credentials, nextRenewalMs, readCredentials } from "../credentials.ts";
import { storeAccess } from "../launch.ts";
import type { Foreground } from "./foreground.ts";

/** Renews a running server's certificates and its kubeconfig, and puts them in the daemon's `credentials`. */
export async function keepOwnCertificates(
  daemon: Foreground & { credentials: Credentials },
  https: Server,
): Promise<void> {
  const { dir, settings, clock, log, signal } = daemon;
  while (!signal.aborted) {
    const waitMs = nextRenewalMs(daemon.credentials) - clock.nowMs();
    if (waitMs > 0) {
      await sleep(clock, Math.min(waitMs, DAY_MS), signal);
      continue;
    }
    try {
      storeAccess(dir, settings, readCredentials(dir));
      daemon.credentials = readCredentials(dir);
      const { cert, key } = credentialOf(daemon.credentials, "server");
      const ca = daemon.credentials.ca.cert;
      https.setSecureContext({ cert: cert + ca, key, ca });
      log.info("the server's certificates were renewed");
    } catch (error) {
      log.warn("cannot renew the server's certificates", { error: messageOf(error) });
    }
    await sleep(clock, DAY_MS, signal);
  }
}
