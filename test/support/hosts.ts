// Machines for tests: each has network, mount and UTS namespaces of its own, and a link to one bridge.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync } from "node:fs";
import { onTestFinished, vi } from "vitest";
import { openNewNamespace } from "../../src/linux/namespaces.ts";
import { macOf, withNetlink } from "../../src/linux/netlink.ts";
import { newCluster, run, UNDERWAY } from "./cluster.ts";
import { writeBusyboxArchive } from "./images.ts";
import { startProgram } from "./programs.ts";

/** The hosts are 192.168.77.11 and up, with no route out. `dispose` removes them with all that ran on them. */
export function newHosts() {
  const fd = openNewNamespace("net");
  const lan = `/proc/${process.pid}/fd/${fd}`;
  withNetlink(lan, (netlink) => netlink.addBridge("lan"));
  const all = [];
  let count = 0;
  return {
    all,
    async add(name) {
      const host = await newHost(name, `192.168.77.${10 + ++count}`, lan);
      all.push(host);
      return host;
    },
    complaints: () => all.map((host) => `== ${host.name}\n${host.complaints()}`).join("\n"),
    async dispose() {
      await Promise.all(all.map((host) => host.dispose()));
      closeSync(fd);
    },
  };
}

/** Hosts that go when the test ends, and show their complaints if it fails. */
export function testHosts() {
  const hosts = newHosts();
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(hosts.complaints());
    await hosts.dispose();
  }, 120_000);
  return hosts;
}

/** Takes a started `underway server` or `underway agent`, and resolves to it. */
export async function untilReady(program, what: string) {
  const isReady = () => / is ready/.test(program.output);
  await vi.waitUntil(() => isReady() || !program.isRunning, { timeout: 120_000, interval: 50 });
  if (!isReady()) throw new Error(`${what} ended:\n${program.output}`);
  return program;
}

/** A host has all that `newCluster` gives (`underway`, `kubectl`, `get`, `apply`, `dir`), and those run on it. */
async function newHost(name, address, lan) {
  // It holds the namespaces until its input closes, so they never outlive the test's process.
  const script = 'echo "$0" >/proc/sys/kernel/hostname && mount --make-rshared / && echo made && read -r never';
  const holder = spawn("unshare", ["--net", "--uts", "--mount", "--propagation=private", "sh", "-c", script, name]);
  await once(holder.stdout, "data");
  const network = `/proc/${holder.pid}/ns/net`;
  const within = ["nsenter", `--target=${holder.pid}`, "--net", "--uts", "--mount"];
  const link = `host${address.split(".")[3]}`;
  const peer = { name: "eth0", namespacePath: network, mac: macOf(address) };
  withNetlink(lan, (netlink) => netlink.addVeth({ name: link, bridge: "lan", peer }));
  withNetlink(network, (netlink) => {
    for (const each of ["lo", "eth0"]) netlink.setUp(each);
    netlink.addAddress("eth0", `${address}/24`);
  });
  const cluster = newCluster({ within });
  const programs = [];
  const host = {
    ...cluster,
    name,
    address,
    /** Of the server, if it runs one. */
    url: `https://${address}:6443`,
    /** The path of its network namespace, for `dialFrom`. */
    network,
    within,
    sh: (text) => run([...within, "sh", "-ec", text]),
    cutOff: () => withNetlink(lan, (netlink) => netlink.setUp(link, false)),
    heal: () => withNetlink(lan, (netlink) => netlink.setUp(link, true)),

    /** Starts a program, as `startProgram` does. Its `stop` is `kill -9`. */
    spawn(command, options = {}) {
      programs.push(startProgram([...within, ...command], { ...options, env: { ...cluster.env, ...options.env } }));
      return programs.at(-1);
    },

    /** Starts `underway server` or `underway agent`, and resolves to the program once it is ready. */
    start: (...args) => untilReady(host.spawn([process.execPath, UNDERWAY, ...args]), `underway ${args[0]} on ${name}`),

    /** Joins the server of another host as a node, with localhost/busybox:1 loaded. Resolves to the agent. */
    async join(server, ...flags) {
      const token = (await server.underway("token", "create")).trim();
      const agent = await host.start("agent", "--server", server.url, "--token", token, ...flags);
      await host.loadBusybox();
      return agent;
    },

    loadBusybox: async () => cluster.underway("image", "load", await writeBusyboxArchive(cluster.scratch)),

    async dispose() {
      await Promise.all(programs.map(({ stop }) => stop()));
      await cluster.dispose().finally(() => holder.kill("SIGKILL"));
    },
  };
  return host;
}
