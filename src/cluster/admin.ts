// How the cluster's owner reaches the API: the kubeconfig, and a client for the commands.
import { Client } from "../client/client.ts";
import { httpTransport } from "../client/http.ts";
import { credentialOf, type Credentials, readCredentials } from "./credentials.ts";
import type { ClusterDir } from "./directory.ts";
import { readIfPresent, writePrivately } from "./files.ts";
import { type ClusterSettings, publishedUrl } from "./settings.ts";

export interface AdminAccess {
  readonly server: string;
  readonly caCert: string;
  readonly cert: string;
  readonly key: string;
}

export function adminAccess(settings: ClusterSettings, credentials: Credentials): AdminAccess {
  return { server: publishedUrl(settings), caCert: credentials.ca.cert, ...credentialOf(credentials, "admin") };
}

export function adminClient(dir: ClusterDir, settings: ClusterSettings): Client {
  return new Client(httpTransport({ ...adminAccess(settings, readCredentials(dir)), userAgent: "underway-cli" }));
}

const base64 = (text: string): string => Buffer.from(text).toString("base64");

/** Clients add contexts and logins to the file. Those are kept: only what differs from `old` is replaced. */
export function writeKubeconfig(dir: ClusterDir, access: AdminAccess, old: AdminAccess | undefined): void {
  const current = readIfPresent(dir.kubeconfig);
  const text =
    old && current?.includes(base64(old.cert))
      ? current
          .replaceAll(/https:\/\/[\d.]+:\d+/g, (server) => (server === old.server ? access.server : server))
          .replaceAll(base64(old.cert), base64(access.cert))
          .replaceAll(base64(old.key), base64(access.key))
      : kubeconfigText(access);
  if (text !== current) writePrivately(dir.kubeconfig, text);
  if (readIfPresent(dir.caCert) !== access.caCert) writePrivately(dir.caCert, access.caCert);
}

export function kubeconfigText({ server, caCert, cert, key }: AdminAccess): string {
  return `apiVersion: v1
kind: Config
current-context: underway
clusters:
  - name: underway
    cluster:
      server: ${server}
      certificate-authority-data: ${base64(caCert)}
users:
  - name: underway-admin
    user:
      client-certificate-data: ${base64(cert)}
      client-key-data: ${base64(key)}
contexts:
  - name: underway
    context:
      cluster: underway
      user: underway-admin
      namespace: default
`;
}
