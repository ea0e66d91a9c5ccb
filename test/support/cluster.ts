// Real clusters for tests, driven through bin/underway and the stock clients.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { withNetlink } from "../../src/linux/netlink.ts";
import { attempt, run } from "./commands.ts";
import { UNCONSTRAINED } from "../../src/model/projects.ts";
import { writeBusyboxArchive } from "./images.ts";
import { logins } from "./logins.ts";

export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
export const UNDERWAY = join(CHECKOUT, "bin/underway");

export { attempt, run };

/**
 * A cluster that is not started yet, in a scratch directory that `dispose` removes with it. Options:
 * - `program`: another installation's `underway`.
 * - `within`: a command that every other runs under, such as an `nsenter`.
 * - `under`: where the scratch directory is made.
 */
export function newCluster({ program = UNDERWAY, within = [], under = tmpdir() } = {}) {
  if (withNetlink(undefined, (netlink) => netlink.routes()).some(({ destination }) => destination === "0.0.0.0/0")) {
    throw new Error('Test clusters need a network namespace with no route out; run "sudo npm test -- FILE".');
  }
  const scratch = mkdtempSync(join(under, "underway-test-"));
  const dir = join(scratch, "cluster");
  const kubeconfig = join(dir, "kubeconfig");
  const env = { UNDERWAY_DIR: dir, KUBECONFIG: kubeconfig, KUBECACHEDIR: join(scratch, "cache") };
  /** A last argument that is an object holds options, such as `input`. */
  const command =
    (runner, ...start) =>
    (...args) => {
      const options = typeof args.at(-1) === "object" ? args.pop() : {};
      return runner([...within, ...start, ...args], { cwd: scratch, ...options, env: { ...env, ...options.env } });
    };
  const cluster = {
    scratch,
    dir,
    kubeconfig,
    env,
    program,
    within,
    underway: command(run, process.execPath, program),
    tryUnderway: command(attempt, process.execPath, program),
    kubectl: command(run, "kubectl"),
    oc: command(run, "oc"),
    status: async () => JSON.parse((await cluster.tryUnderway("status", "-o", "json")).stdout),
    get: async (...args) => JSON.parse(await cluster.kubectl("get", "-o", "json", ...args)),
    apply: (...items) =>
      cluster.kubectl("apply", "-f", "-", { input: items.map((item) => JSON.stringify(item)).join("\n") }),

    /** Logs in with the real `oc`: see `logins`. */
    login: logins({ scratch, kubeconfig, caFile: join(dir, "ca.crt"), within, access: () => cluster.status() }),
    /** Makes a namespace whose pods run as on Kubernetes, free of security context constraints. */
    createNamespace: (name) =>
      cluster.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { [UNCONSTRAINED]: "true" } } }),

    /** Starts it, with localhost/busybox:1 loaded. */
    async start(...flags) {
      await cluster.underway("up", ...flags);
      await cluster.underway("image", "load", await writeBusyboxArchive(scratch));
      return cluster;
    },

    /** The last warnings and errors of the components, for a failed test to print. */
    complaints: () =>
      (existsSync(join(dir, "logs")) ? readdirSync(join(dir, "logs")) : [])
        .filter((name) => name.endsWith(".log") && name !== "audit.log")
        .map((name) => join(dir, "logs", name))
        .flatMap((file) =>
          readFileSync(file, "utf8")
            .split("\n")
            .filter((line) => line && !line.includes('"level":"info"'))
            .slice(-30),
        )
        .join("\n"),

    async dispose() {
      if (existsSync(join(dir, "underway.json"))) await cluster.underway("delete");
      rmSync(scratch, { recursive: true, force: true });
    },
  };
  return cluster;
}
