// A real etcd whose members are on hosts of hosts.ts, and which requires client certificates.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { createAuthority, issueCertificate } from "../../src/model/x509.ts";

export const clientUrl = ({ address }) => `https://${address}:2379`;
const peerUrl = ({ address }) => `http://${address}:2380`;

function issueCertificates(members) {
  const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 86_400_000 };
  const authority = createAuthority("etcd-ca", validity);
  const identity = { commonName: "etcd", ipAddresses: members.map(({ address }) => address) };
  const pems = {
    ca: authority.cert,
    ...issueCertificate(authority, identity, ["client auth", "server auth"], validity),
  };
  const file = (name) => join(members[0].scratch, `etcd-${name}.pem`);
  for (const [name, pem] of Object.entries(pems)) writeFileSync(file(name), pem);
  return { ca: file("ca"), cert: file("cert"), key: file("key") };
}

function startMember(host, members, tls) {
  const flags = {
    name: host.name,
    "data-dir": join(host.scratch, "etcd"),
    "listen-client-urls": clientUrl(host),
    "advertise-client-urls": clientUrl(host),
    "listen-peer-urls": peerUrl(host),
    "initial-advertise-peer-urls": peerUrl(host),
    "initial-cluster": members.map((member) => `${member.name}=${peerUrl(member)}`).join(","),
    "pre-vote": true,
    "client-cert-auth": true,
    "trusted-ca-file": tls.ca,
    "cert-file": tls.cert,
    "key-file": tls.key,
  };
  return host.spawn(["etcd", ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)]);
}

/** Gives each host its `etcd` program and `restart`. Resolves, once all serve, to the paths of a client's `ca`, `cert` and `key`. */
export async function startEtcdMembers(members) {
  const tls = issueCertificates(members);
  for (const member of members) (member.restart = () => (member.etcd = startMember(member, members, tls)))();
  for (const { etcd } of members)
    await vi.waitUntil(() => etcd.output.includes("ready to serve client requests"), { timeout: 120_000 });
  return tls;
}
