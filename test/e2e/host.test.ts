import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { withNetlink } from "../../src/linux/netlink.ts";
import { listenIn } from "../../src/linux/sockets.ts";
import {
  cgroupNameOf,
  cgroupsCalled,
  processesWith,
  runPod,
  testCluster,
  testNetwork,
  webDeployment,
} from "../support/host.ts";

/** A host whose default route leads to a namespace with a web server, which answers with the address that it sees. */
async function hostWithOutside() {
  const [host, outside] = [testNetwork(), testNetwork()];
  withNetlink(host.path, (netlink) =>
    netlink.addVeth({ name: "wan", peer: { name: "lan", namespacePath: outside.path } }),
  );
  // This end goes first. A route that is added with no carrier says `linkdown` until the kernel gets round to it.
  await outside.sh("ip link set lan up; ip addr add 192.0.2.1/24 dev lan; ip addr add 203.0.113.1/32 dev lo");
  await host.sh(
    "echo 0 >/proc/sys/net/ipv4/ip_forward; ip addr add 192.0.2.2/24 dev wan; ip route add default via 192.0.2.1",
  );
  const server = createServer((request, response) => response.end(request.socket.remoteAddress));
  await listenIn(outside.path, server, "203.0.113.1", 80);
  onTestFinished(() => void server.close());
  const state = () =>
    host.sh("ls /proc/sys/net/ipv4/conf; ip -4 -o addr; ip route; nft list ruleset; grep -r . /proc/sys/net/ipv4/conf");
  return { host, state };
}

const FETCH_OUTSIDE = "timeout 20 wget -qO- http://203.0.113.1/ 2>&1";

test("two clusters run side by side, each with a way out, and delete leaves the host as it was", async () => {
  const { host, state } = await hostWithOutside();
  const before = await state();
  const [a, b] = await Promise.all([testCluster(host).start(), testCluster(host).start()]);
  const addresses = [(await a.status()).api, (await b.status()).api];
  expect(addresses.filter((address) => address === "https://127.0.0.1:6443")).toHaveLength(1);
  await a.apply(webDeployment("web", 2, "a"));
  await a.kubectl("rollout", "status", "deployment/web", "--timeout=120s");
  expect((await b.get("deployments")).items).toEqual([]);
  expect(await runPod(a, "out", FETCH_OUTSIDE)).toBe("192.0.2.2");

  const cgroup = cgroupNameOf(a);
  const traces = async () => ({
    processes: [...processesWith("cgroup", cgroup), ...processesWith("cmdline", a.dir)].length > 0,
    mounts: processesWith("mountinfo", a.dir).length > 0,
    cgroups: (await cgroupsCalled(cgroup)).length > 0,
    files: existsSync(a.dir),
  });
  expect(await traces()).toEqual({ processes: true, mounts: true, cgroups: true, files: true });
  expect(readFileSync("/proc/self/mountinfo", "utf8")).not.toContain(a.dir);
  await a.underway("delete");
  expect(await traces()).toEqual({ processes: false, mounts: false, cgroups: false, files: false });

  expect(await runPod(b, "out", FETCH_OUTSIDE)).toBe("192.0.2.2");
  await b.underway("delete");
  expect(await state()).toBe(before);
});

test("an offline cluster leaves the host's network alone, and its pods have no way out", async () => {
  const { host, state } = await hostWithOutside();
  const before = await state();
  const cluster = await testCluster(host).start("--offline");
  expect(await state()).toBe(before);
  expect(await runPod(cluster, "out", FETCH_OUTSIDE)).toContain("unreachable");
});

test("a host that did not forward forwards nothing but the cluster's traffic", async () => {
  const { host } = await hostWithOutside();
  const neighbour = testNetwork();
  withNetlink(host.path, (netlink) =>
    netlink.addVeth({ name: "side", peer: { name: "eth0", namespacePath: neighbour.path } }),
  );
  await host.sh("ip addr add 198.51.100.1/24 dev side");
  await neighbour.sh(
    "ip link set eth0 up; ip addr add 198.51.100.2/24 dev eth0; ip route add default via 198.51.100.1",
  );
  await host.sh(`nft 'add table ip count; add counter ip count seen; add counter ip count passed
    add chain ip count early { type filter hook forward priority -10; }; add rule ip count early counter name seen
    add chain ip count late { type filter hook forward priority 10; }; add rule ip count late counter name passed'`);
  await testCluster(host).underway("up");

  await neighbour.sh("busybox ping -c 1 -W 1 192.0.2.1 || true");
  expect(await host.sh("nft list counter ip count seen")).toContain("packets 1 ");
  expect(await host.sh("nft list counter ip count passed")).toContain("packets 0 ");
});

test("a node has its own name and /etc, and a container holds none of the cluster's descriptors", async () => {
  const cluster = await testCluster().start();
  const file = `underway-test-${process.pid}`;
  const web = webDeployment("web", 1, "", { volumeMounts: [{ name: "etc", mountPath: "/node" }] });
  web.spec.template.spec.volumes = [{ name: "etc", hostPath: { path: "/etc" } }];
  await cluster.apply(web);
  await cluster.kubectl("rollout", "status", "deployment/web", "--timeout=120s");
  const exec = (script) => cluster.kubectl("exec", "deployment/web", "--", "sh", "-ec", script);
  expect(await exec(`touch /node/${file}; cat /node/hostname`)).toBe("node-1\n");
  expect(existsSync(`/etc/${file}`)).toBe(false);
  expect(await exec("ls /proc/1/fd")).toBe("0\n1\n2\n");
});
