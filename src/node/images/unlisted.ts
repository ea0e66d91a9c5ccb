import type { IncomingHttpHeaders } from "node:http";

/**
 * What one pull meets at a loopback port that no administrator has listed. Any user's pod can name the port, and reads
 * the pull's failure in its status and Events, so only what has shown itself to be a registry may be quoted there.
 */
export class UnlistedService {
  readonly #host: string;
  #isThere = false;
  #isRegistry = false;

  constructor(host: string) {
    this.#host = host;
  }

  readonly note = ({ host }: URL, headers?: IncomingHttpHeaders): void => {
    if (host !== this.#host) return;
    this.#isThere = true;
    if (headers?.["docker-distribution-api-version"]) this.#isRegistry = true;
  };

  /** A status code, a redirect's target and a certificate's names are all part of an answer. */
  fitToShow(failure: unknown): unknown {
    if (this.#isRegistry || !this.#isThere) return failure;
    const remedy = "an administrator can list it in registries.yaml to have its answer shown";
    return new Error(`the service at ${this.#host} did not answer as a registry does: ${remedy}`, { cause: failure });
  }
}
