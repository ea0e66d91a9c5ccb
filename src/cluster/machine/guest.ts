// `underway agent --kubeconfig`: a node of another control plane, whose owner hands out credentials and address ranges.
import { resolve } from "node:path";
import { Client } from "../../client/client.ts";
import { type HttpSettings, httpTransport } from "../../client/http.ts";
import { readKubeconfig } from "../../client/kubeconfig.ts";
import { DAY_MS } from "../../model/clock.ts";
import { Node } from "../../model/generated/core-v1.ts";
import { ServiceCIDR } from "../../model/generated/networking-v1.ts";
import { keyIdOfKey, MACHINE, NODE_IDENTITY } from "../../model/joining.ts";
import { isStatus } from "../../model/status.ts";
import { createAuthority, issueCertificate } from "../../model/x509.ts";
import { startAgent } from "../../node/agent.ts";
import type { ClusterDir } from "../directory.ts";
import { nodeSettings } from "../node-settings.ts";
import { AGENT } from "../settings.ts";
import type { Applicant } from "./certificates.ts";
import { claimHost } from "./footprint.ts";
import type { Foreground } from "./foreground.ts";
import { rememberingLookup } from "./lookup.ts";
import { type Guest, readGuest, writeGuest } from "./membership.ts";

const SERVING_DAYS = 3650;

export interface GuestWishes {
  readonly kubeconfig: string;
  readonly podCidr?: string;
  readonly clusterCidr?: string;
}

export async function runGuest(
  wishes: GuestWishes,
  applicant: Applicant,
  address: string,
  foreground: Foreground,
): Promise<void> {
  const { dir, clock, log, signal } = foreground;
  const { name, key, machine } = applicant;
  const access = await readKubeconfig(wishes.kubeconfig);
  if (!access.caCert) throw new Error(`${wishes.kubeconfig} has no certificate authority.`);
  const lookup = rememberingLookup(foreground);
  const connect = (): Client => new Client(httpTransport({ ...access, userAgent: "kubelet", lookup }));
  const client = connect();
  const guest = await settle(dir, wishes, applicant, client, access);
  claimHost(dir);

  // As a kubelet does unless told otherwise, it signs its own serving certificate.
  const validity = { notBeforeMs: clock.nowMs() - DAY_MS, notAfterMs: clock.nowMs() + SERVING_DAYS * DAY_MS };
  const identity = { commonName: name, dnsNames: [name], ipAddresses: [address] };
  const serving = issueCertificate(createAuthority(`${name}-ca`, validity), identity, ["server auth"], validity);
  const node = { name, address, podCidr: guest.podCidr };
  await startAgent({
    settings: nodeSettings(dir, AGENT, guest, node, { caCert: access.caCert, ...serving }),
    annotations: { [NODE_IDENTITY]: keyIdOfKey(key), [MACHINE]: machine },
    client,
    heartbeatClient: connect(),
    clock,
    log,
    signal,
  });
}

/** Only the first start needs the API. */
async function settle(
  dir: ClusterDir,
  wishes: GuestWishes,
  applicant: Applicant,
  client: Client,
  { server }: HttpSettings,
): Promise<Guest> {
  const known = readGuest(dir) ?? (await discover(wishes, applicant, client));
  if (wishes.podCidr && wishes.podCidr !== known.podCidr) {
    throw new Error(`The pod range of ${known.name} is ${known.podCidr}, and cannot change; leave out --pod-cidr.`);
  }
  const clusterCidr = wishes.clusterCidr ?? known.clusterCidr;
  const guest = { ...known, server, clusterCidr, kubeconfig: resolve(wishes.kubeconfig) };
  writeGuest(dir, guest);
  return guest;
}

async function discover(
  wishes: GuestWishes,
  { name, key, machine }: Applicant,
  client: Client,
): Promise<Omit<Guest, "server" | "kubeconfig">> {
  const { items } = await client.list(ServiceCIDR).catch((error: unknown) => {
    if (!isStatus(error, "Forbidden")) throw error;
    throw new Error(`The agent is also the node's proxy: bind it to the role system:node-proxier. ${error.message}`);
  });
  const serviceCidr = items.find(({ metadata }) => metadata.name === "kubernetes")?.spec?.cidrs?.find(isIPv4Range);
  if (!serviceCidr) throw new Error("The cluster has no IPv4 range for Services.");

  const node = await client.find(Node, { name });
  const { [NODE_IDENTITY]: holder, [MACHINE]: other = "another kubelet" } = node?.metadata.annotations ?? {};
  if (node?.status?.nodeInfo?.kubeletVersion && holder !== keyIdOfKey(key)) {
    throw new Error(`The name "${name}" belongs to ${other}, so ${machine} cannot have it; give it another --name.`);
  }
  const podCidr = node?.spec.podCIDRs?.find(isIPv4Range) ?? wishes.podCidr;
  if (!podCidr) throw new Error(`The cluster has no pod range for ${name}; give one with --pod-cidr.`);
  return { name, podCidr, clusterCidr: podCidr, serviceCidr, clusterDomain: "cluster.local", profile: "upstream" };
}

function isIPv4Range(range: string): boolean {
  return !range.includes(":");
}
