// The sections that need a local cluster of their own.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { writeFiles } from "../support/builds.ts";
import { startEmptyPool } from "../support/gluster.ts";
import { eventually, testCluster, testNetwork, webDeployment } from "../support/host.ts";
import { writeBusyboxArchive } from "../support/images.ts";
import { exampleIn } from "./pages.ts";
import { newReader, reading } from "./reader.ts";

const AS_ADMINISTRATOR = 'eval "$(underway env)"';
const ROLLOUT = "kubectl rollout status deployment/web";

reading("docs/cli.md#another-scheduler-or-controller-manager", async (at) => {
  const cluster = testCluster();
  // It would make this folder under the machine's /usr.
  const reader = await newReader(cluster, [/^kube-controller-manager /g, "$&--flex-volume-plugin-dir=plugins "]);
  await at(reader).toTheEnd();
  expect(await cluster.status()).toMatchObject({ without: ["scheduler", "controllers"] });
  await cluster.underway("image", "load", await writeBusyboxArchive(cluster.scratch));
  await cluster.apply(webDeployment("web", 1, "hello"));
  await reader.type(ROLLOUT);

  const [{ metadata }] = (await cluster.get("pods", "--show-managed-fields")).items;
  expect(metadata.managedFields.map(({ manager }) => manager)).toContain("kube-controller-manager");
  expect((await cluster.get("-n", "kube-system", "lease/kube-scheduler")).spec.holderIdentity).toBeTruthy();
  const podsCa = "kubectl exec deployment/web -- cat /var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
  expect((await reader.type(podsCa)).trim()).toBe(readFileSync(join(cluster.dir, "ca.crt"), "utf8").trim());
});

reading("docs/cli.md#a-settings-file", async (at) => {
  const ofTheEnvironment = testCluster();
  const reader = await newReader(ofTheEnvironment);
  writeFiles(reader.home, { "cluster.yaml": exampleIn("docs/cli.md#a-settings-file") });
  const dir = join(reader.home, "state");
  const underway = (...args) => ofTheEnvironment.tryUnderway(...args, "--dir", dir);
  const status = async () => JSON.parse((await underway("status", "-o", "json")).stdout);
  onTestFinished(() => underway("delete"));

  await at(reader).through("underway up");
  await eventually(status).toMatchObject({
    state: "ready",
    without: ["scheduler"],
    components: ["server", "node-1", "node-2", "node-3"].map((name) => ({ name })),
  });
  expect(JSON.parse(readFileSync(join(dir, "underway.json"), "utf8")).offline).toBe(true);
  expect(existsSync(ofTheEnvironment.dir)).toBe(false);
  await at(reader).through("underway down");
  expect(await status()).toMatchObject({ state: "stopped" });
});

reading("docs/cluster.md#rolling-restart", async (at) => {
  const cluster = await testCluster().start("--nodes=2");
  const reader = await newReader(cluster);
  await cluster.apply(webDeployment("web", 2, "hello"));
  await reader.type(`${AS_ADMINISTRATOR}; ${ROLLOUT}`);
  const processes = async () => (await cluster.status()).components.map(({ name, pid }) => `${name} ${pid}`);
  const before = await processes();
  const pods = (await cluster.get("pods")).items.map(({ metadata }) => metadata.name);

  expect(await at(reader).through("restart")).toContain("Every node has restarted");
  expect((await processes()).filter((each) => before.includes(each))).toEqual([]);
  await eventually(() => reader.type("kubectl get nodes")).toMatch(/^NAME.*\nnode-1 +Ready .*\nnode-2 +Ready /);
  for (const name of pods)
    await eventually(() => reader.type("kubectl get deletionrecords")).toMatch(new RegExp(`${name}.* RollingRestart`));
  expect(await reader.type(ROLLOUT)).toContain("successfully rolled out");
});

reading("docs/storage.md#the-glusterfs-driver", async (at) => {
  const network = testNetwork();
  const pool = await startEmptyPool(network.path);
  onTestFinished(() => pool.stop());
  for (const { gluster } of pool.servers)
    await eventually(async () =>
      (await gluster("peer", "status")).match(/Peer in Cluster \(Connected\)/g),
    ).toHaveLength(2);
  // With a default route the cluster opens its way out. This one ends at the pool's bridge.
  await network.sh("ip route add default dev pool");
  const cluster = await testCluster({ within: network.within }).start();
  const reader = await newReader(
    cluster,
    [/^gluster /g, `${pool.servers[0].within.join(" ")} gluster `],
    ["/bricks/", "/mnt/"],
    ...pool.servers.map(({ address }, index) => [`10.0.0.${index + 1}`, address]),
  );
  await at(reader).toTheEnd();

  writeFiles(reader.home, { "class.yaml": reader.substituted(exampleIn("docs/storage.md#the-glusterfs-driver")) });
  await reader.type(`${AS_ADMINISTRATOR}; kubectl create -f class.yaml`);
  const web = webDeployment("web", 1, "hello", { volumeMounts: [{ name: "data", mountPath: "/data" }] });
  web.spec.template.spec.volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const spec = {
    storageClassName: "shared",
    accessModes: ["ReadWriteMany"],
    resources: { requests: { storage: "8Mi" } },
  };
  await cluster.apply({ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "data" }, spec }, web);
  await reader.type(ROLLOUT);

  const inPod = (script) => reader.type(`kubectl exec deployment/web -- sh -ec '${script}'`);
  const { volumeName } = (await cluster.get("pvc/data")).spec;
  // The bricks come up one by one, and a write goes only to those that the client has met.
  await eventually(async () => {
    await inPod("rm -f /data/note; echo kept >/data/note; sync /data/note");
    return pool.servers.map(({ brick }) => readFileSync(join(brick, volumeName, "note"), "utf8"));
  }).toEqual(["kept\n", "kept\n", "kept\n"]);
  await eventually(() => inPod("df -k /data")).toMatch(/\s8192\s/);
});
