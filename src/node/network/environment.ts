import type { Client } from "../../client/client.ts";
import type { Copies } from "../../client/copies.ts";
import type { Informers } from "../../client/informers.ts";
import type { Clock } from "../../model/clock.ts";
import type { Log } from "../../model/log.ts";
import type { NodeSettings } from "../settings.ts";

export interface NetworkEnvironment {
  readonly settings: NodeSettings;
  readonly client: Client;
  readonly informers: Informers;
  readonly copies?: Copies;
  readonly clock: Clock;
  readonly log: Log;
  /** Closes the sockets. Links and rules stay, so that pods keep their network while the agent is away. */
  readonly signal: AbortSignal;
  /** The path of the machine's own network namespace, if the node has another. */
  readonly hostNetworkNamespace?: string;
  /** The path of the node's network namespace, if this process is not in it. */
  readonly nodeNetworkNamespace?: string;
  /** The file that names the resolvers for names outside the cluster, if not /etc/resolv.conf. */
  readonly resolvConfPath?: string;
}
