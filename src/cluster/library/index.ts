// `import { startCluster } from "underway"`. The cluster has processes of its own, so a test may block or fake its timers.
import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import type * as Declared from "../../../types/index.d.ts";

/** What the keeper sends: one of these when it has started, and a failure later if it cannot delete the cluster. */
export type Report = { readonly started: Started } | { readonly failure: string };
export type Started = Pick<Declared.Cluster, "kubeconfig" | "server" | "tls" | "dir">;

const MOST_NODES = { real: 250, fake: 5000 };

function requireValid(options: Declared.ClusterOptions): void {
  const mostNodes = options.containers === false ? MOST_NODES.fake : MOST_NODES.real;
  const isBoolean = (value: unknown): boolean => typeof value === "boolean";
  const rules: Record<keyof Declared.ClusterOptions, [must: string, holds: (value: unknown) => boolean]> = {
    containers: ["true or false", isBoolean],
    nodes: [
      `a whole number from 1 to ${mostNodes}`,
      (n) => Number.isInteger(n) && Number(n) >= 1 && Number(n) <= mostNodes,
    ],
    profile: ['"default" or "upstream"', (name) => name === "default" || name === "upstream"],
    offline: ["true or false", isBoolean],
    images: ["an array of paths", (paths) => Array.isArray(paths) && paths.every((path) => typeof path === "string")],
  };
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name))
      throw new TypeError(`startCluster has no option "${name}"; it has ${Object.keys(rules).join(", ")}.`);
    const [must, holds] = rules[name as keyof typeof rules];
    if (value !== undefined && !holds(value)) throw new TypeError(`startCluster's "${name}" must be ${must}.`);
  }
}

export const startCluster: typeof Declared.startCluster = async (options = {}) => {
  requireValid(options);
  const keeper = spawn(
    process.execPath,
    [fileURLToPath(new URL("keeper.js", import.meta.url)), JSON.stringify(options)],
    {
      // Out of reach of Ctrl-C, and of a test runner's loaders.
      detached: true,
      windowsHide: true,
      env: { ...process.env, NODE_OPTIONS: "" },
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    },
  );
  let failure: string | undefined;
  const ended = new Promise<void>((resolve, reject) => {
    keeper.on("error", reject).on("close", (code, signal) => {
      if (code === 0) resolve();
      else reject(new Error(failure ?? `The cluster's process ended with ${code ?? signal}.`));
    });
  });
  const started = await new Promise<Started>((resolve, reject) => {
    keeper.on("message", (report: Report) =>
      "started" in report ? resolve(report.started) : (failure = report.failure),
    );
    ended.catch(reject);
  });
  // A cluster that was not stopped does not keep its tests' process alive.
  keeper.unref();
  keeper.channel?.unref();
  const stop = (): Promise<void> => {
    keeper.ref();
    keeper.channel?.ref();
    if (keeper.connected) keeper.send("stop", () => {});
    return ended;
  };
  return { ...started, stop, [Symbol.asyncDispose]: stop };
};
