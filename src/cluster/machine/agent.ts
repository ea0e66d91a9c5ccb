// `underway agent`: this machine as a node, in its own namespaces.
import { hostname } from "node:os";
import { Client } from "../../client/client.ts";
import { type FailoverSettings, failoverTransport } from "../../client/failover.ts";
import { readKubeconfig } from "../../client/kubeconfig.ts";
import { keyIdOfCertificate, keyIdOfKey, MACHINE, NODE_IDENTITY } from "../../model/joining.ts";
import { messageOf } from "../../model/log.ts";
import { Table } from "../../model/table.ts";
import { expiryMs } from "../../model/x509.ts";
import { startAgent } from "../../node/agent.ts";
import type { NodeSettings } from "../../node/settings.ts";
import { exitToRestart } from "../daemon.ts";
import type { ClusterDir } from "../directory.ts";
import { nodeSettings } from "../node-settings.ts";
import { requirePrerequisites } from "../prerequisites.ts";
import { routerSettings } from "../router.ts";
import { AGENT, AGENT_PORT, newSettings, type RouterWishes, withRouter } from "../settings.ts";
import { ownAddress, requireFreePort, requireOutside } from "./addresses.ts";
import { type Applicant, keepCertificates } from "./certificates.ts";
import { claimHost, requireUnclaimedHost } from "./footprint.ts";
import { type Foreground, isUnderSystemd, runInForeground, type Say } from "./foreground.ts";
import type { GuestWishes } from "./guest.ts";
import { join, readFacts } from "./join.ts";
import { rememberingLookup } from "./lookup.ts";
import { identityKey, type Membership, readGuest, readMembership, writeMembership } from "./membership.ts";
import { KnownServers } from "./servers.ts";
import { parseToken } from "./token.ts";

export interface AgentWishes extends Partial<GuestWishes>, RouterWishes {
  readonly server?: string;
  readonly token?: string;
  readonly name?: string;
  readonly address?: string;
}

/** One way of being a node. */
interface Way {
  readonly server: string;
  run(applicant: Applicant, address: string, foreground: Foreground): Promise<void>;
}

const AFRESH = '"underway delete" lets it join afresh';

/** Resolves to the node's name once it has registered. */
export async function runAgent(dir: ClusterDir, wishes: AgentWishes, say: Say): Promise<string> {
  requirePrerequisites(dir);
  const [joined, guest] = [readMembership(dir), readGuest(dir)];
  const name = (joined ?? guest)?.name ?? wishes.name ?? hostname().toLowerCase();
  if (wishes.name && wishes.name !== name) throw new Error(`This machine joined as ${name}, for good; ${AFRESH}.`);
  const kubeconfig = wishes.kubeconfig ?? guest?.kubeconfig;
  if (kubeconfig && (joined || wishes.token)) throw new Error(`This machine belongs to another cluster; ${AFRESH}.`);
  const way = kubeconfig ? await asGuest({ ...wishes, kubeconfig }) : asMember(joined, wishes);
  let address = "";
  await runInForeground(
    dir,
    {
      role: AGENT,
      settings(stored) {
        const fixed = wishes.address ?? stored?.machine?.address;
        address = fixed ?? ownAddress("--address", new URL(way.server).hostname);
        requireUnclaimedHost(dir);
        requireFreePort(address, AGENT_PORT, "stop the other agent or kubelet on this machine");
        return { ...withRouter(stored ?? newSettings(), wishes), nodes: [], machine: { role: AGENT, address: fixed } };
      },
      start: (foreground) =>
        way.run({ name, key: identityKey(dir), machine: `the host ${hostname()} at ${address}` }, address, foreground),
    },
    say,
  );
  return name;
}

async function asGuest(wishes: GuestWishes): Promise<Way> {
  const { runGuest } = await import("./guest.ts");
  return { server: (await readKubeconfig(wishes.kubeconfig)).server, run: (...args) => runGuest(wishes, ...args) };
}

function asMember(joined: Membership | undefined, wishes: AgentWishes): Way {
  if (wishes.podCidr || wishes.clusterCidr)
    throw new Error("The server hands out the ranges; they go with --kubeconfig only.");
  const server = wishes.server ?? joined?.server;
  const token = wishes.token ? parseToken(wishes.token) : undefined;
  if (!server || !(joined ?? token)) throw new Error("This machine has not joined yet; give --server and --token.");
  if (joined && token && token.caKeyId !== keyIdOfCertificate(joined.caCert)) {
    throw new Error(`This machine belongs to another cluster than the token; ${AFRESH}.`);
  }
  return {
    server,
    async run(applicant, address, foreground) {
      let membership = joined && { ...joined, server };
      // An expired certificate needs the token only if the Node was deleted meanwhile, so a stale one is no obstacle.
      if (token && (!joined || expiryMs(joined.clientCert) < foreground.clock.nowMs())) {
        membership = await join(server, token, applicant, foreground).catch((error: unknown) => {
          if (!membership) throw error;
          return membership;
        });
      }
      if (membership) await runMember(membership, applicant, address, foreground);
    },
  };
}

async function runMember(
  first: Membership,
  applicant: Applicant,
  address: string,
  foreground: Foreground,
): Promise<void> {
  const { dir, clock, log, signal } = foreground;
  const { name, server, caCert } = first;
  const { key, machine } = applicant;
  let membership = first;
  const remember = (change: Partial<Membership>): void => {
    writeMembership(dir, { ...membership, ...change });
    membership = { ...membership, ...change };
  };
  remember({});
  requireOutside(address, [first.clusterCidr, first.serviceCidr]);
  claimHost(dir);

  const known = new KnownServers(server, foreground);
  const lookup = rememberingLookup(foreground);
  const failover: FailoverSettings = {
    servers: () => known.urls,
    access: () => ({ caCert, key, cert: membership.clientCert, userAgent: "kubelet", lookup }),
  };
  const connect = (): Client => new Client(failoverTransport(failover));
  const [client, heartbeatClient] = [connect(), connect()];
  known.learnFrom(client);
  const serving = (): NodeSettings["credentials"] => ({ caCert, key, cert: membership.servingCert });
  const credentials = new Table<NodeSettings["credentials"]>();
  void keepCertificates({
    ...foreground,
    applicant,
    connect,
    current: () => membership,
    renewed(certificates) {
      remember(certificates);
      credentials.set(name, serving());
      // A connection keeps the rights of the certificate that opened it.
      for (const each of [client, heartbeatClient]) each.close();
    },
  });
  const router = routerSettings(withRouter(foreground.settings, { appsDomain: membership.appsDomain }), address);
  await startAgent({
    settings: { ...nodeSettings(dir, AGENT, membership, { name, address, podCidr: first.podCidr }, serving()), router },
    renewedCredentials: credentials,
    restart: isUnderSystemd() ? () => exitToRestart(log) : undefined,
    annotations: { [NODE_IDENTITY]: keyIdOfKey(key), [MACHINE]: machine },
    client,
    heartbeatClient,
    clock,
    log,
    signal,
  });
  // A node starts without the API, so a change of the server's profile reaches it at the start after this one.
  readFacts(client).then(remember, (error: unknown) =>
    log.warn("cannot read the cluster's settings", { error: messageOf(error) }),
  );
}
