// Who may read an agent's metrics. As a kubelet does, the agent asks the API.
import { createHash } from "node:crypto";
import type { Client } from "../../client/client.ts";
import { withDeadline } from "../../model/abort.ts";
import type { Clock } from "../../model/clock.ts";
import { TokenReview, type UserInfo } from "../../model/generated/authentication-v1.ts";
import { SubjectAccessReview } from "../../model/generated/authorization-v1.ts";
import { messageOf } from "../../model/log.ts";
import { statusError, type StatusError } from "../../model/status.ts";

const TRUSTED_FOR_MS = 60_000;
/** While the API cannot be asked, which is when a node's metrics are wanted most. */
const TRUSTED_IN_OUTAGE_FOR_MS = 3_600_000;
const ANSWER_MS = 5000;
const MOST_REMEMBERED = 100;

/** A bearer token, or the user of a certificate that has been verified. */
export type Caller = { readonly token: string } | { readonly user: UserInfo };

export interface ScrapersParts {
  readonly client: Client;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

export class Scrapers {
  readonly #nodeName: string;
  readonly #parts: ScrapersParts;
  /** By a hash of the caller, when the API last allowed them. The longest ago is first. */
  readonly #allowedAtMs = new Map<string, number>();

  constructor(nodeName: string, parts: ScrapersParts) {
    this.#nodeName = nodeName;
    this.#parts = parts;
  }

  /** Throws a 401, a 403 or a 503 unless the caller may get this node's `nodes/metrics`. */
  async admit(caller: Caller): Promise<void> {
    const { clock, signal } = this.#parts;
    const key = createHash("sha256").update(JSON.stringify(caller)).digest("hex");
    const ageMs = Math.abs(clock.nowMs() - (this.#allowedAtMs.get(key) ?? -Infinity));
    if (ageMs < TRUSTED_FOR_MS) return;
    let refusal: StatusError | undefined;
    try {
      refusal = await withDeadline(clock, ANSWER_MS, signal, (limit) => this.#review(caller, limit));
    } catch (error) {
      if (ageMs < TRUSTED_IN_OUTAGE_FOR_MS) return;
      throw statusError("ServiceUnavailable", `the API could not be asked who this is: ${messageOf(error)}`);
    }
    this.#allowedAtMs.delete(key);
    if (refusal) throw refusal;
    const [oldest] = this.#allowedAtMs.keys();
    if (oldest && this.#allowedAtMs.size >= MOST_REMEMBERED) this.#allowedAtMs.delete(oldest);
    this.#allowedAtMs.set(key, clock.nowMs());
  }

  async #review(caller: Caller, signal: AbortSignal): Promise<StatusError | undefined> {
    const { client } = this.#parts;
    const userOf = async (token: string): Promise<UserInfo | undefined> => {
      const { status } = await client.create(TokenReview, { metadata: {}, spec: { token } }, { signal });
      return status?.authenticated ? status.user : undefined;
    };
    const found = "user" in caller ? caller.user : await userOf(caller.token);
    if (!found?.username) return statusError("Unauthorized", "Unauthorized");
    const { username: user, groups, uid, extra } = found;
    const resourceAttributes = {
      verb: "get",
      version: "v1",
      resource: "nodes",
      subresource: "metrics",
      name: this.#nodeName,
    };
    const spec = { user, groups, uid, extra, resourceAttributes };
    const { status } = await client.create(SubjectAccessReview, { metadata: {}, spec }, { signal });
    if (status?.allowed) return undefined;
    return statusError("Forbidden", `Forbidden (user=${user}, verb=get, resource=nodes, subresource=metrics)`);
  }
}
