// The pages on several machines, with a reader at each.
import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { clientUrl, startEtcdMembers } from "../support/etcd-members.ts";
import { eventually, webDeployment } from "../support/host.ts";
import { testHosts, untilReady } from "../support/hosts.ts";
import { upstreamBeside } from "../support/upstream-control-plane.ts";
import { newReader, reading } from "./reader.ts";

async function machines(...names) {
  const hosts = testHosts();
  for (const name of names) await hosts.add(name);
  return hosts.all;
}

/** Runs a pod on the node, and looks into it through the server. Resolves to the pod. */
async function expectToRunPods(server, node, ...flags) {
  await node.loadBusybox();
  await server.kubectl(...flags, "create", "-f", "-", { input: JSON.stringify(webDeployment("web", 1, "hello")) });
  const pods = async () => (await server.get(...flags, "pods")).items;
  await eventually(pods).toMatchObject([{ spec: { nodeName: node.name }, status: { phase: "Running" } }]);
  await eventually(() => server.kubectl(...flags, "exec", "deployment/web", "--", "cat", "/tmp/index.html")).toBe(
    "hello\n",
  );
  return (await pods())[0];
}

/** Has the files that the page names for etcd. */
async function readerWith({ ca, cert, key }, host, ...substitutions) {
  const reader = await newReader(host, ...substitutions);
  for (const [name, file] of Object.entries({ ca, client: cert, "client-key": key }))
    copyFileSync(file, join(reader.home, `${name}.pem`));
  return reader;
}

reading("docs/machines.md#several-machines", async (at) => {
  const [control, worker] = await machines("control", "worker");
  const [token] = /^\w+\.\w+\.\w+$/m.exec(await at(await newReader(control)).through("token create"));
  const atWorker = at(await newReader(worker, ["192.0.2.10", control.address], ["TOKEN", token]));
  expect(await atWorker.through("underway agent")).toContain("The node worker is ready");
  await expectToRunPods(control, worker);
  expect(await worker.kubectl("--kubeconfig", control.kubeconfig, "get", "nodes", "-o", "name")).toBe("node/worker\n");
});

reading("docs/machines.md#systemd", async (at) => {
  const [control, worker] = await machines("control", "worker");
  await control.start("server");
  const token = (await control.underway("token", "create")).trim();
  // With --root, systemctl only makes links, and never speaks to the systemd of the machine that runs the tests.
  const reader = await newReader(worker, ["systemctl enable --now", "systemctl --root=/ enable"]);
  await reader.type("mkdir etc work && mount -t overlay -o lowerdir=/etc,upperdir=$PWD/etc,workdir=$PWD/work etc /etc");
  await reader.type(
    `mkdir -p /etc/underway && printf '%s\\n' UNDERWAY_SERVER=${control.url} UNDERWAY_TOKEN=${token} >/etc/underway/agent.env`,
  );
  await at(reader).toTheEnd();

  const enabled = "/etc/systemd/system/multi-user.target.wants/underway-agent.service";
  expect(await reader.type(`systemd-analyze verify ${enabled}`)).not.toContain("underway-");
  const unit = await reader.type(`cat ${enabled}`);
  const setting = (name) => new RegExp(`^${name}=-?(.*)`, "m").exec(unit)[1];
  // As systemd would start it: in /, with its own PATH and the variables of the file.
  const start = `env -i -C / PATH="$(systemd-path search-binaries-default)" $(cat ${setting("EnvironmentFile")}) ${setting("ExecStart")}`;
  await untilReady(reader.start(start), start);
  await expectToRunPods(control, worker);
});

reading("docs/machines.md#on-upstreams-control-plane", async (at) => {
  const [host] = await machines("upstream");
  const { adminKubeconfig, nodeKubeconfig, hostAddress } = await upstreamBeside(host);
  // The agent takes the address of the default route's link. This one ends at the peer.
  await host.sh("ip route add default dev eth1");
  const reader = await newReader(host, ["NAME", host.name], ["FILE", nodeKubeconfig]);
  await reader.type(`export KUBECONFIG=${adminKubeconfig}`);
  await at(reader).through("clusterrolebinding");
  // Upstream learns of a binding some time after it has stored it.
  await eventually(() => host.kubectl("--kubeconfig", nodeKubeconfig, "get", "servicecidrs")).toContain("kubernetes");
  await at(reader).through("underway agent");
  const { status } = await expectToRunPods(host, host, "--kubeconfig", adminKubeconfig);
  expect(status).toMatchObject({ hostIP: hostAddress, podIP: expect.stringMatching(/^10\.244\.7\./) });
});

reading("docs/high-availability.md#high-availability", async (at) => {
  const servers = await machines("one", "two", "three");
  const tls = await startEtcdMembers(servers);
  const addresses = servers.map(({ address }, index) => [`192.0.2.${index + 1}`, address]);
  const readers = await Promise.all(servers.map((server) => readerWith(tls, server, ...addresses)));
  await at(...readers).toTheEnd();

  const listed = async (server) => (await server.get("endpoints/kubernetes")).subsets[0].addresses.map(({ ip }) => ip);
  for (const server of servers) await eventually(() => listed(server)).toEqual(servers.map(({ address }) => address));
  await eventually(() => servers[0].kubectl("-n", "kube-system", "get", "leases")).toContain("underway-controllers");

  const [lost, writer, witness] = servers;
  await lost.underway("down");
  await lost.etcd.stop();
  const note = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "note" }, data: { written: "after the loss" } };
  await eventually(() => writer.apply(note)).toContain("configmap/note");
  await eventually(() => witness.get("configmap/note")).toMatchObject(note);
});

reading("docs/high-availability.md#from-sqlite-to-etcd", async (at) => {
  const [control, worker, member] = await machines("control", "worker", "etcd");
  const [tls] = await Promise.all([startEtcdMembers([member]), control.start("server")]);
  await worker.join(control);
  const { metadata, status } = await expectToRunPods(control, worker);

  const reader = await readerWith(tls, control, ["URLS", clientUrl(member)]);
  expect(await at(reader).through("migrate")).toContain("Moved and verified");
  await at(reader).through("underway server");
  const stored = (name) => existsSync(join(control.dir, "store", name));
  expect(["cluster.db", "cluster.db.migrated"].filter(stored)).toEqual(["cluster.db.migrated"]);
  await eventually(() => control.kubectl("exec", metadata.name, "--", "hostname")).toBe(`${metadata.name}\n`);
  expect(await control.get("pod", metadata.name)).toMatchObject({
    metadata: { uid: metadata.uid },
    status: { containerStatuses: [{ containerID: status.containerStatuses[0].containerID, restartCount: 0 }] },
  });
  // The agent follows the new store too.
  await control.kubectl("scale", "deployment/web", "--replicas=2");
  await eventually(async () => (await control.get("deployment/web")).status.readyReplicas).toBe(2);
});
