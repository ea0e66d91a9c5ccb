// What a pod waits for on its node, and that it goes on when that arrives.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { newCluster } from "../support/cluster.ts";
import { BUSYBOX, busyboxImage, writeBusyboxArchive } from "../support/images.ts";
import { eventually } from "../support/poll.ts";
import { startRegistry } from "../support/registry.ts";

let cluster;
beforeAll(async () => void (await (cluster = newCluster()).start()));
afterAll(() => cluster.dispose());

function podWith(name, volume, container = {}) {
  const command = ["sh", "-c", "trap 'exit 0' TERM; sleep 3600 & wait"];
  const volumeMounts = [{ name: "v", mountPath: "/v", readOnly: true }];
  const containers = [{ name: "main", image: BUSYBOX, command, volumeMounts, ...container }];
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name },
    spec: { containers, volumes: [{ name: "v", ...volume }] },
  };
}

const untilReady = (name) => cluster.kubectl("wait", "--timeout=120s", "--for=condition=Ready", `pod/${name}`);
const waitOf = async (name) =>
  (await cluster.get("pod", name)).status.conditions?.find(({ type }) => type === "Waiting");

test("an untyped host path under /etc is awaited and never made", async () => {
  const path = "/etc/awaited-by-a-pod";
  await cluster.apply(podWith("reader", { hostPath: { path } }));
  await eventually(() => waitOf("reader")).toMatchObject({
    reason: "HostPathMissing",
    message: expect.stringContaining(path),
  });
  await cluster.apply(podWith("maker", { hostPath: { path, type: "FileOrCreate" } }));
  await untilReady("reader");
  await cluster.kubectl("exec", "reader", "--", "test", "-f", "/v");
  expect(existsSync(path), "the node's /etc is its own").toBe(false);
});

test("another missing untyped path that is only read gets a stand-in and a warning", async () => {
  const path = join(cluster.scratch, "logs");
  await cluster.apply(podWith("logger", { hostPath: { path } }));
  await untilReady("logger");
  expect(existsSync(path)).toBe(false);
  await eventually(() => cluster.kubectl("events", "--for=pod/logger", "--types=Warning")).toContain(
    "directory of its own",
  );
});

test("a pod starts when its file appears on the host, and when its image is loaded", async () => {
  const [path, image] = [join(cluster.scratch, "late"), "localhost/late:1"];
  await cluster.apply(podWith("late", { hostPath: { path, type: "File" } }, { image, imagePullPolicy: "Never" }));
  await eventually(() => waitOf("late")).toMatchObject({ reason: "HostPathMissing" });
  writeFileSync(path, "here");
  await eventually(() => waitOf("late")).toMatchObject({ reason: "ErrImageNeverPull" });
  await cluster.underway("image", "load", await writeBusyboxArchive(cluster.scratch, [busyboxImage(image)]));
  await untilReady("late");
  expect(await cluster.kubectl("exec", "late", "--", "cat", "/v")).toBe("here");
});

test("a pod's image comes from a registry with a password and a private CA", async () => {
  const registry = await startRegistry({ tls: true });
  onTestFinished(registry.stop);
  const { name, digest } = await registry.push(busyboxImage("app:1", { files: [{ name: "bin/.wh.vi" }] }));
  writeFileSync(join(cluster.dir, "registries.yaml"), `registries:\n  ${registry.host}: {caFile: ${registry.caFile}}`);
  const pod = podWith("pulled", { emptyDir: {} }, { image: name });
  pod.spec.imagePullSecrets = [{ name: "pull" }];
  await cluster.apply({ apiVersion: "v1", kind: "Secret", ...registry.pullSecret() }, pod);
  await untilReady("pulled");
  expect((await cluster.get("pod", "pulled")).status.containerStatuses[0].imageID).toBe(
    `${registry.host}/app@${digest}`,
  );
  await cluster.kubectl("exec", "pulled", "--", "test", "!", "-e", "/bin/vi");
});
