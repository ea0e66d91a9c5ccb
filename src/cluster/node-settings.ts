import { addressIn, parseCidr } from "../model/ip.ts";
import type { NodeSettings } from "../node/settings.ts";
import type { ClusterDir } from "./directory.ts";
import { LogReader } from "./log-reader.ts";
import type { ClusterFacts } from "./machine/membership.ts";
import { AGENT_PORT, type LocalNode } from "./settings.ts";

const MAX_PODS = 250;

/** `component` names the node's directory and cgroup. */
export function nodeSettings(
  dir: ClusterDir,
  component: string,
  { profile, clusterCidr, serviceCidr, clusterDomain }: ClusterFacts,
  node: LocalNode,
  credentials: NodeSettings["credentials"],
): NodeSettings {
  return {
    ...node,
    profile,
    dir: dir.node(component),
    imageDir: dir.images,
    port: AGENT_PORT,
    clusterCidr,
    serviceCidr,
    dnsAddress: addressIn(parseCidr(serviceCidr), 10),
    clusterDomain,
    cgroup: `${dir.cgroupName()}/${component}`,
    maxPods: MAX_PODS,
    readLog: () => new LogReader(dir.log(component)).newLines(),
    credentials,
  };
}
