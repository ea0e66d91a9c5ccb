// A real Gluster pool of three servers, with one volume replicated on all of them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, readFileSync } from "node:fs";
import { vi } from "vitest";
import { inNamespace, openNewNamespace } from "../../src/linux/namespaces.ts";
import { macOf, withNetlink } from "../../src/linux/netlink.ts";
import { run } from "./cluster.ts";

const CLIENT_ADDRESS = "198.18.7.1";
const ADDRESSES = ["198.18.7.11", "198.18.7.12", "198.18.7.13"];
const BRIDGE = "pool";

/**
 * Gluster's paths are compiled in, so each server has its own /var/lib, /var/log, /run and /tmp, and its brick in /mnt. The shell is the first
 * process of its PID namespace: when its input closes, as it does if the test dies, all the server's processes end.
 */
const SERVER = `
  for path in /var/lib /var/log /run /tmp /mnt; do mount -t tmpfs tmpfs $path; done
  mkdir -p /var/lib/glusterd /var/log/glusterfs /run/gluster /run/upper /run/work
  # Peers look each other's names up, and there is no DNS to ask.
  echo "hosts: files" >/run/nsswitch.conf
  mount --bind /run/nsswitch.conf /etc/nsswitch.conf
  # Without geo-replication, whose set-up starts Python some thirty times.
  tools=$(glusterfs --print-libexecdir)
  mount -t overlay -o "lowerdir=$tools,upperdir=/run/upper,workdir=/run/work" overlay "$tools"
  rm -f "$tools/gsyncd"
  glusterd --log-level=WARNING
  echo ready
  read -r _ || true`;

const childrenOf = (pid): number[] =>
  readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);

async function startServer(network: string | undefined, address: string, link: string) {
  const fd = openNewNamespace("net");
  const namespacePath = `/proc/${process.pid}/fd/${fd}`;
  withNetlink(network, (netlink) =>
    netlink.addVeth({ name: link, bridge: BRIDGE, peer: { name: "eth0", namespacePath } }),
  );
  withNetlink(namespacePath, (netlink) => {
    netlink.setUp("lo");
    netlink.setUp("eth0");
    netlink.addAddress("eth0", `${address}/24`);
  });
  const args = ["--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", SERVER];
  const child = inNamespace("net", namespacePath, () => spawn("unshare", args, { stdio: ["pipe", "pipe", "inherit"] }));
  closeSync(fd);
  const exited = once(child, "exit");
  await Promise.race([once(child.stdout, "data"), exited]);
  if (child.exitCode !== null) throw new Error(`glusterd did not start at ${address}`);
  const within = [
    "nsenter",
    `--target=${child.pid}`,
    "--net",
    "--mount",
    `--pid=/proc/${child.pid}/ns/pid_for_children`,
  ];
  return {
    address,
    within,
    /** This server's copy of the volume. */
    brick: `/proc/${child.pid}/root/mnt/claims`,
    gluster: (...words) => run([...within, "gluster", "--mode=script", ...words]),
    setReachable: (isUp: boolean) => withNetlink(network, (netlink) => netlink.setUp(link, isUp)),
    /** Its daemons stop where they are, with their connections open. */
    setFrozen(isFrozen: boolean) {
      // The daemons have left their parents, and so are children of the namespace's first process.
      for (const pid of childrenOf(child.pid).flatMap(childrenOf)) process.kill(pid, isFrozen ? "SIGSTOP" : "SIGCONT");
    },
    stop: () => (child.stdin.end(), exited),
  };
}

/** A pool with no volume yet. It is reached from the network namespace at that path, or from this one, which has no route out. */
export async function startEmptyPool(network?: string) {
  if (withNetlink(network, (netlink) => netlink.routes()).some(({ destination }) => destination === "0.0.0.0/0"))
    throw new Error('A test pool needs a network namespace with no route out; run "sudo npm test -- FILE".');
  withNetlink(network, (netlink) => {
    netlink.addBridge(BRIDGE, { mac: macOf(CLIENT_ADDRESS) });
    netlink.addAddress(BRIDGE, `${CLIENT_ADDRESS}/24`);
  });
  const servers = await Promise.all(ADDRESSES.map((address, index) => startServer(network, address, `server${index}`)));
  const { gluster } = servers[0];
  for (const address of ADDRESSES.slice(1)) await gluster("peer", "probe", address);
  return {
    servers,
    gluster,
    clientAddress: CLIENT_ADDRESS,
    async stop() {
      await Promise.all(servers.map((server) => server.stop()));
      withNetlink(network, (netlink) => netlink.deleteLink(BRIDGE));
    },
  };
}

/** The same, with the volume `claims`. */
export async function startPool(network?: string) {
  const pool = await startEmptyPool(network);
  const { gluster } = pool;
  const untilAccepted = (...words) => vi.waitFor(() => gluster(...words), { timeout: 120_000, interval: 250 });
  // A peer that was probed joins a moment later. A try before that can mark a brick as taken, which "force" overrides.
  const bricks = ADDRESSES.map((at) => `${at}:/mnt/claims`);
  await untilAccepted("volume", "create", "claims", "replica", "3", ...bricks, "force");
  await gluster("volume", "start", "claims");
  await gluster("volume", "quota", "claims", "enable");
  return { ...pool, parameters: { servers: ADDRESSES.join(","), volume: "claims" } };
}
