// Underway has no operators. Each ClusterOperator reports on the part of the server or the agents that does that job.
import { Alert } from "../../model/alerts.ts";
import { findCondition } from "../../model/conditions.ts";
import { CONSOLE_CLIENT } from "../../model/console.ts";
import { APIService } from "../../model/generated/apiregistration-v1.ts";
import { Endpoints, Namespace, Node, PersistentVolume, Secret } from "../../model/generated/core-v1.ts";
import { ClusterOperator, Ingress, Network, type ObjectReference } from "../../model/generated/openshift-config-v1.ts";
import { OAuthClient } from "../../model/generated/openshift-oauth-v1.ts";
import { StorageClass, VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { ALERT_DELIVERY_WAITING } from "../../model/monitoring.ts";
import { isNodeReady } from "../../model/nodes.ts";
import { keyOf, type Resource } from "../../model/object.ts";
import { REGISTRY_SERVICE } from "../../model/registry.ts";
import { DEFAULT_CERTIFICATE, ROUTER_NAMESPACE } from "../../model/routes.ts";
import type { World } from "../../reconcile/world.ts";
import type { ReplaceablePart } from "../index.ts";
import { someNames } from "../kinds.ts";
import { realNodes } from "../node-health.ts";
import { credentialIn } from "../route/issuing.ts";
import { those } from "../selection.ts";

export interface Fault {
  /** `Unknown`: another program does the job, and Underway cannot tell how well. */
  readonly effect: "Unavailable" | "Degraded" | "Unknown";
  readonly reason: string;
  readonly message: string;
}

export interface Component {
  /** What `oc adm inspect` collects. */
  readonly related: readonly ObjectReference[];
  faults(world: World, without: readonly ReplaceablePart[]): Fault[];
}

/** With no name, all of the kind. */
function related({ group, plural }: Resource, name: string = ""): ObjectReference {
  return { group, resource: plural, name };
}

function faultIf(holds: unknown, effect: Fault["effect"], reason: string, message: string): Fault[] {
  return holds ? [{ effect, reason, message }] : [];
}

/** For what each node's agent runs. */
function onEachNode(what: string, world: World): Fault[] {
  const nodes = realNodes(world);
  if (!nodes.some(isNodeReady)) return faultIf(true, "Unavailable", "NoNodeReady", `No Ready node runs ${what}`);
  const lost = nodes.filter((node) => !isNodeReady(node));
  return faultIf(lost[0], "Degraded", "NodesNotReady", `Nodes that run ${what} are not Ready: ${someNames(lost)}`);
}

function replaceable(part: ReplaceablePart): Component {
  const message = `The cluster was started with --without ${part}`;
  return {
    related: [related(Namespace, "kube-system"), related(Node)],
    faults: (_world, without) => faultIf(without.includes(part), "Unknown", "Unmanaged", message),
  };
}

const brokenApis = those(
  APIService,
  ({ status }) => findCondition(status?.conditions, "Available")?.status === "False",
);
const failedVolumes = those(PersistentVolume, ({ status }) => status?.phase === "Failed");

/** For what is down without one of the built-in OAuth clients. */
function needingClient(name: string, user: string): Component {
  const message = `The OAuthClient ${name}, which ${user} needs, is missing until the server next starts`;
  return {
    related: [related(OAuthClient)],
    faults: (world) => faultIf(!world.get(OAuthClient, { name }), "Unavailable", "OAuthClientMissing", message),
  };
}

export const COMPONENTS: Readonly<Record<string, Component>> = {
  authentication: needingClient("openshift-challenging-client", '"oc login"'),
  console: needingClient(CONSOLE_CLIENT, "the console"),
  dns: { related: [related(Node)], faults: (world) => onEachNode("cluster DNS", world) },
  "image-registry": {
    related: [related(Namespace, REGISTRY_SERVICE.namespace)],
    faults(world) {
      const isServed = world.get(Endpoints, REGISTRY_SERVICE)?.subsets?.some(({ addresses }) => addresses?.length);
      return faultIf(!isServed, "Unavailable", "NoEndpoints", `Service ${keyOf(REGISTRY_SERVICE)} has no endpoints`);
    },
  },
  ingress: {
    related: [related(Namespace, ROUTER_NAMESPACE), related(Ingress, "cluster"), related(Node)],
    faults(world) {
      const secret = world.get(Secret, DEFAULT_CERTIFICATE);
      const message = `Secret ${keyOf(DEFAULT_CERTIFICATE)} does not hold a certificate and its key`;
      const certificate = faultIf(secret && !credentialIn(secret), "Degraded", "DefaultCertificateInvalid", message);
      return [...onEachNode("the router", world), ...certificate];
    },
  },
  "kube-apiserver": {
    related: [related(APIService), related(Namespace, "kube-system")],
    faults(world) {
      const broken = brokenApis(world);
      return faultIf(broken[0], "Degraded", "APIServicesUnavailable", `APIServices are down: ${someNames(broken)}`);
    },
  },
  "kube-controller-manager": replaceable("controllers"),
  "kube-scheduler": replaceable("scheduler"),
  monitoring: {
    related: [related(Alert)],
    faults(world) {
      const { conditions } = world.get(ClusterOperator, { name: "monitoring" })?.status ?? {};
      const { reason = "", message = "" } = findCondition(conditions, ALERT_DELIVERY_WAITING) ?? {};
      return [...onEachNode("the metrics endpoint", world), ...faultIf(reason, "Degraded", reason, message)];
    },
  },
  network: {
    related: [related(Network, "cluster"), related(Node)],
    faults: (world) => onEachNode("the pod network", world),
  },
  storage: {
    related: [related(StorageClass), related(PersistentVolume), related(VolumeAttachment)],
    faults(world) {
      const failed = failedVolumes(world);
      const message = `Volumes could not be reclaimed: ${someNames(failed)}`;
      return [...onEachNode("the storage drivers", world), ...faultIf(failed[0], "Degraded", "VolumesFailed", message)];
    },
  },
};
