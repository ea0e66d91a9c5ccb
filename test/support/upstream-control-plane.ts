// Upstream's control plane, with no node, for a host of hosts.ts to join.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { withNetlink } from "../../src/linux/netlink.ts";
import { CHECKOUT, run } from "./cluster.ts";

const PEER = join(CHECKOUT, "tools/peer/upstream");
const [GATEWAY, HOST_ADDRESS] = ["192.168.78.1", "192.168.78.2"];

/** Lasts as long as the test. The host gets a second link, `eth1`, to the peer. */
export async function upstreamBeside(host) {
  const dir = join(host.scratch, "peer");
  onTestFinished(() => run([PEER, "down", dir]), 120_000);
  await run([PEER, "up", dir, "--control-plane-only"], { env: { UPSTREAM_TIMEOUT: "240" } });
  withNetlink(`/proc/${readFileSync(join(dir, "state/init"), "utf8").trim()}/ns/net`, (netlink) => {
    netlink.addVeth({ name: "eth1", peer: { name: "eth1", namespacePath: host.network } });
    netlink.addAddress("eth1", `${GATEWAY}/24`);
  });
  withNetlink(host.network, (netlink) => {
    netlink.setUp("eth1");
    netlink.addAddress("eth1", `${HOST_ADDRESS}/24`);
    netlink.addRoute({ destination: "10.240.0.1/32", gateway: GATEWAY });
  });
  return {
    hostAddress: HOST_ADDRESS,
    adminKubeconfig: join(dir, "kubeconfig"),
    /** Of the node `upstream`. */
    nodeKubeconfig: join(dir, "state/kubelet.kubeconfig"),
  };
}
