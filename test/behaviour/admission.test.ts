import { expect } from "vitest";
import { ConfigMap, LimitRange, Namespace, PersistentVolumeClaim, Pod } from "../../src/model/generated/core-v1.ts";
import { Ingress, IngressClass } from "../../src/model/generated/networking-v1.ts";
import { RuntimeClass } from "../../src/model/generated/node-v1.ts";
import { PriorityClass } from "../../src/model/generated/scheduling-v1.ts";
import { StorageClass } from "../../src/model/generated/storage-v1.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";
import { expectPlainLifecycle } from "../support/lifecycle.ts";

const admit = ({ create }, container, spec) =>
  create(Pod, { metadata: { name: "p" }, spec: podSpec(container, spec) }, { dryRun: "All" });
const claimSpec = (storage, more) => ({
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage } },
  ...more,
});

behaviour(
  "nothing is created in a namespace that is missing or ending",
  [],
  async ({ create, createNamespace, remove, patch, eventually, cleanUp }) => {
    const mapIn = (namespace, more) => create(ConfigMap, { metadata: { namespace, generateName: "m-", ...more } });
    expect((await refusal(mapIn("no-such-namespace"))).message).toBe('namespaces "no-such-namespace" not found');
    const ending = await createNamespace();
    const held = await mapIn(ending, { finalizers: ["example.com/hold"] });
    cleanUp(() => patch(ConfigMap, held, { metadata: { finalizers: null } }));
    await remove(Namespace, ending);
    const status = await eventually(() => refusal(mapIn(ending)));
    expect(status).toMatchObject({ code: 403, details: { causes: [{ reason: "NamespaceTerminating" }] } });
    expect((await refusal(remove(Namespace, "kube-public", { dryRun: ["All"] }))).message).toContain(
      "may not be deleted",
    );
  },
);

behaviour("a pod tolerates a failed node for a while, unless it says otherwise", [], async (tools) => {
  const own = { key: "node.kubernetes.io/not-ready", operator: "Exists", effect: "NoExecute", tolerationSeconds: 5 };
  const { tolerations } = (await admit(tools, {}, { tolerations: [own] })).spec;
  expect(tolerations).toEqual([
    own,
    { ...own, key: "node.kubernetes.io/unreachable", tolerationSeconds: expect.toBeOneOf([30, 300]) },
  ]);
});

behaviour("a LimitRange fills in and bounds what containers, pods and claims ask for", [324], async (tools) => {
  const limits = [
    {
      type: "Container",
      min: { cpu: "50m" },
      max: { cpu: "500m" },
      default: { memory: "200Mi" },
      defaultRequest: { cpu: "100m" },
      maxLimitRequestRatio: { cpu: "5" },
    },
    { type: "Pod", max: { memory: "1Gi" } },
    { type: "PersistentVolumeClaim", max: { storage: "1Gi" } },
  ];
  const range = await tools.create(LimitRange, { metadata: { name: "range" }, spec: { limits } });
  const defaults = { limits: { cpu: "500m", memory: "200Mi" }, requests: { cpu: "100m", memory: "200Mi" } };
  expect(range.spec.limits[0]).toMatchObject({ default: defaults.limits, defaultRequest: defaults.requests });
  await tools.eventually(async () => expect((await admit(tools)).spec.containers[0].resources).toEqual(defaults));

  const partial = await admit(tools, { resources: { limits: { cpu: "300m" } } });
  expect(partial.spec.containers[0].resources).toEqual({
    limits: { cpu: "300m", memory: "200Mi" },
    requests: { cpu: "300m", memory: "200Mi" },
  });
  expect(partial.metadata.annotations["kubernetes.io/limit-ranger"]).toBe(
    "LimitRanger plugin set: memory request for container main; memory limit for container main",
  );
  const problem = async (resources) =>
    (await refusal(admit(tools, { resources }))).message.replace('pods "p" is forbidden: ', "");
  expect(await problem({ limits: { cpu: "10m" } })).toBe("minimum cpu usage per Container is 50m, but request is 10m");
  expect(await problem({ limits: { cpu: "600m" } })).toBe("maximum cpu usage per Container is 500m, but limit is 600m");
  expect(await problem({ requests: { cpu: "50m" } })).toBe(
    "cpu max limit to request ratio per Container is 5, but provided ratio is 10.000000",
  );
  expect(await problem({ limits: { memory: "2Gi" } })).toMatch(
    /^maximum memory usage per Pod is 1Gi, but limit is (2Gi|2147483648)$/,
  );
  expect(
    (await refusal(tools.create(PersistentVolumeClaim, { metadata: { name: "c" }, spec: claimSpec("2Gi") }))).message,
  ).toContain("maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi");

  await tools.edit(LimitRange, range, ({ spec }) => (spec.limits[0].min.cpu = "5m"));
  await tools.eventually(() => admit(tools, { resources: { limits: { cpu: "10m" } } }));
  await tools.remove(LimitRange, range);
  await tools.eventually(async () => expect((await admit(tools)).spec.containers[0].resources).toEqual({}));
});

behaviour("LimitRanges are listed, patched and deleted together", [325], async (tools) => {
  await expectPlainLifecycle(tools, LimitRange, { spec: { limits: [{ type: "Container", max: { cpu: "1" } }] } });
  const upsideDown = { limits: [{ type: "Pod", min: { cpu: "2" }, max: { cpu: "1" } }] };
  expect(
    (await refusal(tools.create(LimitRange, { metadata: { name: "bad" }, spec: upsideDown }))).details.causes,
  ).toMatchObject([{ field: "spec.limits[0].min[cpu]" }]);
});

behaviour("a PriorityClass keeps its value, and gives it to pods", [331], async (tools) => {
  const { namespace: name, create, patch, remove, edit } = tools;
  await expectPlainLifecycle(tools, PriorityClass, { value: 1 });
  await create(PriorityClass, { metadata: { name }, value: 7, preemptionPolicy: "Never" });
  expect((await refusal(patch(PriorityClass, name, { value: 8 }))).code).toBe(422);
  expect((await refusal(edit(PriorityClass, name, (object) => (object.value = 8)))).code).toBe(422);
  expect((await patch(PriorityClass, name, { description: "seven" })).description).toBe("seven");
  expect((await tools.eventually(() => admit(tools, {}, { priorityClassName: name }))).spec).toMatchObject({
    priority: 7,
    preemptionPolicy: "Never",
  });
  expect((await refusal(admit(tools, {}, { priorityClassName: name, priority: 9 }))).code).toBe(403);
  expect((await refusal(admit(tools, {}, { priorityClassName: "none" }))).message).toContain(
    "no PriorityClass with name none was found",
  );
  expect((await refusal(create(PriorityClass, { metadata: { name: "system-mine" }, value: 1 }))).code).toBe(422);
  expect(
    (await refusal(create(PriorityClass, { metadata: { name: `${name}-high` }, value: 1_000_000_001 }))).code,
  ).toBe(422);
  expect((await refusal(remove(PriorityClass, "system-node-critical", { dryRun: ["All"] }))).code).toBe(403);
});

behaviour("RuntimeClasses are listed, patched and deleted together", [302], (tools) =>
  expectPlainLifecycle(tools, RuntimeClass, { handler: "runc" }),
);

behaviour("a pod is refused if its RuntimeClass never existed or was deleted", [298, 299], async (tools) => {
  const { namespace: name } = tools;
  const attempt = () => admit(tools, {}, { runtimeClassName: name });
  const message = `pods "p" is forbidden: pod rejected: RuntimeClass "${name}" not found`;
  expect((await refusal(attempt())).message).toBe(message);
  const scheduling = { nodeSelector: { sandbox: "yes" }, tolerations: [{ key: "sandbox", operator: "Exists" }] };
  await tools.create(RuntimeClass, { metadata: { name }, handler: "runc", scheduling });
  expect((await attempt()).spec).toMatchObject({
    ...scheduling,
    tolerations: expect.arrayContaining(scheduling.tolerations),
  });
  expect((await refusal(admit(tools, {}, { runtimeClassName: name, nodeSelector: { sandbox: "no" } }))).code).toBe(403);
  await tools.remove(RuntimeClass, name);
  expect((await tools.eventually(() => refusal(attempt()))).message).toBe(message);
});

behaviour("a pod is scheduled with its RuntimeClass's overhead, or with none", [300, 301], async (tools) => {
  for (const podFixed of [undefined, { cpu: "10m", memory: "1Mi" }]) {
    const name = `${tools.namespace}-${podFixed ? "heavy" : "light"}`;
    await tools.create(RuntimeClass, { metadata: { name }, handler: "runc", overhead: podFixed && { podFixed } });
    await tools.create(Pod, { metadata: { name }, spec: podSpec({}, { runtimeClassName: name }) });
    expect((await tools.until(Pod, name, ({ spec }) => spec.nodeName)).spec.overhead).toEqual(podFixed);
    expect((await refusal(admit(tools, {}, { runtimeClassName: name, overhead: { cpu: "1m" } }))).code).toBe(403);
  }
});

behaviour(
  "a deleted claim stays until no scheduled pod uses it",
  [],
  async ({ namespace, create, remove, get, untilGone }) => {
    const claim = await create(PersistentVolumeClaim, {
      metadata: { name: "data" },
      spec: claimSpec("1Mi", { storageClassName: "" }),
    });
    expect(claim.metadata.finalizers).toEqual(["kubernetes.io/pvc-protection"]);
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    await create(Pod, { metadata: { name: "user" }, spec: podSpec({}, { volumes, nodeName: namespace }) });
    await remove(PersistentVolumeClaim, claim);
    // Once an unused claim that was deleted later has gone, the first has been looked at too.
    const unused = await create(PersistentVolumeClaim, { metadata: { name: "unused" }, spec: claim.spec });
    await remove(PersistentVolumeClaim, unused);
    await untilGone(PersistentVolumeClaim, unused);
    expect((await get(PersistentVolumeClaim, claim)).metadata.deletionTimestamp).toBeDefined();
    await remove(Pod, "user", { gracePeriodSeconds: 0 });
    await untilGone(PersistentVolumeClaim, claim);
  },
);

behaviour(
  "pods, claims and Ingresses that name no class get the default one",
  [],
  async (tools) => {
    const { namespace: name, create, eventually } = tools;
    const marked = (kind) => ({ name, annotations: { [`${kind}.kubernetes.io/is-default-class`]: "true" } });
    await create(StorageClass, { metadata: marked("storageclass"), provisioner: "example.com/none" });
    await create(IngressClass, { metadata: marked("ingressclass"), spec: { controller: "example.com/none" } });
    await create(PriorityClass, { metadata: { name }, value: 0, globalDefault: true });
    const specOf = async (resource, spec) =>
      (await create(resource, { metadata: { name }, spec }, { dryRun: "All" })).spec;
    await eventually(async () => {
      expect((await specOf(PersistentVolumeClaim, claimSpec("1Mi"))).storageClassName).toBe(name);
      expect(
        (await specOf(Ingress, { defaultBackend: { service: { name: "web", port: { number: 80 } } } }))
          .ingressClassName,
      ).toBe(name);
      expect((await admit(tools)).spec.priorityClassName).toBe(name);
    });
    expect((await specOf(PersistentVolumeClaim, claimSpec("1Mi", { storageClassName: "" }))).storageClassName).toBe("");
    expect(
      (await refusal(create(PriorityClass, { metadata: { name: `${name}-2` }, value: 0, globalDefault: true }))).code,
    ).toBe(403);
  },
  { exclusive: true },
);
