// A pod's host name, its /etc/hosts and its /etc/resolv.conf.
import type { Pod } from "../../model/generated/core-v1.ts";
import { Blocked, type Planned, planned } from "./inputs.ts";

export interface NodeNames {
  readonly clusterDomain: string;
  readonly dnsAddress: string;
  /** The node's own host name, and the text of its own files. */
  readonly hostname: string;
  readonly hosts: string;
  readonly resolvConf: string;
}

const LONGEST_LABEL = 63;
const LONGEST_KERNEL_HOSTNAME = 64;
const MOST_NAMESERVERS = 3;
const MOST_SEARCHES = 32;

function namesOf({ metadata, spec }: Pod, clusterDomain: string): { short: string; full?: string } {
  const given = spec.hostname || metadata.name;
  const short = given.length > LONGEST_LABEL ? given.slice(0, LONGEST_LABEL).replace(/[-.]+$/, "") : given;
  if (!spec.subdomain) return { short };
  return { short, full: `${short}.${spec.subdomain}.${metadata.namespace}.svc.${clusterDomain}` };
}

/** What `hostname` prints in the pod. */
export function planHostname(pod: Pod, node: Pick<NodeNames, "clusterDomain" | "hostname">): Planned<string> {
  return planned(() => {
    if (pod.spec.hostNetwork) return node.hostname;
    const { short, full } = namesOf(pod, node.clusterDomain);
    if (!full || !pod.spec.setHostnameAsFQDN) return short;
    if (full.length <= LONGEST_KERNEL_HOSTNAME) return full;
    throw new Blocked(
      "HostnameTooLong",
      `failed to construct FQDN from pod hostname and cluster domain, FQDN ${full} is too long ` +
        `(${LONGEST_KERNEL_HOSTNAME} characters is the max, ${full.length} characters requested)`,
    );
  });
}

/** The first line is what tools look for to tell a managed file from an image's own. */
export function hostsFile(
  pod: Pod,
  podIPs: readonly string[],
  node: Pick<NodeNames, "clusterDomain" | "hosts">,
): string {
  const { short, full } = namesOf(pod, node.clusterDomain);
  const lines = pod.spec.hostNetwork
    ? ["# Kubernetes-managed hosts file (host network).", node.hosts.replace(/\n$/, "")]
    : [
        "# Kubernetes-managed hosts file.",
        "127.0.0.1\tlocalhost",
        "::1\tlocalhost ip6-localhost ip6-loopback",
        "fe00::0\tip6-localnet",
        "fe00::0\tip6-mcastprefix",
        "fe00::1\tip6-allnodes",
        "fe00::2\tip6-allrouters",
        ...podIPs.map((address) => (full ? `${address}\t${full}\t${short}` : `${address}\t${short}`)),
      ];
  const aliases = (pod.spec.hostAliases ?? []).map(({ ip, hostnames = [] }) => [ip, ...hostnames].join("\t"));
  if (aliases.length > 0) lines.push("", "# Entries added by HostAliases.", ...aliases);
  return `${lines.join("\n")}\n`;
}

interface Resolver {
  readonly nameservers: readonly string[];
  readonly searches: readonly string[];
  readonly options: readonly string[];
}

export function resolvConf(pod: Pod, node: Pick<NodeNames, "clusterDomain" | "dnsAddress" | "resolvConf">): string {
  const base = resolverOfPolicy(pod, node);
  const { nameservers = [], searches = [], options = [] } = pod.spec.dnsConfig ?? {};
  // The API takes any text for an option, and none may start a line of its own.
  const given = options.map(({ name = "", value }) => (value ? `${name}:${value}` : name).replaceAll(/\p{Cc}/gu, " "));
  const allOptions = [...base.options, ...given];
  const lastOfEachName = [...new Map(allOptions.map((option) => [option.split(":")[0], option])).values()];
  const search = [...new Set([...base.searches, ...searches])].slice(0, MOST_SEARCHES);
  const servers = [...new Set([...base.nameservers, ...nameservers])].slice(0, MOST_NAMESERVERS);
  return [
    search.length > 0 ? `search ${search.join(" ")}\n` : "",
    ...servers.map((address) => `nameserver ${address}\n`),
    lastOfEachName.length > 0 ? `options ${lastOfEachName.join(" ")}\n` : "",
  ].join("");
}

function resolverOfPolicy(
  { metadata, spec: { dnsPolicy = "ClusterFirst", hostNetwork } }: Pod,
  node: Pick<NodeNames, "clusterDomain" | "dnsAddress" | "resolvConf">,
): Resolver {
  if (dnsPolicy === "None") return { nameservers: [], searches: [], options: [] };
  const own = parseResolvConf(node.resolvConf);
  if (dnsPolicy === "Default" || (dnsPolicy === "ClusterFirst" && hostNetwork)) {
    // The machine's loopback, where systemd-resolved listens, is not the pod's. Cluster DNS forwards to it.
    const reachable = (address: string): string => (/^(127\.|::1$)/.test(address) ? node.dnsAddress : address);
    return { ...own, nameservers: own.nameservers.map(reachable) };
  }
  const domain = node.clusterDomain;
  return {
    nameservers: [node.dnsAddress],
    searches: [`${metadata.namespace}.svc.${domain}`, `svc.${domain}`, domain, ...own.searches],
    options: ["ndots:5"],
  };
}

function parseResolvConf(text: string): Resolver {
  const lines = text.split("\n").map((line) =>
    line
      .replace(/[#;].*/, "")
      .trim()
      .split(/\s+/),
  );
  const valuesOf = (keyword: string): string[][] => lines.filter(([first]) => first === keyword).map((l) => l.slice(1));
  return {
    nameservers: valuesOf("nameserver").flatMap((values) => values.slice(0, 1)),
    searches: (valuesOf("search").at(-1) ?? []).map((domain) => domain.replace(/\.$/, "")).filter(Boolean),
    options: valuesOf("options").flat(),
  };
}
