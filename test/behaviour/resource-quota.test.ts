import { expect } from "vitest";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";
import { ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import {
  ConfigMap,
  Namespace,
  Pod,
  ReplicationController,
  ResourceQuota,
  Secret,
  Service,
} from "../../src/model/generated/core-v1.ts";
import { equal } from "../../src/model/json.ts";
import { isProject } from "../../src/model/projects.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";
import { expectPlainLifecycle } from "../support/lifecycle.ts";

async function quota({ create, until }, name, hard, more = {}) {
  const created = await create(ResourceQuota, { metadata: { name }, spec: { hard, ...more } });
  return until(ResourceQuota, created, ({ status }) => Object.keys(hard).every((amount) => status?.used?.[amount]));
}

/** How many Secrets a namespace has by itself: in an OpenShift project, a pull secret for each of three accounts. */
async function ownSecrets({ client, namespace, untilList }) {
  if (!isProject(await client.get(Namespace, { name: namespace }))) return 0;
  await untilList(Secret, {}, (secrets) => secrets.length === 3);
  return 3;
}

const untilUsed = ({ until }, name, used) =>
  until(ResourceQuota, name, ({ status }) =>
    Object.entries(used).every(([amount, value]) => status.used[amount] === value),
  );

/** A pod that is counted but never runs. */
const idlePod = ({ create }, name, resources, spec = {}) =>
  create(Pod, { metadata: { name }, spec: podSpec({ resources }, { schedulingGates: [{ name: "hold" }], ...spec }) });

behaviour(
  "quotas are created, changed, listed and deleted, and their status follows",
  [71, 72, 79, 80],
  async (tools) => {
    await expectPlainLifecycle(tools, ResourceQuota, { spec: { hard: { cpu: "1" } } });
    const created = await quota(tools, "q", { cpu: "1", memory: "500Mi", resourcequotas: "2", services: "3" });
    expect(created.status.hard).toEqual(created.spec.hard);
    await untilUsed(tools, "q", { cpu: "0", memory: "0", resourcequotas: "1", services: "0" });
    const changed = await tools.edit(ResourceQuota, "q", ({ spec }) => (spec.hard = { cpu: "2", memory: "1Gi" }));
    await tools.until(ResourceQuota, "q", ({ status }) =>
      equal(status, { hard: changed.spec.hard, used: { cpu: "0", memory: "0" } }),
    );
    expect(await tools.kubectl("get", "quota")).toMatch(/q +cpu: 0\/2, memory: 0\/1Gi/);

    const reported = await tools.patch(
      ResourceQuota,
      "q",
      { spec: { hard: { cpu: "9" } }, status: { hard: { cpu: "3" } } },
      { subresource: "status" },
    );
    expect([reported.spec.hard.cpu, reported.status.hard.cpu]).toEqual(["2", "3"]);
    await tools.patch(ResourceQuota, "q", { spec: { hard: { cpu: "4" } } });
    await tools.until(ResourceQuota, "q", ({ status }) => status.hard.cpu === "4");
  },
);

behaviour("a quota counts objects as they come and go, and refuses one too many", [73, 75, 76, 77], async (tools) => {
  const labels = { app: "a" };
  const template = { metadata: { labels }, spec: podSpec() };
  const cases = [
    [ConfigMap, "configmaps", (await tools.client.list(ConfigMap, { namespace: tools.namespace })).items.length, {}],
    [Secret, "secrets", await ownSecrets(tools), {}],
    [ReplicationController, "replicationcontrollers", 0, { spec: { replicas: 0, template } }],
    [ReplicaSet, "count/replicasets.apps", 0, { spec: { replicas: 0, selector: { matchLabels: labels }, template } }],
  ];
  await quota(tools, "q", Object.fromEntries(cases.map(([, amount, before]) => [amount, `${before + 1}`])));
  for (const [resource, amount, before, draft] of cases) {
    await untilUsed(tools, "q", { [amount]: `${before}` });
    await tools.create(resource, { metadata: { name: "one" }, ...draft });
    await untilUsed(tools, "q", { [amount]: `${before + 1}` });
    expect((await refusal(tools.create(resource, { metadata: { name: "two" }, ...draft }))).message).toContain(
      `exceeded quota: q, requested: ${amount}=1, used: ${amount}=${before + 1}, limited: ${amount}=${before + 1}`,
    );
    await tools.remove(resource, "one", { propagationPolicy: "Background" });
    await untilUsed(tools, "q", { [amount]: `${before}` });
  }
});

behaviour("a quota counts Services, node ports and load balancers", [78], async (tools) => {
  const service = (name, type) => tools.create(Service, { metadata: { name }, spec: { type, ports: [{ port: 80 }] } });
  await quota(tools, "q", { services: "5", "services.nodeports": "1", "services.loadbalancers": "1" });
  await service("plain", "ClusterIP");
  await service("open", "NodePort");
  await untilUsed(tools, "q", { services: "2", "services.nodeports": "1", "services.loadbalancers": "0" });
  expect((await refusal(service("balanced", "LoadBalancer"))).message).toContain("requested: services.nodeports=1");
  expect((await refusal(tools.patch(Service, "plain", { spec: { type: "NodePort" } }))).code).toBe(403);
  await Promise.all(["plain", "open"].map((name) => tools.remove(Service, name)));
  await untilUsed(tools, "q", { services: "0", "services.nodeports": "0" });
});

behaviour("a quota adds up pods' requests and limits until the pods end", [74], async (tools) => {
  const dongle = { "example.com/dongle": "2" };
  await quota(tools, "q", {
    pods: "5",
    cpu: "1",
    "limits.memory": "1Gi",
    "ephemeral-storage": "50Gi",
    "requests.example.com/dongle": "3",
  });
  expect((await refusal(idlePod(tools, "vague", {}))).message).toBe(
    'pods "vague" is forbidden: failed quota: q: must specify cpu for: main; limits.memory for: main',
  );
  await idlePod(tools, "first", {
    requests: { cpu: "600m", "ephemeral-storage": "30Gi" },
    limits: { memory: "256Mi", ...dongle },
  });
  await untilUsed(tools, "q", {
    pods: "1",
    cpu: "600m",
    "limits.memory": "256Mi",
    "ephemeral-storage": "30Gi",
    "requests.example.com/dongle": "2",
  });
  expect(
    (await refusal(idlePod(tools, "second", { requests: { cpu: "500m" }, limits: { memory: "1Mi", ...dongle } })))
      .message,
  ).toContain(
    "exceeded quota: q, requested: cpu=500m,requests.example.com/dongle=2, used: cpu=600m,requests.example.com/dongle=2, limited: cpu=1,requests.example.com/dongle=3",
  );
  await tools.patch(Pod, "first", { status: { phase: "Succeeded" } }, { subresource: "status" });
  await untilUsed(tools, "q", { pods: "0", cpu: "0" });
  await idlePod(tools, "third", { limits: { cpu: "1", memory: "1Gi" } });
  await untilUsed(tools, "q", { pods: "1", cpu: "1" });
  await tools.remove(Pod, "third");
  await untilUsed(tools, "q", { pods: "0", cpu: "0", "limits.memory": "0" });
});

behaviour("a scoped quota counts only the pods in its scope", [81, 82], async (tools) => {
  const scopes = ["BestEffort", "NotBestEffort", "Terminating", "NotTerminating"];
  await Promise.all(scopes.map((scope) => quota(tools, scope.toLowerCase(), { pods: "5" }, { scopes: [scope] })));
  const matchExpressions = [{ scopeName: "PriorityClass", operator: "In", values: ["system-node-critical"] }];
  await quota(tools, "critical", { pods: "0" }, { scopeSelector: { matchExpressions } });
  const untilCounts = (...counts) =>
    Promise.all(scopes.map((scope, i) => untilUsed(tools, scope.toLowerCase(), { pods: `${counts[i]}` })));

  await idlePod(tools, "plain", {});
  await untilCounts(1, 0, 0, 1);
  await idlePod(tools, "timed", { requests: { cpu: "1m" } }, { activeDeadlineSeconds: 3600 });
  await untilCounts(1, 1, 1, 1);
  await tools.remove(Pod, "plain");
  await untilCounts(0, 1, 1, 0);
  await tools.remove(Pod, "timed");
  await untilCounts(0, 0, 0, 0);
  expect(
    (await refusal(idlePod(tools, "urgent", {}, { priorityClassName: "system-node-critical" }))).message,
  ).toContain("exceeded quota: critical");
  expect((await refusal(quota(tools, "odd", { secrets: "1" }, { scopes: ["BestEffort"] }))).code).toBe(422);
});

behaviour("creates that race do not overrun a quota, and a dry run costs nothing", [], async (tools) => {
  const limit = { "count/secrets": `${(await ownSecrets(tools)) + 5}` };
  await quota(tools, "q", limit);
  await tools.create(Secret, { metadata: { name: "dry" } }, { dryRun: "All" });
  const attempt = () => tools.create(Secret, { metadata: { generateName: "s-" } });
  const outcomes = await Promise.allSettled(Array.from({ length: 30 }, attempt));
  expect(outcomes.filter(({ status }) => status === "fulfilled")).toHaveLength(5);
  await untilUsed(tools, "q", limit);
});

behaviour(
  "a quota counts a custom kind",
  [],
  async (tools) => {
    const widgets = {
      group: `${tools.namespace}.example.com`,
      version: "v1",
      kind: "Widget",
      plural: "widgets",
      namespaced: true,
    };
    const name = `widgets.${widgets.group}`;
    const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
    const spec = { group: widgets.group, scope: "Namespaced", names: { kind: "Widget", plural: "widgets" }, versions };
    await tools.create(CustomResourceDefinition, { metadata: { name }, spec });
    await tools.eventually(() => tools.create(widgets, { metadata: { name: "one" } }));
    await quota(tools, "q", { [`count/${name}`]: "1" });
    await untilUsed(tools, "q", { [`count/${name}`]: "1" });
    expect((await refusal(tools.create(widgets, { metadata: { name: "two" } }))).message).toContain("exceeded quota");
    await tools.remove(widgets, "one");
    await untilUsed(tools, "q", { [`count/${name}`]: "0" });
  },
  { underwayOnly: "on upstream it does not finish within 100 s" },
);
