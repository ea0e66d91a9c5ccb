// What a pod may demand of a node: how to do without it, and what to say when it is the one that stands in the way.
import { requiredTerms } from "../../../controllers/scheduler/affinity-terms.ts";
import type { Cluster } from "../../../controllers/scheduler/cluster.ts";
import { allocatableOf, requestsOf, requestsOfAll } from "../../../controllers/scheduler/demand.ts";
import { barringTaints, CORDON } from "../../../controllers/scheduler/filters/taints.ts";
import { claimsUsedBy, volumeOf } from "../../../controllers/scheduler/volumes.ts";
import type { Container, Node, Pod, PodSpec } from "../../../model/generated/core-v1.ts";
import { HOSTNAME_LABEL } from "../../../model/hostnames.ts";
import { getOwn } from "../../../model/json.ts";
import { keyOf, referenceTo } from "../../../model/object.ts";
import { hostPortsOf, portsClash, requiredNodeTerms } from "../../../model/placement.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Cause, Evidence, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { count, editCommand, someOf, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainSharedHostname } from "../nodes/hostnames.ts";

export interface Misfit {
  readonly pod: Pod;
  /** Those that it would fit without the demand. There is at least one. */
  readonly nodes: readonly Node[];
  readonly cluster: Cluster;
  readonly inquiry: Inquiry;
}

export interface Demand {
  drop(spec: PodSpec): PodSpec;
  /** Other pods shun it by its labels, so doing without the demand takes doing without those. */
  readonly dropsLabels?: boolean;
  explain(misfit: Misfit): Trouble;
}

function cause({ pod, inquiry }: Misfit, reason: string, says: string, evidence: Evidence[], ...fixes: Fix[]): Cause {
  const shared = topOwnerOf(pod, inquiry.snapshot).uid;
  return { about: referenceTo(pod), reason, says, evidence, waiting: WILL_NOT_HELP, fixes, shared };
}

function edit({ pod, inquiry }: Misfit, summary: string, caution: string): Fix {
  return { summary, command: editCommand(topOwnerOf(pod, inquiry.snapshot)), risk: "low", caution };
}

function withContainers(spec: PodSpec, change: Partial<Container>): PodSpec {
  const changed = (container: Container): Container => ({ ...container, ...change });
  return { ...spec, containers: spec.containers.map(changed), initContainers: spec.initContainers?.map(changed) };
}

const namesOf = (nodes: readonly Node[]): string => someOf(nodes.map(({ metadata }) => metadata.name));

/** Taints that a node's own state puts on it, rather than a person. */
const STATE_TAINTS = [
  "not-ready",
  "unreachable",
  "disk-pressure",
  "memory-pressure",
  "pid-pressure",
  "network-unavailable",
  "out-of-service",
];

const nodeState: Demand = {
  drop(spec) {
    const keys = [CORDON.key, ...STATE_TAINTS.map((name) => `node.kubernetes.io/${name}`)];
    return {
      ...spec,
      tolerations: [...(spec.tolerations ?? []), ...keys.map((key) => ({ key, operator: "Exists" as const }))],
    };
  },
  explain(misfit) {
    const { pod, nodes, inquiry } = misfit;
    const says = `would fit ${namesOf(nodes)}, which cannot take pods now`;
    const because = nodes.map((node): Trouble => {
      const command = shell`kubectl uncordon ${node.metadata.name}`;
      const undo: Fix = {
        summary: "Let it take pods again",
        command,
        risk: "low",
        caution: "someone may be working on it",
      };
      const { unschedulable, taints } = node.spec;
      return (
        inquiry.troubleOf(node) ?? {
          about: referenceTo(node),
          reason: unschedulable ? "NodeCordoned" : "NodeUnfit",
          says: unschedulable ? "is cordoned" : "is tainted for its state",
          evidence: [
            unschedulable ? citeField(node, "spec.unschedulable", true) : citeField(node, "spec.taints", taints),
          ],
          waiting: { helps: "perhaps" },
          fixes: unschedulable ? [undo] : [],
        }
      );
    });
    return { about: referenceTo(pod), reason: "NodesUnavailable", says, evidence: [], because };
  },
};

function amountText(name: string, amount: number): string {
  if (name === "cpu") return `${amount}m`;
  return /memory|storage|hugepages/.test(name) ? `${Math.floor(amount / 2 ** 20)}Mi` : String(amount);
}

const resources: Demand = {
  drop: (spec) => ({ ...withContainers(spec, { resources: {} }), resources: undefined, overhead: undefined }),
  explain(misfit) {
    const { pod, nodes, cluster } = misfit;
    const lacksOn = (node: Node): { node: Node; name: string; wanted: number; free: number }[] =>
      [...requestsOf(pod)]
        .map(([name, wanted]) => {
          const free = (allocatableOf(node).get(name) ?? 0) - (requestsOfAll(cluster.placedOn(node)).get(name) ?? 0);
          return { node, name, wanted, free: Math.max(0, free) };
        })
        .filter(({ wanted, free }) => wanted > free);
    const shortfall = (lacks: ReturnType<typeof lacksOn>): number =>
      lacks.reduce((sum, { wanted, free }) => sum + 1 - free / wanted, 0);
    const [nearest = []] = nodes.map(lacksOn).toSorted((a, b) => shortfall(a) - shortfall(b));
    const wanted = someOf(nearest.map(({ name, wanted: amount }) => `${amountText(name, amount)} of ${name}`));
    const free = someOf(nearest.map(({ name, free: amount }) => amountText(name, amount)));
    const evidence = nearest.map(({ node, name }) =>
      citeField(node, `status.allocatable.${name}`, getOwn(node.status?.allocatable, name)),
    );
    const says = `requests ${wanted}, and ${nearest[0]?.node.metadata.name}, which comes nearest, has ${free} free`;
    const isOffered = nearest.every((lack) => lack.free > 0);
    const summary = isOffered
      ? `Request at most ${free} in all, or add a node`
      : "Do without it, or add a node that has it free";
    return cause(
      misfit,
      "InsufficientResources",
      says,
      evidence,
      edit(misfit, summary, "it may get less than it needs"),
    );
  },
};

const selection: Demand = {
  drop: (spec) => ({ ...spec, nodeSelector: undefined, affinity: { ...spec.affinity, nodeAffinity: undefined } }),
  explain(misfit) {
    const { pod, nodes } = misfit;
    const terms = requiredNodeTerms(pod);
    const wanted = [
      ...Object.entries(pod.spec.nodeSelector ?? {}),
      ...(terms?.[0]?.matchExpressions ?? []).flatMap(({ key, operator, values = [] }) =>
        operator === "In" ? [[key, values[0]]] : [],
      ),
    ];
    const lackOf = (node: Node): string[] =>
      wanted.filter(([key = "", value]) => getOwn(node.metadata.labels, key) !== value).map((pair) => pair.join("="));
    const [node] = nodes.toSorted((a, b) => lackOf(a).length - lackOf(b).length);
    const lacked = node ? lackOf(node) : [];
    const command = shell`kubectl label node ${node?.metadata.name ?? ""} --overwrite ${lacked}`;
    const label: Fix = {
      summary: "Label that node",
      command,
      risk: "low",
      caution: "other pods that select the label may go there",
    };
    return cause(
      misfit,
      "NoNodeSelected",
      `would fit ${node?.metadata.name}, which ${lacked.length > 0 ? `lacks the label ${someOf(lacked)}` : "its node affinity rules out"}`,
      [
        terms
          ? citeField(pod, "spec.affinity.nodeAffinity", terms)
          : citeField(pod, "spec.nodeSelector", pod.spec.nodeSelector),
      ],
      edit(misfit, "Correct what it selects", "it may run on other nodes"),
      ...(lacked.length > 0 ? [label] : []),
    );
  },
};

const taints: Demand = {
  drop: (spec) => ({ ...spec, tolerations: [{ operator: "Exists" }] }),
  explain(misfit) {
    const { pod, nodes } = misfit;
    const [node] = nodes.toSorted((a, b) => barringTaints(pod, a).length - barringTaints(pod, b).length);
    const barring = (node ? barringTaints(pod, node) : []).map(
      ({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`,
    );
    const says = `would fit ${node?.metadata.name}, but does not tolerate its taint ${someOf(barring)}`;
    const fix = edit(misfit, "Add a toleration", "the node may be kept for other work");
    return cause(misfit, "TaintNotTolerated", says, node ? [citeField(node, "spec.taints", barring)] : [], fix);
  },
};

const hostPorts: Demand = {
  drop: (spec) => withContainers(spec, { ports: [] }),
  explain(misfit) {
    const { pod, nodes, cluster } = misfit;
    const clashes = (other: Pod): number[] =>
      hostPortsOf(other)
        .filter((port) => hostPortsOf(pod).some((own) => portsClash(own, port)))
        .map(({ hostPort }) => hostPort);
    const holders = nodes.flatMap((node) => cluster.placedOn(node)).filter((other) => clashes(other).length > 0);
    const says = `needs a host port that is taken on every node that it fits, by ${someOf(holders.map(({ metadata }) => keyOf(metadata)))}`;
    const evidence = holders
      .slice(0, 1)
      .map((holder) => citeField(holder, "spec.containers[*].ports[*].hostPort", clashes(holder)));
    return cause(
      misfit,
      "HostPortTaken",
      says,
      evidence,
      edit(misfit, "Use a Service, or another host port", "clients must follow"),
    );
  },
};

const company: Demand = {
  dropsLabels: true,
  drop: (spec) => ({ ...spec, affinity: { nodeAffinity: spec.affinity?.nodeAffinity }, topologySpreadConstraints: [] }),
  explain(misfit) {
    const { pod, nodes, cluster, inquiry } = misfit;
    const { affinity, topologySpreadConstraints: spread } = pod.spec;
    const shunned = requiredTerms(pod, "podAntiAffinity", cluster).find((term) => term.placed().length > 0);
    const fix = edit(misfit, "Make the rule a preference, or add a node", "its pods may then fail together");
    if (!shunned && affinity?.podAffinity)
      return cause(
        misfit,
        "NoPodToJoin",
        "must run near pods that are on no node that it fits",
        [citeField(pod, "spec.affinity.podAffinity", affinity.podAffinity)],
        fix,
      );
    const key = shunned?.topologyKey ?? spread?.[0]?.topologyKey ?? "";
    const places = count(new Set(nodes.map(({ metadata }) => getOwn(metadata.labels, key))).size, "place");
    const rule = shunned
      ? `must stay apart from ${someOf(shunned.placed().map(({ metadata }) => metadata.name))}`
      : "must be spread evenly";
    const says = `${rule}, and by ${key} the ${count(nodes.length, "node")} that it fits make ${places}`;
    const evidence = [
      shunned
        ? citeField(pod, "spec.affinity.podAntiAffinity", affinity?.podAntiAffinity)
        : citeField(pod, "spec.topologySpreadConstraints", spread),
    ];
    const reason = shunned ? "AntiAffinity" : "SpreadUnsatisfiable";
    const collision =
      key === HOSTNAME_LABEL ? nodes.map((node) => explainSharedHostname(node, inquiry)).find(Boolean) : undefined;
    return collision
      ? { about: referenceTo(pod), reason, says, evidence, because: [collision] }
      : cause(misfit, reason, says, evidence, fix);
  },
};

const volumes: Demand = {
  drop: (spec) => ({ ...spec, volumes: [] }),
  explain(misfit) {
    const { pod, cluster } = misfit;
    const claims = claimsUsedBy(pod, cluster.storage);
    const placed = claims.flatMap((claim) => {
      const volume = volumeOf(claim, cluster.storage);
      const where = volume?.spec.nodeAffinity?.required?.nodeSelectorTerms[0]?.matchExpressions?.[0];
      return volume && where ? [{ claim, volume, where: `${where.key}=${where.values?.join()}` }] : [];
    });
    const evidence = placed.map(({ volume, where }) => citeField(volume, "spec.nodeAffinity", where));
    const places = someOf(placed.map(({ claim, where }) => `${claim.metadata.name} at ${where}`));
    const summary = "Copy the data to a claim whose class waits for its first consumer, and use that";
    const says =
      placed.length > 0
        ? `fits no node that reaches all of its volumes: ${places}`
        : `fits no node that can take its ${count(claims.length, "claim")}`;
    return cause(
      misfit,
      "VolumesOutOfReach",
      says,
      evidence,
      edit(misfit, summary, "the copy must be made while nothing writes"),
    );
  },
};

/** The likelier faults first. Tolerating every taint comes last, since it also opens nodes kept for other work. */
export const DEMANDS: readonly Demand[] = [nodeState, company, hostPorts, resources, volumes, selection, taints];
