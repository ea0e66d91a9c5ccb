// What charts and operators read to learn where they are.
import { APIServer, Infrastructure, Ingress, Network, Proxy } from "../../../../model/generated/openshift-config-v1.ts";
import type { Kind } from "../../../kind.ts";
import { singletonKind } from "./singleton.ts";

/** The length of each node's range. */
const HOST_PREFIX = 23;

const infrastructureKind = singletonKind({
  resource: Infrastructure,
  // A controller keeps this one, by the number of nodes.
  initial: () => ({ status: { infrastructureTopology: "SingleReplica" } }),
  facts: ({ settings: { publishedUrl, advertise }, isReplicated }) => ({
    spec: { platformSpec: { type: "None" } },
    status: {
      infrastructureName: "underway",
      platform: "None",
      platformStatus: { type: "None" },
      apiServerURL: publishedUrl,
      apiServerInternalURI: `https://${advertise.address}:${advertise.port}`,
      controlPlaneTopology: isReplicated ? "HighlyAvailable" : "SingleReplica",
      cpuPartitioning: "None",
    },
  }),
});

const ingressKind = singletonKind({
  resource: Ingress,
  facts: ({ settings }) => ({ spec: { domain: settings.appsDomain }, status: { defaultPlacement: "Workers" } }),
});

const networkKind = singletonKind({
  resource: Network,
  facts({ settings: { clusterCidr, serviceCidr } }) {
    const pods = clusterCidr ? { clusterNetwork: [{ cidr: clusterCidr, hostPrefix: HOST_PREFIX }] } : {};
    const network = { ...pods, serviceNetwork: [serviceCidr], networkType: "Underway" };
    return { spec: network, status: network };
  },
});

const apiServerKind = singletonKind({
  resource: APIServer,
  facts: () => ({ spec: { audit: { profile: "Default" }, encryption: { type: "aesgcm" } } }),
});

const proxyKind = singletonKind({ resource: Proxy, facts: () => ({}) });

export const clusterConfigKinds: Kind[] = [apiServerKind, infrastructureKind, ingressKind, networkKind, proxyKind];
