import { expect, test } from "vitest";
import { loopDevicesOf, MARIADB, mariadbImage, readyPods, startWriter, withClaim } from "../support/block-volumes.ts";
import { eventually, testCluster } from "../support/host.ts";
import { writeBusyboxArchive } from "../support/images.ts";
import { expectDeleteToLeaveNothing, inTime } from "../support/node-loss.ts";

const CONNECTION = ["--no-defaults", "--socket=/tmp/socket"];
const database = {
  image: MARIADB,
  command: ["mariadbd", ...CONNECTION, "--datadir=/data", "--skip-grant-tables", "--skip-networking"],
  args: ["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=16M"],
  securityContext: { runAsUser: 1000 },
  startupProbe: { exec: { command: ["test", "-S", "/tmp/socket"] }, periodSeconds: 1, failureThreshold: 200 },
};

test("a writer and MariaDB keep their synced data over the loss of their node, of the server, and a restart", async () => {
  const cluster = await testCluster().start("--nodes", "3");
  await cluster.underway("image", "load", await writeBusyboxArchive(cluster.scratch, [mariadbImage()]));
  await cluster.apply(...withClaim("database", "128Mi", database));
  const writer = await startWriter(cluster);
  const databaseNodes = async () => (await readyPods(cluster, "database")).map(({ spec }) => spec.nodeName);
  const sql = async (statements) => {
    const [{ metadata }] = await readyPods(cluster, "database");
    return cluster.kubectl("exec", metadata.name, "--", "mariadb", ...CONNECTION, "-Nse", statements);
  };
  const addRows = (first) => sql(`USE shop; INSERT INTO orders SELECT seq FROM seq_${first}_to_${first + 999}`);
  const totals = () => sql("SELECT COUNT(*), SUM(id) FROM shop.orders");
  await eventually(databaseNodes).toEqual(["node-2"]);
  await sql("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY) ENGINE=InnoDB");
  await addRows(1);
  const oldDevices = loopDevicesOf((await cluster.status()).components);

  const killedAtMs = Date.now();
  await cluster.underway("node", "kill", "node-2");
  await eventually(() => oldDevices.map((isThere) => isThere())).toEqual([false, false]);
  await inTime(writer.newNode).toBeDefined();
  console.log(`The writer was writing elsewhere ${(Date.now() - killedAtMs) / 1000} s after the kill.`);
  await eventually(databaseNodes).toEqual([expect.stringMatching(/node-[13]/)]);
  expect(await totals()).toBe("1000\t500500\n");

  // The writer can be writing before the API has heard of its container.
  await eventually(async () => (await readyPods(cluster, "writer")).map(({ spec }) => spec.nodeName)).toEqual([
    writer.newNode(),
  ]);
  const containers = async () =>
    (await cluster.get("pods")).items.flatMap(({ spec, status }) =>
      spec.nodeName === "node-2" ? [] : status.containerStatuses.map(({ containerID }) => containerID),
    );
  const before = await containers();
  for (const { pid } of (await cluster.status()).components) if (pid) process.kill(pid, "SIGKILL");
  await writer.untilMoreWrites(writer.newNode());
  await eventually(totals).toBe("1000\t500500\n");
  await addRows(1001);
  expect(await containers()).toEqual(before);
  expect(writer.receipts(`${writer.newNode()}.failed`)).toEqual([]);

  const growth = { spec: { resources: { requests: { storage: "64Mi" } } } };
  await cluster.kubectl("patch", "pvc/writer", "-p", JSON.stringify(growth));
  await cluster.kubectl("wait", "pvc/writer", "--for=condition=FileSystemResizePending", "--timeout=120s");
  await writer.expectWholeAfterDown();
  await cluster.underway("up");
  await writer.untilMoreWrites(writer.newNode());
  await eventually(totals).toBe("2000\t2001000\n");
  await eventually(async () => (await cluster.get("pvc", "writer")).status.capacity.storage).toBe("64Mi");

  const devices = loopDevicesOf((await cluster.status()).components);
  await expectDeleteToLeaveNothing(cluster);
  await eventually(() => devices.map((isThere) => isThere())).toEqual([false, false]);
}, 400_000);
