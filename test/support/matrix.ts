// Busybox pods on chosen nodes of a test's cluster, and what they can reach.
import { BUSYBOX } from "./images.ts";
import { eventually } from "./host.ts";

export const DROPPED = "dropped";

/** Each connection is told `<the pod's name> <the client's address>`. */
const SERVE = `
  mkdir -p /tmp/www/cgi-bin
  printf '#!/bin/sh\\necho; echo %s $REMOTE_ADDR\\n' "$NAME" >/tmp/www/cgi-bin/who; chmod +x /tmp/www/cgi-bin/who
  for port in $PORTS; do httpd -p 0.0.0.0:$port -h /tmp/www; done
  trap exit TERM; sleep 3600 & wait`;

/** It serves at 8080, which is called `http`, and at 8081. Its label `app` is its name up to a dash. */
export function servingPod(name, nodeName, { namespace = "default", ...spec } = {}) {
  const env = Object.entries({ NAME: name, PORTS: "8080 8081" }).map(([key, value]) => ({ name: key, value }));
  const container = {
    name: "main",
    image: BUSYBOX,
    command: ["sh", "-c", SERVE],
    env,
    ports: [{ name: "http", containerPort: 8080 }],
    startupProbe: { tcpSocket: { port: 8081 }, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 150 },
  };
  const metadata = { namespace, name, labels: { app: name.split("-")[0] } };
  return { apiVersion: "v1", kind: "Pod", metadata, spec: { nodeName, containers: [container], ...spec } };
}

/** Resolves to the cluster's pods by name, once all are ready. */
export async function readyPods(cluster) {
  await cluster.kubectl("wait", "pods", "--all", "--all-namespaces", "--for=condition=Ready", "--timeout=150s");
  const { items } = await cluster.get("pods", "--all-namespaces");
  return Object.fromEntries(items.map((pod) => [pod.metadata.name, pod]));
}

/**
 * Asks each `host:port` from a pod, all at once, `count` times in turn. Resolves to each one's distinct answers, cut to
 * `words`. Only the targets in `doomed` get a short time-out.
 */
export async function ask(cluster, { metadata }, targets, { doomed = [], count = 1, words = 1 } = {}) {
  const one = (target) => `(
    for n in $(seq ${doomed.includes(target) ? 1 : count}); do
      said=$(timeout ${doomed.includes(target) ? 1 : 5} wget -qO- http://${target}/cgi-bin/who 2>&1)
      case $? in 0) echo ${target} $said;; 1) echo ${target} failed;; *) echo ${target} ${DROPPED}; break;; esac
    done) &`;
  const script = `${targets.map(one).join("\n")}\nwait`;
  const output = await cluster.kubectl("exec", "-n", metadata.namespace, metadata.name, "--", "sh", "-c", script);
  const lines = output.split("\n").map((line) => line.split(" "));
  const answersOf = (target) =>
    lines.filter(([first]) => first === target).map((line) => line.slice(1, 1 + words).join(" "));
  return Object.fromEntries(targets.map((target) => [target, [...new Set(answersOf(target))].toSorted().join(",")]));
}

/** Waits until each target gives the pod just the answers expected of it. */
export function expectAnswers(cluster, pod, expected, options = {}) {
  const targets = Object.keys(expected);
  const doomed = targets.filter((target) => expected[target] === DROPPED);
  const probe = async () => ({
    from: pod.metadata.name,
    ...(await ask(cluster, pod, targets, { doomed, ...options })),
  });
  return eventually(probe).toEqual({ from: pod.metadata.name, ...expected });
}
