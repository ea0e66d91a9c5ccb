// Looking at the machine from end-to-end tests, in ways that other tests running beside them do not disturb.
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { isCgroupV2 } from "../../src/linux/cgroups.ts";
import { openNewNamespace } from "../../src/linux/namespaces.ts";
import { withNetlink } from "../../src/linux/netlink.ts";
import { BUSYBOX } from "./images.ts";
import { attempt, newCluster, run } from "./cluster.ts";
import { eventually } from "./poll.ts";

export { eventually };

/** A cluster that goes when the test ends, and shows its complaints if the test fails. */
export function testCluster(options?) {
  const cluster = newCluster(options);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(cluster.complaints());
    await cluster.dispose();
  });
  return cluster;
}

/** A network namespace for the length of a test. Commands run in it after `within`. */
export function testNetwork() {
  const fd = openNewNamespace("net");
  onTestFinished(() => closeSync(fd));
  const path = `/proc/${process.pid}/fd/${fd}`;
  withNetlink(path, (netlink) => netlink.setUp("lo"));
  const within = ["nsenter", `--net=${path}`];
  return { path, within, sh: (script) => run([...within, "sh", "-ec", script]) };
}

/** The ids of the processes for which a file under /proc, such as `cmdline`, holds the text. */
export function processesWith(file: string, text: string): number[] {
  const read = (pid, name) => {
    try {
      return readFileSync(`/proc/${pid}/${name}`, "utf8");
    } catch {
      return ""; // It has ended.
    }
  };
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid && read(pid, file).includes(text) && read(pid, "cmdline"));
}

/**
 * The name of a cluster's cgroup. It follows the directory's inode, which is held until the test ends: or else another
 * file's next cluster could get the same name the moment that this one is deleted.
 */
export function cgroupNameOf({ dir }): string {
  const fd = openSync(dir, "r");
  onTestFinished(() => closeSync(fd));
  return new ClusterDir(dir).cgroupName();
}

/** Where a cluster that this process starts has its cgroups. Elsewhere, an earlier run may have left one of any name. */
function ownCgroups(): string[] {
  if (isCgroupV2()) return ["/sys/fs/cgroup"];
  return [...readFileSync("/proc/self/cgroup", "utf8").matchAll(/^\d+:(?:name=)?([^:]*):(.*)$/gm)].map(
    ([, controllers, path]) => join("/sys/fs/cgroup", controllers || "unified", path),
  );
}

export async function cgroupsCalled(name: string): Promise<string[]> {
  // Other tests' cgroups vanish under it, which makes it exit 1.
  const { stdout } = await attempt(["find", ...ownCgroups(), "-type", "d", "-name", name]);
  return stdout.split("\n").filter(Boolean);
}

/** Runs a script in a new pod, and resolves to its output. */
export async function runPod(cluster, name: string, script: string): Promise<string> {
  await cluster.kubectl("run", name, `--image=${BUSYBOX}`, "--restart=Never", "--", "sh", "-c", script);
  await eventually(async () => (await cluster.get("pod", name)).status.phase).toMatch(/Succeeded|Failed/);
  return cluster.kubectl("logs", name);
}

/** A Deployment that serves `page` at port 8080. */
export function webDeployment(name: string, replicas: number, page: string, spec = {}) {
  const script = `echo "$PAGE" >/tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait`;
  const container = {
    name: "web",
    image: BUSYBOX,
    command: ["sh", "-c", script],
    env: [{ name: "PAGE", value: page }],
  };
  const labels = { app: name };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ ...container, ...spec }] } },
    },
  };
}
