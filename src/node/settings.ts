import type { Profile } from "../model/profile.ts";
import type { RouterSettings } from "./router/settings.ts";

export interface NodeSettings {
  readonly name: string;
  readonly profile: Profile;
  /** Holds all that the node keeps: pods, logs, addresses. */
  readonly dir: string;
  /** The image store. The nodes of one machine share it, and `image load` writes to it. */
  readonly imageDir: string;
  /** The node's address, and the port of its endpoints for logs and streams. */
  readonly address: string;
  readonly port: number;
  /** The addresses of this node's pods, and of all nodes' pods. */
  readonly podCidr: string;
  readonly clusterCidr: string;
  readonly serviceCidr: string;
  /** The Service address at which pods reach cluster DNS. */
  readonly dnsAddress: string;
  readonly clusterDomain: string;
  /** The name of the cgroup under which all of the node's pods live. See `linux/cgroups.ts`. */
  readonly cgroup: string;
  readonly maxPods: number;
  /** The lines of the agent's own log. */
  readLog?(): string[];
  /** Absent on a node of another control plane. */
  readonly router?: RouterSettings;
  /** The cluster's CA, and the node's certificate and key, as PEM. The certificate serves as client and as server. */
  readonly credentials: { readonly caCert: string; readonly cert: string; readonly key: string };
}
