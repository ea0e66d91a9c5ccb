// A node that speaks to the API as an agent does, and runs nothing.
import { Informer } from "../../client/informer.ts";
import { Informers } from "../../client/informers.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { addressIn, parseCidr } from "../../model/ip.ts";
import { FAKE_NODE } from "../../model/nodes.ts";
import { type Index, Table } from "../../model/table.ts";
import { KUBERNETES_VERSION } from "../../model/version.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import { fenceHeeder } from "../registration/fence.ts";
import { keepLease } from "../registration/lease.ts";
import { followOwnNode, keepNodeStatus, type NodeDescription, registerNode } from "../registration/node.ts";
import { restartHeeder } from "../registration/restart.ts";
import { fakePodController } from "./pods.ts";

/** Reserved, so no packet that is sent to a fake pod can reach a real host. Each node takes 256 addresses. */
const RANGE = parseCidr("240.0.0.0/8");
const CAPACITY = { cpu: "32", memory: "256Gi", "ephemeral-storage": "1Ti", pods: "110" };
/** Upstream's period, so that a scale test puts upstream's load on the server. */
const RENEW_EVERY_MS = 10_000;

const everyPod: Index<Pod> = () => [""];

export function fakeNodeName(number: number): string {
  return `fake-${number}`;
}

/** Resolves once it is registered. The client has this node's own credentials. */
export async function startFakeNode(number: number, parts: Omit<LoopEnvironment, "informers">): Promise<void> {
  const description = describe(number);
  const { name } = description.settings;
  const environment = { ...parts, informers: new Informers(parts), host: name };
  const registered = await registerNode(description, environment);
  if (!registered) return;
  void keepLease(registered, { ...parts, periodMs: RENEW_EVERY_MS, isPatient: true });
  const own = followOwnNode(name, environment).table;
  const pods = new Informer(Pod, environment, { fieldSelector: `spec.nodeName=${name}` }).table;
  keepNodeStatus(description, own, environment);
  runController(
    restartHeeder(registered, own, () => {}),
    environment,
  );
  runController(
    fenceHeeder(own, (world) => world.search(pods, everyPod, "")),
    environment,
  );
  runController(fakePodController(pods, description.settings), environment);
}

function describe(number: number): NodeDescription {
  const name = fakeNodeName(number);
  const at = (offset: number): string => addressIn(RANGE, number * 256 + offset);
  const info = {
    machineID: name,
    systemUUID: name,
    bootID: name,
    kernelVersion: "fake",
    osImage: "Fake node (runs no containers)",
    kubeletVersion: KUBERNETES_VERSION,
    kubeProxyVersion: "",
    operatingSystem: "linux",
    architecture: "amd64",
  };
  return {
    settings: { name, address: at(1), port: 0, podCidr: `${at(0)}/24` },
    machine: { capacity: CAPACITY, allocatable: CAPACITY, info },
    runtimeVersion: "fake://0",
    images: { list: () => [], subscribe: () => () => {} },
    pressures: new Table(),
    labels: { [FAKE_NODE]: "true" },
    annotations: { [FAKE_NODE]: "This node runs no containers. Its pods are only reported to be running." },
  };
}
