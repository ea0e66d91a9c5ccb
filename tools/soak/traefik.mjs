// Traefik follows EndpointSlices, Services, Secrets and its own custom kinds. No request is sent through it.
import { APP, NAMESPACE, PORT } from "./workload.mjs";

const ADDRESS = "127.0.0.1:9091";
const GROUP = "traefik.io";
const KINDS = [
  "IngressRoute",
  "IngressRouteTCP",
  "IngressRouteUDP",
  "Middleware",
  "MiddlewareTCP",
  "ServersTransport",
  "ServersTransportTCP",
  "TLSOption",
  "TLSStore",
  "TraefikService",
];

function definitionOf(kind) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: "Namespaced",
      names: { kind, plural },
      versions: [{ name: "v1alpha1", served: true, storage: true, schema }],
    },
  };
}

const route = {
  apiVersion: `${GROUP}/v1alpha1`,
  kind: "IngressRoute",
  metadata: { name: APP },
  spec: { routes: [{ kind: "Rule", match: "Host(`web.localhost`)", services: [{ name: APP, port: PORT }] }] },
};

export const traefik = {
  name: "traefik",
  reads: {
    "": ["services", "secrets", "configmaps", "nodes"],
    "discovery.k8s.io": ["endpointslices"],
    [GROUP]: ["*"],
  },
  definitions: KINDS.map(definitionOf),
  objects: [route],

  command: () => [
    "traefik",
    "--global.checkNewVersion=false",
    "--global.sendAnonymousUsage=false",
    `--entryPoints.traefik.address=${ADDRESS}`,
    "--entryPoints.web.address=127.0.0.1:9092",
    "--api.insecure",
    "--providers.kubernetesCRD",
    "--log.level=INFO",
    "--log.noColor",
  ],

  async sees() {
    const services = await (await fetch(`http://${ADDRESS}/api/http/services`)).json();
    return { servers: services.flatMap(({ loadBalancer }) => loadBalancer?.servers ?? []).map(({ url }) => url) };
  },

  shouldSee: ({ pods }) => ({
    servers: pods
      .filter(({ metadata }) => metadata.namespace === NAMESPACE)
      .map(({ status }) => `http://${status.podIP}:${PORT}`),
  }),

  tally: async (program) => ({ counts: {}, errors: program.lines(/ ERR |^E\d{4} /) }),
};
