// Writes the must-gather of an invented cluster. As in a real one, about a third of its bytes are YAML and the rest logs.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";

const TIME = "2025-03-04T05:06:07Z";
const PODS_PER_NAMESPACE = 20;
const NODES = 12;

const times = <T>(count: number, make: (i: number) => T): T[] => Array.from({ length: count }, (_, i) => make(i));
const yaml = (value: object): string => stringify(value, { indentSeq: false, aliasDuplicateObjects: false });
const list = (apiVersion: string, kind: string, items: object[]): string =>
  `---\n${yaml({ apiVersion, items, kind: `${kind}List`, metadata: { resourceVersion: "9" } })}`;
const conditions = (...types: string[]): object[] =>
  types.map((type) => ({ lastTransitionTime: TIME, status: "True", type }));

function metadata(name: string, more: object = {}): object {
  const fieldsV1 = Object.fromEntries(times(25, (i) => [`f:field${i}`, { ".": {}, "f:name": {} }]));
  const managedFields = [{ fieldsType: "FieldsV1", fieldsV1, manager: "kubelet", operation: "Update", time: TIME }];
  const identity = { name, namespace: "NAMESPACE", resourceVersion: "7", uid: `NAMESPACE-${name}` };
  return { creationTimestamp: TIME, labels: { app: "web" }, managedFields, ...identity, ...more };
}

function container(name: string): object {
  return {
    command: ["/bin/sh", "-c", `set -e\n${"until test -e /run/ready; do sleep 1; done\n".repeat(8)}exec ${name}\n`],
    env: times(12, (i) => ({ name: `SETTING_${i}`, value: `${i}` })),
    image: `registry.example/${name}@sha256:${"0123456789abcdef".repeat(4)}`,
    name,
    readinessProbe: { failureThreshold: 3, httpGet: { path: "/ready", port: 8080, scheme: "HTTP" }, periodSeconds: 10 },
    resources: { requests: { cpu: "10m", memory: "50Mi" } },
    volumeMounts: times(5, (i) => ({ mountPath: `/var/data/${i}`, name: `data-${i}`, readOnly: true })),
  };
}

const CONTAINERS = ["app", "proxy"];
const POD_SPEC = {
  containers: CONTAINERS.map(container),
  volumes: times(5, (i) => ({ emptyDir: {}, name: `data-${i}` })),
};

function pod(i: number): object {
  const ownerReferences = [
    { apiVersion: "apps/v1", controller: true, kind: "ReplicaSet", name: "web", uid: "NAMESPACE-web" },
  ];
  const containerStatuses = CONTAINERS.map((name) => ({
    name,
    ready: true,
    restartCount: 0,
    started: true,
    state: { running: { startedAt: TIME } },
  }));
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: metadata(`web-${i}`, { ownerReferences }),
    spec: { ...POD_SPEC, nodeName: `node-${i % NODES}` },
    status: {
      conditions: conditions("Initialized", "Ready", "ContainersReady", "PodScheduled"),
      containerStatuses,
      phase: "Running",
    },
  };
}

function event(i: number): object {
  return {
    apiVersion: "v1",
    count: 1,
    involvedObject: { apiVersion: "v1", kind: "Pod", name: `web-${i % PODS_PER_NAMESPACE}`, namespace: "NAMESPACE" },
    kind: "Event",
    lastTimestamp: TIME,
    message: `Container image "registry.example/app@sha256:${"0123456789abcdef".repeat(4)}" already present on machine`,
    metadata: metadata(`web.${i}`, { managedFields: undefined }),
    reason: "Pulled",
    source: { component: "kubelet", host: "node-0" },
    type: "Normal",
  };
}

/** Paths and contents, with NAMESPACE for the namespace's name. */
function filesOfNamespace(): [string, string][] {
  const replicas = PODS_PER_NAMESPACE;
  const set = {
    metadata: metadata("web"),
    spec: {
      replicas,
      selector: { matchLabels: { app: "web" } },
      template: { metadata: { labels: { app: "web" } }, spec: POD_SPEC },
    },
    status: { availableReplicas: replicas, readyReplicas: replicas, replicas },
  };
  const data = { "ca.crt": `${"A".repeat(64)}\n`.repeat(300) };
  const log = times(
    250,
    (i) => `${TIME} I0304 05:06:07.${i} 1 controller.go:${i}] synced item ${i} of the queue in 12ms\n`,
  ).join("");
  return [
    ["core/pods.yaml", list("v1", "Pod", times(replicas, pod))],
    ["core/events.yaml", list("v1", "Event", times(400, event))],
    [
      "core/configmaps.yaml",
      list(
        "v1",
        "ConfigMap",
        times(5, (i) => ({ data, metadata: metadata(`trust-${i}`) })),
      ),
    ],
    ["apps/replicasets.yaml", list("apps/v1", "ReplicaSet", [set])],
    ...["Service", "PersistentVolumeClaim", "ReplicationController"].map((kind): [string, string] => [
      `core/${kind.toLowerCase()}s.yaml`,
      list("v1", kind, []),
    ]),
    ...times(replicas, (i): [string, string][] => [
      [`pods/web-${i}/web-${i}.yaml`, yaml(pod(i))],
      ...CONTAINERS.map((name): [string, string] => [`pods/web-${i}/${name}/${name}/logs/current.log`, log]),
    ]).flat(),
  ];
}

function journalOf(node: string, bytes: number): string {
  const line = (text: string): string => `Mar 04 05:06:07.123456 ${node} kubenswrapper[2101]: ${text}\n`;
  const usual = times(500, (i) =>
    line(`I0304 05:06:07.123456 2101 kubelet.go:2453] "SyncLoop (PLEG): event for pod" pod="team-${i}/web-${i}"`),
  );
  const block = usual.join("") + line("E0304 dial tcp: lookup registry.example on 10.0.0.2:53: i/o timeout");
  return block.repeat(Math.ceil(bytes / block.length));
}

export function writeMustGather(root: string, bytes: number): { bytes: number; yamlBytes: number; files: number } {
  const written = { bytes: 0, yamlBytes: 0, files: 0 };
  const write = (path: string, text: string): void => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
    written.bytes += text.length;
    written.yamlBytes += path.endsWith(".yaml") ? text.length : 0;
    written.files++;
  };
  write("timestamp", "2025-03-04 06:00:00 +0000 UTC m=+1.0\n");
  for (const name of times(NODES, (i) => `node-${i}`)) {
    const node = {
      apiVersion: "v1",
      kind: "Node",
      metadata: metadata(name, { namespace: undefined }),
      status: { conditions: conditions("Ready") },
    };
    write(`image/cluster-scoped-resources/core/nodes/${name}.yaml`, yaml(node));
  }
  write("image/host_service_logs/masters/kubelet_service.log", journalOf("node-0", bytes / 4));
  const files = filesOfNamespace();
  for (let i = 0; written.bytes < bytes; i++) {
    for (const [path, text] of files)
      write(`image/namespaces/team-${i}/${path}`, text.replaceAll("NAMESPACE", `team-${i}`));
  }
  return written;
}
