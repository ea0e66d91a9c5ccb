// What the watchers watch: one small Deployment behind a Service, which is scaled and rolled in turn.
import { BUSYBOX } from "../../test/support/images.ts";

export const NAMESPACE = "default";
export const APP = "web";
export const PORT = 8080;

const labels = { app: APP };
const container = {
  name: "main",
  image: BUSYBOX,
  command: ["sh", "-c", "trap 'exit 0' TERM; sleep 86400 & wait"],
  ports: [{ containerPort: PORT }],
};

export const service = {
  apiVersion: "v1",
  kind: "Service",
  metadata: { name: APP },
  spec: { selector: labels, ports: [{ port: PORT }] },
};

/** Each round differs from the one before: in its size if it is odd, and in its template if it is even. */
export function deploymentOf(round) {
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: APP },
    spec: {
      replicas: 1 + (Math.ceil(round / 2) % 3),
      selector: { matchLabels: labels },
      template: {
        metadata: { labels, annotations: { version: String(Math.floor(round / 2)) } },
        spec: { containers: [container] },
      },
    },
  };
}

/** A service account that may list and watch what the rules name, and nothing else. */
export function readerOf(name, rules) {
  const rbac = "rbac.authorization.k8s.io";
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name } },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRole",
      metadata: { name },
      rules: Object.entries(rules).map(([group, resources]) => ({
        apiGroups: [group],
        resources,
        verbs: ["list", "watch"],
      })),
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name },
      roleRef: { apiGroup: rbac, kind: "ClusterRole", name },
      subjects: [{ kind: "ServiceAccount", name, namespace: NAMESPACE }],
    },
  ];
}
