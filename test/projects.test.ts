// Projects and their constraints, through the real `oc`, as ordinary users. The controllers run; there is no node.
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { controllerClients } from "../src/cluster/controller-clients.ts";
import { deploymentController } from "../src/controllers/deployment/controller.ts";
import { namespaceController } from "../src/controllers/namespace/controller.ts";
import { projectController } from "../src/controllers/project/controller.ts";
import { replicaSetController } from "../src/controllers/replica-set/controller.ts";
import { adoptNamespaces } from "../src/api/resources/core/namespace-ranges.ts";
import { ManualClock } from "../src/model/clock.ts";
import { findCondition } from "../src/model/conditions.ts";
import { Deployment } from "../src/model/generated/apps-v1.ts";
import { Namespace, Pod, Service, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { Build } from "../src/model/generated/openshift-build-v1.ts";
import { Project, ProjectRequest } from "../src/model/generated/openshift-project-v1.ts";
import { SecurityContextConstraints } from "../src/model/generated/openshift-security-v1.ts";
import { RoleBinding } from "../src/model/generated/rbac-v1.ts";
import { ADMITTED_BY, isProject, REQUIRED_CONSTRAINTS, UID_RANGE, UNCONSTRAINED } from "../src/model/projects.ts";
import { runController } from "../src/reconcile/loop.ts";
import { startTestApi } from "./support/api.ts";
import { attempt } from "./support/cluster.ts";
import { until } from "./support/until.ts";

// Only the test moves the clock, so nothing here is helped along by a retry.
const clock = new ManualClock();
const { api, client: admin, dir, kubeconfig, loopEnvironment, overHttp, issue, stop } = await startTestApi({ clock });
afterAll(stop);
const controllers = controllerClients(api.handle, loopEnvironment.signal);
for (const controller of [deploymentController, replicaSetController, projectController, namespaceController])
  runController(controller, { ...loopEnvironment, ...controllers });

const OAUTH = "system:authenticated:oauth";
const clientOf = (name) => api.clientFor({ name, groups: ["system:authenticated", OAUTH] });
const alice = clientOf("alice");

/** Resolves to all that it prints. With no user it is the administrator. */
async function oc(user, line, input = "") {
  const as = user ? ["--as", user, "--as-group", OAUTH] : [];
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(dir, "cache") };
  const { stdout, stderr } = await attempt(["oc", ...as, ...line.split(" ")], { env, input });
  return stdout + stderr;
}

let projects = 0;
async function newProject() {
  const { metadata } = await alice.create(ProjectRequest, { metadata: { name: `project-${++projects}` } });
  return { namespace: metadata.name, uid: parseInt(metadata.annotations[UID_RANGE]) };
}

const podSpec = (container = {}, spec = {}) => ({
  containers: [{ name: "main", image: "app", ...container }],
  ...spec,
});
const pod = (namespace, container?, spec?, metadata?) => ({
  metadata: { namespace, generateName: "pod-", ...metadata },
  spec: podSpec(container, spec),
});
const bind = (namespace, role, subject) =>
  admin.create(RoleBinding, {
    metadata: { namespace, generateName: "grant-" },
    roleRef: { kind: "ClusterRole", name: role },
    subjects: [subject],
  });
const grant = (namespace, name) =>
  bind(namespace, `system:openshift:scc:${name}`, { kind: "ServiceAccount", name: "default" });

describe("projects", () => {
  test("a user makes, sees and deletes a project, of which another sees nothing", async () => {
    expect(await oc("carol", "new-project shop --display-name=Shop --skip-config-write")).toContain('"shop" created');
    expect(await oc("carol", "get projects")).toMatch(/^NAME +DISPLAY NAME +STATUS\nshop +Shop +Active\n$/);
    const [carol, bob] = [clientOf("carol"), clientOf("bob")];
    expect((await carol.list(ServiceAccount, { namespace: "shop" })).items).toHaveLength(3);

    expect((await bob.list(Project)).items).toEqual([]);
    await expect(bob.get(Project, { name: "shop" })).rejects.toThrow("forbidden");
    await expect(bob.list(Pod, { namespace: "shop" })).rejects.toThrow("forbidden");
    await expect(bob.delete(Project, { name: "shop" })).rejects.toThrow("forbidden");
    await expect(bob.create(ProjectRequest, { metadata: { name: "shop" } })).rejects.toThrow("already exists");

    expect(await oc("carol", "delete project shop")).toContain('"shop" deleted');
    await until(async () => expect(await admin.find(Namespace, { name: "shop" })).toBeUndefined());
    await expect(admin.delete(Project, { name: "default" })).rejects.toThrow("may not be deleted");
  });

  test("a request for a reserved or malformed name, or from someone who may not ask, is refused", async () => {
    const request = (name) => alice.create(ProjectRequest, { metadata: { name } });
    await expect(request("openshift-mine")).rejects.toThrow('cannot request a project starting with "openshift-"');
    await expect(request("kube")).rejects.toThrow('with the name "kube"');
    await expect(request("Shop")).rejects.toThrow("metadata.name: Invalid value");
    const stranger = api.clientFor({ name: "robot", groups: ["system:authenticated"] });
    await expect(stranger.list(ProjectRequest)).rejects.toThrow("You may not request a new project");
  });

  test("an owner can change a project's description, and neither its ranges nor its labels", async () => {
    const labels = { "openshift.io/run-level": "0" };
    const annotations = { [UID_RANGE]: "0/10" };
    const { metadata } = await alice.create(ProjectRequest, { metadata: { name: "owned", labels, annotations } });
    expect(Object.keys(metadata.labels)).toEqual(["kubernetes.io/metadata.name"]);
    expect(metadata.annotations[UID_RANGE]).toMatch(/^1\d{9}\/10000$/);
    for (const change of [{ labels }, { annotations }]) {
      await expect(alice.patch(Project, metadata, { metadata: change })).rejects.toThrow("field is immutable");
      await expect(alice.patch(Namespace, metadata, { metadata: change })).rejects.toThrow("forbidden");
    }
    await alice.patch(Project, metadata, { metadata: { annotations: { "openshift.io/description": "Mine" } } });
    expect((await alice.get(Namespace, metadata)).metadata.annotations["openshift.io/description"]).toBe("Mine");
  });

  test("a watch shows a project while the user may see it", async () => {
    const dave = clientOf("dave");
    const { resourceVersion } = (await dave.list(Project)).metadata;
    const events = dave.watch(Project, { resourceVersion })[Symbol.asyncIterator]();
    const next = () => events.next().then(({ value }) => `${value.type} ${value.object.metadata.name}`);
    const first = next();
    await newProject();
    const { namespace } = await newProject();
    const binding = await bind(namespace, "view", { kind: "User", name: "dave" });
    expect(await first).toBe(`ADDED ${namespace}`);
    await admin.delete(RoleBinding, binding.metadata);
    expect(await next()).toBe(`DELETED ${namespace}`);
    await expect(dave.watch(Project, { resourceVersion })[Symbol.asyncIterator]().next()).rejects.toThrow("too old");
  });

  test("an administrator makes a project for someone else", async () => {
    expect(await oc("", "adm new-project gift --admin=erin")).toContain("Created project gift");
    expect(await oc("erin", "projects -q")).toBe("gift\n");
  });

  test("under the upstream profile only projects get ranges, each its own, until there are none left", async () => {
    const { client, stop } = await startTestApi({ profile: "upstream", uidRange: "1000-3999/1000" });
    onTestFinished(stop);
    expect(isProject(await client.create(Namespace, { metadata: { name: "plain" } }))).toBe(false);
    const make = (name) => client.create(name === "a" ? Project : ProjectRequest, { metadata: { name } });
    const made = await Promise.all(["a", "b", "c"].map(make));
    const ranges = made.map(({ metadata }) => metadata.annotations[UID_RANGE]);
    expect(ranges.toSorted()).toEqual(["1000/1000", "2000/1000", "3000/1000"]);
    await expect(make("d")).rejects.toThrow("every block of the uid range 1000-3999/1000 is taken");
  });

  test("a namespace that was stored without ranges gets them, and its pods stay as they were", async () => {
    const { metadata } = await admin.create(Namespace, { metadata: { name: "old" } });
    await api.context.change(Namespace, metadata, (namespace) => delete namespace.metadata.annotations);
    await adoptNamespaces(api.context);
    const adopted = await admin.get(Namespace, metadata);
    expect([isProject(adopted), adopted.metadata.labels[UNCONSTRAINED]]).toEqual([true, "true"]);
  });
});

describe("security context constraints", () => {
  test("a plain pod is confined without a warning, and the administrator's runs as its image says", async () => {
    const { namespace, uid } = await newProject();
    const warnings = [];
    const remote = overHttp({ ...issue("alice"), onWarning: (warning) => warnings.push(warning) });
    const { metadata, spec } = await remote.create(Pod, pod(namespace));
    expect([metadata.annotations[ADMITTED_BY], warnings]).toEqual(["restricted-v2", []]);
    expect(spec.securityContext).toEqual({
      fsGroup: uid,
      seLinuxOptions: { level: expect.stringMatching(/^s0:c\d+,c\d+$/) },
      seccompProfile: { type: "RuntimeDefault" },
    });
    const confined = {
      runAsUser: uid,
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
    };
    expect(spec.containers[0].securityContext).toEqual(confined);

    const debug = (securityContext?) => {
      const ephemeralContainers = [{ name: "debug", image: "tools", securityContext }];
      return controllers.client.patch(
        Pod,
        metadata,
        { spec: { ephemeralContainers } },
        { subresource: "ephemeralcontainers" },
      );
    };
    await expect(debug({ runAsUser: 0 })).rejects.toThrow(".ephemeralContainers[0].runAsUser: Invalid value: 0");
    expect((await debug()).spec.ephemeralContainers[0].securityContext).toEqual(confined);

    const own = await admin.create(Pod, pod(namespace));
    expect(own.metadata.annotations[ADMITTED_BY]).toBe("anyuid");
    expect(own.spec.containers[0].securityContext).toEqual({ capabilities: { drop: ["MKNOD"] } });
    expect((await admin.create(Pod, pod("default"))).metadata.annotations).toBeUndefined();
  });

  test.each([
    [{ securityContext: { runAsUser: 0 } }, {}, ".containers[0].runAsUser: Invalid value: 0", "anyuid"],
    [{}, { securityContext: { fsGroup: 5 } }, ".spec.securityContext.fsGroup: Invalid value: 5", "nonroot-v2"],
    [{ securityContext: { privileged: true } }, {}, "Privileged containers are not allowed", "privileged"],
    [
      { securityContext: { capabilities: { add: ["NET_ADMIN"] } } },
      {},
      '"NET_ADMIN": capability may not',
      "privileged",
    ],
    [{ securityContext: { allowPrivilegeEscalation: true } }, {}, "privilege escalation", "restricted"],
    [{ securityContext: { seccompProfile: { type: "Unconfined" } } }, {}, "one of: runtime/default", "privileged"],
    [{ ports: [{ containerPort: 80, hostPort: 80 }] }, {}, "Host ports are not allowed", "hostnetwork-v2"],
    [{}, { hostNetwork: true }, "Host network is not allowed", "hostnetwork-v2"],
    [{}, { hostPID: true }, "Host PID is not allowed", "hostaccess"],
    [{}, { volumes: [{ name: "v", hostPath: { path: "/" } }] }, "hostPath volumes are not", "hostmount-anyuid"],
    [{}, { securityContext: { sysctls: [{ name: "kernel.msgmax", value: "1" }] } }, "unsafe sysctl", "privileged"],
  ])("%j %j is refused with %s until %s is granted", async (container, spec, fault, least) => {
    const { namespace } = await newProject();
    const { message } = await alice.create(Pod, pod(namespace, container, spec)).catch((error) => error);
    expect(message).toContain(fault);
    expect(message).toContain(`oc adm policy add-scc-to-user ${least} -z default -n ${namespace}`);
    await grant(namespace, least);
    expect((await alice.create(Pod, pod(namespace, container, spec))).metadata.annotations[ADMITTED_BY]).toBe(least);
  });

  test("a Deployment with a fixed uid is warned of, says why it waits, and moves as soon as it is granted", async () => {
    const { namespace, uid } = await newProject();
    const [metadata, labels] = [{ namespace, name: "web" }, { app: "web" }];
    const template = { metadata: { labels }, spec: podSpec({ securityContext: { runAsUser: 1001 } }) };
    const manifest = {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { selector: { matchLabels: labels }, template },
    };
    const fault = `.containers[0].runAsUser: Invalid value: 1001: must be in the ranges: [${uid}, ${uid + 9999}]`;
    const warnings = [];
    await overHttp({ onWarning: (warning) => warnings.push(warning) }).create(Deployment, manifest);
    expect(warnings).toEqual([expect.stringContaining(fault)]);
    await until(async () => {
      clock.advance(500);
      const { status } = await alice.get(Deployment, metadata);
      expect(findCondition(status?.conditions, "Waiting")?.message).toContain(fault);
    });
    const review = (line) => oc("alice", `policy ${line} -n ${namespace} -f -`, JSON.stringify(manifest));
    expect(await review("scc-subject-review")).toMatch(/Deployment\/web +<none>/);

    await oc("", `adm policy add-scc-to-user nonroot-v2 -z default -n ${namespace}`);
    await until(async () => expect((await alice.list(Pod, { namespace })).items).toHaveLength(1));
    expect(await review("scc-subject-review -z default")).toMatch(/Deployment\/web +nonroot-v2/);
    expect(await review("scc-review")).toMatch(/Deployment\/web +default +nonroot-v2/);
  });

  test("constraints are granted by their own list of users too, and a pod can require one", async () => {
    const { namespace } = await newProject();
    const { metadata: _, ...restricted } = await admin.get(SecurityContextConstraints, { name: "restricted-v2" });
    const fixed = { ...restricted, metadata: { name: "fixed" }, priority: 5, runAsUser: { type: "MustRunAs" } };
    await expect(admin.create(SecurityContextConstraints, fixed)).rejects.toThrow("runAsUser.uid: Required");
    const users = [`system:serviceaccount:${namespace}:default`];
    await admin.create(SecurityContextConstraints, { ...fixed, users, runAsUser: { type: "MustRunAs", uid: 7 } });
    expect((await alice.create(Pod, pod(namespace))).spec.containers[0].securityContext.runAsUser).toBe(7);

    const requiring = (name) =>
      alice.create(Pod, pod(namespace, {}, {}, { annotations: { [REQUIRED_CONSTRAINTS]: name } }));
    expect((await requiring("restricted-v2")).metadata.annotations[ADMITTED_BY]).toBe("restricted-v2");
    await expect(requiring("anyuid")).rejects.toThrow("required provider anyuid: not usable by user or serviceaccount");
    await expect(requiring("absent")).rejects.toThrow("required provider absent: does not exist");
  });

  test("only the build controller makes build pods, and a user can neither change nor enter one", async () => {
    const { namespace } = await newProject();
    const securityContext = { runAsUser: 0, capabilities: { add: ["SYS_ADMIN"] } };
    const draft = pod(namespace, { securityContext }, { hostUsers: false, serviceAccountName: "builder" });
    for (const client of [alice, controllers.client])
      await expect(client.create(Pod, draft)).rejects.toThrow("unable to validate against any");
    const builder = controllers.actors.get(Build);
    await expect(builder.create(Pod, pod(namespace, { securityContext }))).rejects.toThrow("Host Users must be");

    const { metadata } = await builder.create(Pod, draft);
    const swap = { spec: { containers: [{ name: "main", image: "mine" }] } };
    await expect(alice.patch(Pod, metadata, swap, { type: "strategic" })).rejects.toThrow("unable to validate");
    const exec = alice.request({ method: "POST", path: `/api/v1/namespaces/${namespace}/pods/${metadata.name}/exec` });
    await expect(exec).rejects.toThrow("the pod's security context exceeds your permissions");
    await controllers.client.patch(Pod, metadata, { metadata: { labels: { adopted: "yes" } } });
  });
});

test("a project's owner can keep or drop a Service's external IP, and only an administrator can add one", async () => {
  const { namespace } = await newProject();
  const metadata = { namespace, name: "resolver" };
  const draft = { metadata, spec: { ports: [{ port: 53 }], externalIPs: ["192.0.2.1"] } };
  await expect(alice.create(Service, draft)).rejects.toThrow("service/externalips in network.openshift.io may add");
  await admin.create(Service, draft);

  const change = (spec) => alice.patch(Service, metadata, { spec });
  await change({ selector: { app: "resolver" } });
  await expect(change({ externalIPs: ["192.0.2.1", "192.0.2.2"] })).rejects.toThrow("may add 192.0.2.2");
  expect((await change({ externalIPs: null })).spec.externalIPs).toBeUndefined();
});
