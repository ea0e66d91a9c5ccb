// The API, the controllers and an agent's endpoints in one process. The test plays the node, so no build really runs.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect } from "vitest";
import { startControllers } from "../../src/controllers/index.ts";
import { Namespace, Node, Pod } from "../../src/model/generated/core-v1.ts";
import { Build, BuildConfig } from "../../src/model/generated/openshift-build-v1.ts";
import { RoleBinding } from "../../src/model/generated/rbac-v1.ts";
import { silentLog } from "../../src/model/log.ts";
import { serveStreams } from "../../src/node/streams/server.ts";
import { startTestApi } from "./api.ts";
import { attempt, run } from "./cluster.ts";
import { until } from "./until.ts";

export async function startBuildApi(options?) {
  const server = await startTestApi(options);
  const { client, dir, http, loopEnvironment, authority } = server;
  const settings = { caCert: authority.cert, caKey: authority.key, serviceCidr: "172.30.0.0/16" };
  startControllers(loopEnvironment, { ...settings, without: ["scheduler"] });

  /** What each pod has read from its stdin. It is set when the reading begins. */
  const inputs = new Map();
  const workloads = {
    async attach({ pod }, { stdin }) {
      inputs.set(pod, buffer(stdin));
      await inputs.get(pod);
    },
    log({ pod, container }) {
      const path = join(dir, `${pod}-${container}.log`);
      writeFileSync(path, `2026-01-01T00:00:00.000000000Z stdout F ${container} of ${pod}\n`);
      return { path, ended: Promise.resolve() };
    },
  };
  const credentials = { caCert: http.caCert, ...server.issue("system:node:here", "system:nodes") };
  const Port = await serveStreams({
    settings: { address: "127.0.0.1", port: 0, credentials },
    workloads,
    log: silentLog,
    signal: loopEnvironment.signal,
  });
  const addresses = [{ type: "InternalIP", address: "127.0.0.1" }];
  await client.create(Node, {
    metadata: { name: "here" },
    status: { addresses, daemonEndpoints: { kubeletEndpoint: { Port } } },
  });
  return { ...server, inputs, project: (namespace) => newProject(server, namespace) };
}

/** A project that the user `dev` may edit. */
async function newProject({ api, client, dir, kubeconfig }, namespace) {
  await client.create(Namespace, { metadata: { name: namespace } });
  await client.create(RoleBinding, {
    metadata: { namespace, name: "dev" },
    roleRef: { kind: "ClusterRole", name: "edit" },
    subjects: [{ kind: "User", name: "dev" }],
  });
  const dev = api.clientFor({ name: "dev", groups: ["system:authenticated"] });
  await until(() => dev.list(Build, { namespace }));
  const oc = ["oc", `--kubeconfig=${kubeconfig}`, `--cache-dir=${dir}/cache`, "--as=dev", `--namespace=${namespace}`];
  const get = (resource, name) => client.get(resource, { namespace, name });

  return {
    namespace,
    dev,
    get,
    oc: (...args) => run([...oc, ...args]),
    tryOc: (...args) => attempt([...oc, ...args]),
    config: (name, spec = {}) =>
      dev.create(BuildConfig, {
        metadata: { namespace, name },
        spec: { source: { git: { uri: "https://git.example/app" } }, strategy: { type: "Docker" }, ...spec },
      }),
    start: (name, request = {}) => dev.post(BuildConfig, { namespace, name }, "instantiate", request),
    builds: async () => (await client.list(Build, { namespace })).items.map(({ metadata }) => metadata.name),
    untilStatus: (name, status) => until(async () => expect((await get(Build, name)).status).toMatchObject(status)),

    /** Moves a build's pod on: the container of this number runs. With `report`, it has ended, and the pod too. */
    async advance(name, step, report?) {
      const { metadata, spec } = await until(() => get(Pod, `${name}-build`));
      if (!spec.nodeName) await client.post(Pod, metadata, "binding", { target: { name: "here" } });
      const all = [...spec.initContainers, ...spec.containers].map((container, at) => {
        const done = { terminated: { exitCode: 0 } };
        const ended = {
          terminated: { exitCode: report?.reason ? 1 : 0, message: JSON.stringify({ stages: [], ...report }) },
        };
        const state =
          at < step ? done : at > step ? { waiting: { reason: "PodInitializing" } } : report ? ended : { running: {} };
        return { name: container.name, image: container.image, state };
      });
      const phase = !report ? "Pending" : report.reason ? "Failed" : "Succeeded";
      const status = { phase, initContainerStatuses: all.slice(0, -1), containerStatuses: all.slice(-1) };
      await client.patch(Pod, metadata, { status }, { subresource: "status" });
    },
  };
}
