import { setTimeout as delay } from "node:timers/promises";
import type { Client, ListOptions } from "../client/client.ts";
import { findCondition } from "../model/conditions.ts";
import { ConfigMap, Node, ServiceAccount } from "../model/generated/core-v1.ts";
import { messageOf } from "../model/log.ts";
import { adminClient } from "./admin.ts";
import type { ClusterDir } from "./directory.ts";
import { soundNodes } from "./faults.ts";
import { readIfPresent } from "./files.ts";
import { type ClusterSettings, componentNames } from "./settings.ts";
import { hasExited, stateOf } from "./supervisor.ts";

const START_DEADLINE_MS = 120_000;
const MORE_PER_NODE_MS = 500;
const SAY_AFTER_MS = 3000;
const ANSWER_MS = 5000;

/**
 * The first thing that keeps a pod in `default` from running, or undefined if nothing does. What is left to the user's own
 * controllers does not count: they can only start once the cluster is up.
 */
export async function obstacle(
  dir: ClusterDir,
  settings: ClusterSettings,
  client: Client,
): Promise<string | undefined> {
  const unready = componentNames(settings)
    .map((name) => stateOf(dir, name))
    .find(({ state }) => state !== "running");
  if (unready) return `${unready.name} is ${unready.state}`;
  return obstacleInApi(
    client,
    settings.nodes.map(({ name }) => name),
    settings.without,
  );
}

export async function obstacleInApi(
  client: Client,
  nodeNames: readonly string[],
  without: ClusterSettings["without"],
): Promise<string | undefined> {
  const named = (name: string): ListOptions => ({
    namespace: "default",
    fieldSelector: `metadata.name=${name}`,
    signal: AbortSignal.timeout(ANSWER_MS),
  });
  try {
    const [accounts, bundles, ...nodes] = await Promise.all([
      client.list(ServiceAccount, named("default")),
      client.list(ConfigMap, named("kube-root-ca.crt")),
      ...nodeNames.map(async (name) => ({ name, node: (await client.list(Node, named(name))).items[0] })),
    ]);
    const unreadyNode = nodes.map(({ name, node }) => nodeObstacle(name, node)).find(Boolean);
    if (without.includes("controllers")) return unreadyNode;
    if (accounts.items.length === 0) return "the default service account does not exist yet";
    if (bundles.items.length === 0) return "the ConfigMap kube-root-ca.crt does not exist yet";
    return unreadyNode ?? nodes.map(({ name, node }) => taintObstacle(name, node)).find(Boolean);
  } catch (error) {
    return `the API does not answer (${messageOf(error)})`;
  }
}

export function nodeObstacle(name: string, node: Node | undefined): string | undefined {
  if (!node) return `${name} has not registered`;
  const ready = findCondition(node.status?.conditions, "Ready");
  if (ready?.status === "True") return undefined;
  return `${name} is not Ready${ready?.message ? ` (${ready.message})` : ""}`;
}

/** A cordon or a taint that a user set is no fault. */
function taintObstacle(name: string, node: Node | undefined): string | undefined {
  const taint = node?.spec?.taints?.find(({ key }) => /^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key));
  return taint && `${name} still has the taint ${taint.key}`;
}

/** Resolves when a pod can run on each node that was given no fault.
 * Throws if one of the components that were just `launched` dies first. */
export async function untilReady(
  dir: ClusterDir,
  settings: ClusterSettings,
  launched: readonly string[],
  { say, signal }: { say(line: string): void; readonly signal: AbortSignal },
): Promise<void> {
  const client = adminClient(dir, settings);
  const expected = { ...settings, nodes: soundNodes(dir, settings) };
  const limitMs = START_DEADLINE_MS + MORE_PER_NODE_MS * (settings.nodes.length - 1 + settings.fakeNodes);
  const beganMs = performance.now();
  let said: string | undefined;
  try {
    for (;;) {
      signal.throwIfAborted();
      const dead = launched.find((name) => hasExited(dir, name) || stateOf(dir, name).state === "stopped");
      if (dead) throw new Error(`${dead} failed to start. ${lastWords(dir.log(dead))}`);
      const waitingOn = await obstacle(dir, expected, client);
      if (!waitingOn) return;
      const waitedMs = performance.now() - beganMs;
      if (waitedMs > limitMs) throw new Error(`Gave up after ${limitMs / 1000} s: ${waitingOn}.`);
      if (waitedMs > SAY_AFTER_MS && waitingOn !== said) say(`Waiting: ${(said = waitingOn)}`);
      await delay(waitedMs > SAY_AFTER_MS ? 100 : 15);
    }
  } finally {
    client.close();
  }
}

/** The cause, if the component could name it before it died. */
function lastWords(file: string): string {
  const lines = (readIfPresent(file) ?? "").trimEnd().split("\n").slice(-12);
  const last = lines.findLast((line) => !line.includes('"message":"exited, and will be started again"')) ?? "";
  const cause = /"message":"crashed","error":("(?:[^"\\]|\\.)*")/.exec(last)?.[1];
  return cause ? `${JSON.parse(cause)}\nIts log is ${file}.` : `Its log ends:\n${lines.join("\n")}`;
}
