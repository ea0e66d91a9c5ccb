// A machine's first contact with a server.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect, type DetailedPeerCertificate } from "node:tls";
import { Client } from "../../client/client.ts";
import { httpTransport } from "../../client/http.ts";
import { hasCode } from "../../linux/libc.ts";
import { backOffMs, sleep } from "../../model/clock.ts";
import { ConfigMap, Node } from "../../model/generated/core-v1.ts";
import { CLUSTER_FACTS, keyIdOfCertificate } from "../../model/joining.ts";
import { messageOf } from "../../model/log.ts";
import { isStatus } from "../../model/status.ts";
import { type Applicant, Refusal, requestCertificates } from "./certificates.ts";
import type { Foreground } from "./foreground.ts";
import type { ClusterFacts, Membership } from "./membership.ts";
import type { JoinToken } from "./token.ts";

const CONNECT_MS = 10_000;
const LONGEST_CHAIN = 8;

/** Waits for a server that cannot be reached, and throws if the server refuses or is not the token's. */
export async function join(
  server: string,
  token: JoinToken,
  applicant: Applicant,
  { clock, log, signal }: Foreground,
): Promise<Membership> {
  for (let failures = 1; ; failures++) {
    try {
      return await joinOnce(server, token, applicant);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      if (isStatus(error, "Unauthorized")) {
        throw new Refusal('The token has expired or was deleted; make another with "underway token create".');
      }
      if (hasCode(error, "ERR_TLS_CERT_ALTNAME_INVALID")) {
        throw new Refusal(
          `The server's certificate is not for ${server}; give --server the address that it advertises.`,
        );
      }
      if (failures % 30 === 1) log.warn("cannot join yet, and will keep trying", { server, error: messageOf(error) });
      await sleep(clock, backOffMs(failures, 100, 2000), signal);
    }
  }
}

async function joinOnce(server: string, token: JoinToken, applicant: Applicant): Promise<Membership> {
  const { name, key } = applicant;
  const caCert = await pinnedAuthority(server, token.caKeyId);
  const stranger = new Client(httpTransport({ server, caCert, token: token.bearer, userAgent: "kubelet" }));
  const certificates = await requestCertificates(stranger, applicant).finally(() => stranger.close());
  const member = new Client(httpTransport({ server, caCert, cert: certificates.clientCert, key }));
  try {
    const podCidr = (await member.get(Node, { name })).spec.podCIDR;
    if (!podCidr) throw new Error(`the node ${name} has no pod range`);
    return { name, server, caCert, podCidr, ...certificates, ...(await readFacts(member)) };
  } finally {
    member.close();
  }
}

export async function readFacts(client: Client): Promise<ClusterFacts> {
  const { profile, clusterCidr, serviceCidr, clusterDomain, appsDomain } =
    (await client.get(ConfigMap, CLUSTER_FACTS)).data ?? {};
  if (!clusterCidr || !serviceCidr || !clusterDomain) throw new Error(`the ConfigMap ${CLUSTER_FACTS.name} is damaged`);
  return { profile: profile === "upstream" ? profile : "default", clusterCidr, serviceCidr, clusterDomain, appsDomain };
}

/** Sends nothing. Showing the CA proves nothing either: the connections that follow are verified against it. */
async function pinnedAuthority(server: string, caKeyId: string): Promise<string> {
  const { hostname: host, port } = new URL(server);
  const socket = connect({ host, port: Number(port || 443), rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(CONNECT_MS) });
    let link: DetailedPeerCertificate | undefined = socket.getPeerCertificate(true);
    for (let depth = 0; link?.raw && depth < LONGEST_CHAIN; depth++, link = link.issuerCertificate) {
      if (keyIdOfCertificate(link.raw) === caKeyId) return new X509Certificate(link.raw).toString();
    }
  } finally {
    socket.destroy();
  }
  throw new Refusal(`The server at ${server} does not have the CA that the token names, so the token was not sent.`);
}
