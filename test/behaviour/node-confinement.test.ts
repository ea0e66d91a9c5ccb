import { expect } from "vitest";
import { Lease } from "../../src/model/generated/coordination-v1.ts";
import { ConfigMap, Node, Pod, Secret, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { actingAs } from "../support/access.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";

const expectForbidden = async (request) => expect((await refusal(request)).code).toBe(403);

/** Two pods on two nodes that do not exist, each with a Secret of its name, and a client for the first node. */
async function twoNodes(tools) {
  const { namespace, create, cleanUp, remove } = tools;
  const [mine, theirs] = await Promise.all(
    ["mine", "theirs"].map(async (name) => {
      await create(Secret, { metadata: { name } });
      const spec = podSpec(
        { envFrom: [{ secretRef: { name } }] },
        { nodeName: `${namespace}-${name}`, terminationGracePeriodSeconds: 0 },
      );
      const pod = await create(Pod, { metadata: { name }, spec });
      cleanUp(() => remove(Pod, pod, { gracePeriodSeconds: 0 }).catch(() => {}));
      return pod;
    }),
  );
  const node = actingAs(tools, `system:node:${mine.spec.nodeName}`, "system:nodes");
  await tools.eventually(() => node.get(Secret, mine.metadata));
  return { mine, theirs, node };
}

behaviour("a node reads only its own pods and what they use", [], async (tools) => {
  const { namespace } = tools;
  const { mine, theirs, node } = await twoNodes(tools);
  await node.get(ConfigMap, { namespace, name: "kube-root-ca.crt" });
  expect((await node.list(Secret, { namespace, fieldSelector: "metadata.name=mine" })).items).toHaveLength(1);
  expect((await refusal(node.get(Secret, theirs.metadata))).message).toContain(
    `no relationship found between node '${mine.spec.nodeName}' and this object`,
  );
  await expectForbidden(node.list(Secret, { namespace }));
  await expectForbidden(node.list(Secret, { fieldSelector: "metadata.name=mine" }));
  await expectForbidden(node.patch(Secret, mine.metadata, {}));

  const podsOn = (pod) => node.list(Pod, { fieldSelector: `spec.nodeName=${pod.spec.nodeName}` });
  expect((await podsOn(mine)).items.map(({ metadata }) => metadata.name)).toEqual(["mine"]);
  await expectForbidden(podsOn(theirs));
  await expectForbidden(node.list(Pod));
  await expectForbidden(node.get(Pod, theirs.metadata));

  await tools.remove(Pod, mine);
  await tools.eventually(() => expectForbidden(node.get(Secret, mine.metadata)));
});

behaviour("a node changes only its own pods, and gets tokens only for them", [], async (tools) => {
  const { namespace } = tools;
  const { mine, theirs, node } = await twoNodes(tools);
  const report = (pod, change = { status: { message: "here" } }) =>
    node.patch(Pod, pod.metadata, change, { subresource: "status" });
  const token = (pod, audiences) =>
    node.post(ServiceAccount, { namespace, name: "default" }, "token", {
      apiVersion: "authentication.k8s.io/v1",
      kind: "TokenRequest",
      spec: {
        audiences,
        boundObjectRef: pod && { apiVersion: "v1", kind: "Pod", name: pod.metadata.name, uid: pod.metadata.uid },
      },
    });
  expect((await report(mine)).status.message).toBe("here");
  expect((await tools.eventually(() => token(mine))).status.token).toMatch(/^ey/);

  await expectForbidden(report(theirs));
  await expectForbidden(report(mine, { metadata: { labels: { app: "web" } } }));
  await expectForbidden(token(theirs));
  await expectForbidden(token());
  await expectForbidden(token(mine, ["vault"]));
  await expectForbidden(node.delete(Pod, theirs.metadata));
  await expectForbidden(
    node.post(Pod, theirs.metadata, "eviction", {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { namespace, name: "theirs" },
    }),
  );
  await expectForbidden(
    node.create(Pod, { metadata: { namespace, name: "new" }, spec: podSpec({}, { nodeName: mine.spec.nodeName }) }),
  );
  await node.delete(Pod, mine.metadata);
});

behaviour("a node registers only itself, and not with an administrator's labels", [], async (tools) => {
  const name = tools.namespace;
  const node = actingAs(tools, `system:node:${name}`, "system:nodes");
  const register = (metadata) => node.create(Node, { metadata }, { dryRun: "All" });
  const renew = (metadata) =>
    node.create(Lease, { metadata: { namespace: "kube-node-lease", ...metadata } }, { dryRun: "All" });
  await register({
    name,
    labels: { "kubernetes.io/hostname": name, "node.kubernetes.io/kind": "a", "example.com/rack": "1" },
  });
  await renew({ name });
  await expectForbidden(register({ name: "other" }));
  await expectForbidden(register({ name, labels: { "node-restriction.kubernetes.io/secure": "true" } }));
  await expectForbidden(register({ name, labels: { "node-role.kubernetes.io/control-plane": "" } }));
  await expectForbidden(renew({ name: "other" }));
  await expectForbidden(renew({ name, namespace: "default" }));
  const [real] = (await tools.client.list(Node)).items;
  await expectForbidden(node.patch(Node, real.metadata, { spec: { unschedulable: true } }, { dryRun: "All" }));
  const itself = actingAs(tools, `system:node:${real.metadata.name}`, "system:nodes");
  await expectForbidden(
    itself.patch(Node, real.metadata, { spec: { taints: [{ key: "a", effect: "NoSchedule" }] } }, { dryRun: "All" }),
  );
});
