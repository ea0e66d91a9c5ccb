// Workloads and probes for the tests that take a node away.
import { existsSync } from "node:fs";
import { expect } from "vitest";
import { cgroupNameOf, cgroupsCalled, eventually, processesWith, webDeployment } from "./host.ts";

export const conditionOf = (object, type) => object?.status?.conditions?.find((each) => each.type === type);

/**
 * Starts a Deployment, a StatefulSet and an ownerless pod on one node, each called after its kind and free to move.
 * `tolerationSeconds` replaces the default.
 */
export async function placeWorkloads(cluster, nodeName, tolerationSeconds?) {
  const marker = (name) => `${name}-${nodeName}-${process.pid}`;
  const [deployment, member, ownerless] = ["replica", "member", "ownerless"].map((name) => {
    const workload = webDeployment(name, 1, marker(name));
    const preference = { matchFields: [{ key: "metadata.name", operator: "In", values: [nodeName] }] };
    Object.assign(workload.spec.template.spec, {
      affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
      tolerations: tolerationSeconds && [
        { key: "node.kubernetes.io/unreachable", operator: "Exists", effect: "NoExecute", tolerationSeconds },
      ],
    });
    return workload;
  });
  const { metadata, spec } = ownerless.spec.template;
  await cluster.apply(
    deployment,
    { ...member, kind: "StatefulSet" },
    { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, name: "ownerless" }, spec },
  );
  const workloads = {
    /** The nodes on which each has a Ready pod. */
    async places() {
      const places = { replica: [], member: [], ownerless: [] };
      for (const pod of (await cluster.get("pods", "-l", "app")).items) {
        if (conditionOf(pod, "Ready")?.status === "True") places[pod.metadata.labels.app].push(pod.spec.nodeName);
      }
      return places;
    },
    /** How many of its containers are running, on all nodes. */
    copies: (name) =>
      processesWith("environ", `PAGE=${marker(name)}\0`).filter((pid) =>
        processesWith("cmdline", "httpd\0-f").includes(pid),
      ).length,
    marker,
  };
  await eventually(workloads.places).toEqual({ replica: [nodeName], member: [nodeName], ownerless: [nodeName] });
  return workloads;
}

/** Like `eventually`, for waits of many seconds. */
export const inTime = (probe) => expect.poll(probe, { timeout: 170_000, interval: 1000 });

export async function expectDeleteToLeaveNothing(cluster) {
  const cgroup = cgroupNameOf(cluster);
  await cluster.underway("delete");
  expect(processesWith("cgroup", cgroup)).toEqual([]);
  expect(processesWith("mountinfo", cluster.dir)).toEqual([]);
  expect(await cgroupsCalled(cgroup)).toEqual([]);
  expect(existsSync(cluster.dir)).toBe(false);
}
