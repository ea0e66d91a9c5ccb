// Stock kubectl's everyday commands.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Node, Pod, ReplicationController, Service } from "../../src/model/generated/core-v1.ts";
import { EndpointSlice } from "../../src/model/generated/discovery-v1.ts";
import { isPodFinished, isPodReady } from "../../src/model/pod.ts";
import { behaviour, BUSYBOX, IDLE, podSpec } from "../support/behaviour.ts";
import { startProgram } from "../support/programs.ts";
import { NOWHERE, template, untilPods, workload } from "../support/workloads.ts";

const ABSENT_IMAGE = "localhost/absent:2";

const manifest = ({ group, version, kind }, object) =>
  JSON.stringify({ apiVersion: group ? `${group}/${version}` : version, kind, ...object });

/** A container that prepares /tmp with a script, and serves it on port 8080. */
const serving = (script) => ({
  command: ["sh", "-c", `cd /tmp; ${script}; trap 'exit 0' TERM; httpd -f -p 8080 & wait`],
  ports: [{ name: "http", containerPort: 8080 }],
  readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
});

function createWebController(t, replicas) {
  const spec = { replicas, template: template("web", serving("hostname > index.html")) };
  return t.kubectl("create", "-f", "-", {
    input: manifest(ReplicationController, { metadata: { name: "web" }, spec }),
  });
}

behaviour("kubectl reports the server's version, groups and address", [168, 169, 178], async (t) => {
  expect((await t.kubectl("api-versions")).split("\n")).toEqual(expect.arrayContaining(["v1", "apps/v1"]));
  expect(await t.kubectl("cluster-info")).toMatch(/Kubernetes control plane.* is running at .*https:/);
  expect(await t.kubectl("version")).toMatch(
    /^Client Version: v1\.\d+.*\nKustomize Version: .+\nServer Version: v1\.34\./,
  );
});

behaviour("kubectl proxy serves the API on a free port and on a Unix socket", [179, 180], async (t) => {
  const dir = mkdtempSync(join(tmpdir(), "kubectl-proxy-"));
  t.cleanUp(() => rmSync(dir, { recursive: true }));
  async function startProxy(flag) {
    const proxy = startProgram(["kubectl", "proxy", flag]);
    t.cleanUp(proxy.stop);
    await t.eventually(() => expect(proxy.output).toMatch(/Starting to serve on .+\n/));
    return /Starting to serve on (.+)/.exec(proxy.output)[1];
  }
  const [address, socket] = await Promise.all([startProxy("--port=0"), startProxy(`--unix-socket=${dir}/socket`)]);
  for (const target of [[`http://${address}/api/`], ["--unix-socket", socket, "http://localhost/api/"]]) {
    const answer = JSON.parse(await t.run("curl", ["-sSf", ...target]));
    expect(answer).toMatchObject({ kind: "APIVersions", versions: ["v1"] });
  }
});

behaviour("kubectl run makes a bare pod that runs once, and kubectl delete removes it", [176], async (t) => {
  await t.kubectl("run", "once", `--image=${BUSYBOX}`, "--restart=Never", "--", "echo", "ran");
  const { spec, status } = await t.until(Pod, "once", isPodFinished);
  expect([spec.restartPolicy, spec.containers[0].image, status.phase]).toEqual(["Never", BUSYBOX, "Succeeded"]);
  expect(await t.kubectl("logs", "once")).toBe("ran\n");
  await t.kubectl("delete", "pod", "once");
  expect(await t.kubectl("get", "pods", "-o", "name")).toBe("");
});

behaviour("kubectl labels a pod, and replaces its image for real or as a dry run", [173, 175, 177], async (t) => {
  await t.create(Pod, { metadata: { name: "solo" }, spec: podSpec({ imagePullPolicy: "Never" }) });
  await t.untilReady("solo");
  const labelColumn = async () =>
    (await t.kubectl("get", "pod", "solo", "-L", "tier", "--no-headers")).trim().split(/ +/)[5];
  await t.kubectl("label", "pod", "solo", "tier=gold");
  expect(await labelColumn()).toBe("gold");
  await t.kubectl("label", "pod", "solo", "tier-");
  expect(await labelColumn()).toBeUndefined();

  const image = async () => (await t.get(Pod, "solo")).spec.containers[0].image;
  const pod = JSON.parse(await t.kubectl("get", "pod", "solo", "-o", "json"));
  delete pod.metadata.resourceVersion;
  pod.spec.containers[0].image = ABSENT_IMAGE;
  const replace = (...flags) =>
    t.kubectl("replace", "-f", "-", "-o", "jsonpath={.spec.containers[0].image}", ...flags, {
      input: JSON.stringify(pod),
    });
  expect(await replace("--dry-run=server")).toBe(ABSENT_IMAGE);
  expect(await image()).toBe(BUSYBOX);
  await replace();
  expect(await image()).toBe(ABSENT_IMAGE);
});

behaviour("kubectl diff shows what applying a Deployment would change, and changes nothing", [171], async (t) => {
  const withImage = (image) => ({
    input: manifest(Deployment, workload("web", 0, { template: template("web", { image, command: IDLE }, NOWHERE) })),
  });
  await t.kubectl("apply", "-f", "-", withImage(BUSYBOX));
  await t.until(Deployment, "web", ({ status }) =>
    status.conditions?.some(({ reason }) => reason === "NewReplicaSetAvailable"),
  );
  expect(await t.kubectl("diff", "-f", "-", withImage(BUSYBOX))).toBe("");
  const { code, stdout } = await t.kubectl("diff", "-f", "-", withImage(ABSENT_IMAGE)).catch((error) => error);
  expect(code).toBe(1);
  expect(stdout).toMatch(new RegExp(`^- +image: ${BUSYBOX}\n\\+ +image: ${ABSENT_IMAGE}$`, "m"));
  expect((await t.get(Deployment, "web")).spec.template.spec.containers[0].image).toBe(BUSYBOX);
});

behaviour("kubectl creates, scales and deletes a replication controller whose pods serve", [181, 182], async (t) => {
  async function expectServing(count) {
    for (const { metadata } of await untilPods(t, "web", count, isPodReady)) {
      const path = `/api/v1/namespaces/${t.namespace}/pods/${metadata.name}:8080/proxy/`;
      expect(await t.kubectl("get", "--raw", path)).toBe(`${metadata.name}\n`);
    }
  }
  await createWebController(t, 2);
  await expectServing(2);
  for (const count of [1, 2]) {
    await t.kubectl("scale", "rc", "web", `--replicas=${count}`, "--timeout=150s");
    await expectServing(count);
  }
  await t.kubectl("delete", "rc", "web");
  expect(await t.kubectl("get", "rc", "-o", "name")).toBe("");
  await t.untilList(Pod, {}, (pods) => pods.length === 0);
});

behaviour("kubectl exposes, patches and describes a replication controller's parts", [170, 172, 174], async (t) => {
  await createWebController(t, 1);
  const [{ metadata, spec, status }] = await untilPods(t, "web", 1, isPodReady);

  await t.kubectl("expose", "rc", "web", "--name=first", "--port=1234", "--target-port=8080");
  await t.kubectl("expose", "service", "first", "--name=second", "--port=2345", "--target-port=8080");
  for (const [name, port] of Object.entries({ first: 1234, second: 2345 })) {
    expect((await t.get(Service, name)).spec).toMatchObject({
      selector: { app: "web" },
      ports: [{ port, targetPort: 8080 }],
    });
    const leadsToPod = ({ endpoints, ports }) =>
      endpoints?.[0]?.addresses[0] === status.podIP && ports[0].port === 8080;
    await t.untilList(EndpointSlice, { labelSelector: `kubernetes.io/service-name=${name}` }, (all) =>
      all.some(leadsToPod),
    );
  }

  await t.kubectl("patch", "pod", metadata.name, "-p", '{"metadata":{"annotations":{"checked":"yes"}}}');
  expect((await t.get(Pod, metadata.name)).metadata.annotations).toMatchObject({ checked: "yes" });

  const { nodeInfo } = (await t.get(Node, spec.nodeName)).status;
  const descriptions = {
    [`pod/${metadata.name}`]: [
      `Node: ${spec.nodeName}/${status.hostIP}`,
      "Labels: app=web",
      "Status: Running",
      `IP: ${status.podIP}`,
      "Controlled By: ReplicationController/web",
      `Image: ${BUSYBOX}`,
      "State: Running",
      "QoS Class: BestEffort",
    ],
    "rc/web": [
      "Selector: app=web",
      "Replicas: 1 current / 1 desired",
      "Pods Status: 1 Running / 0 Waiting",
      `Created pod: ${metadata.name}`,
    ],
    "service/first": [
      "Type: ClusterIP",
      "Port: <unset> 1234/TCP",
      `Endpoints: ${status.podIP}:8080`,
      "Session Affinity: None",
    ],
    [`node/${spec.nodeName}`]: [
      "Ready True",
      `InternalIP: ${status.hostIP}`,
      "Capacity: cpu:",
      `Kernel Version: ${nodeInfo.kernelVersion}`,
      "Kubelet Version: v1.34.",
      `${t.namespace} ${metadata.name}`,
    ],
    [`namespace/${t.namespace}`]: [`kubernetes.io/metadata.name=${t.namespace}`, "Status: Active"],
  };
  for (const [object, facts] of Object.entries(descriptions)) {
    await t.eventually(async () => {
      const text = (await t.kubectl("describe", object)).replaceAll(/\s+/g, " ");
      for (const fact of facts) expect(text).toContain(fact);
    });
  }
});

behaviour(
  "a two-tier application that kubectl creates keeps an entry, and goes when it is deleted",
  [167],
  async (t) => {
    const cgi = (script) =>
      serving(`mkdir cgi-bin; printf '#!/bin/sh\\necho\\n%s\\n' '${script}' > cgi-bin/book; chmod +x cgi-bin/book`);
    // The front finds the store by its Service's variables, because the peer has no cluster DNS.
    const tiers = {
      store: cgi('[ -z "$QUERY_STRING" ] || echo "$QUERY_STRING" > /tmp/entry; cat /tmp/entry'),
      front: cgi('timeout 5 wget -qO- "http://$STORE_SERVICE_HOST/cgi-bin/book?$QUERY_STRING"'),
    };
    const input = Object.entries(tiers)
      .flatMap(([name, container]) => [
        manifest(Service, {
          metadata: { name },
          spec: { selector: { app: name }, ports: [{ port: 80, targetPort: "http" }] },
        }),
        manifest(Deployment, workload(name, 1, { template: template(name, container) })),
      ])
      .join("\n");
    await t.kubectl("create", "-f", "-", { input });
    await t.kubectl("wait", "deployment", "--all", "--for=condition=Available", "--timeout=170s");

    const ask = (name, query = "") =>
      t.kubectl("get", "--raw", `/api/v1/namespaces/${t.namespace}/services/${name}:80/proxy/cgi-bin/book${query}`);
    await t.eventually(async () => expect(await ask("front", "?guest=first")).toBe("guest=first\n"));
    expect([await ask("front"), await ask("store")]).toEqual(["guest=first\n", "guest=first\n"]);

    await t.kubectl("delete", "-f", "-", { input });
    expect(await t.kubectl("get", "deployments,services", "-o", "name")).toBe("");
    await t.untilList(Pod, {}, (pods) => pods.length === 0);
  },
);
