// The pages of readings.ts, one after another on one cluster.
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { newCluster } from "../support/cluster.ts";
import { startMirror } from "../support/stand-ins.ts";
import { newReader, PATIENTLY } from "./reader.ts";
import { READINGS } from "./readings.ts";

describe("the commands of", PATIENTLY, () => {
  let cluster, mirror, users;

  beforeAll(async () => {
    cluster = newCluster();
    await cluster.start();
    mirror = await startMirror(cluster);
    users = { developer: await cluster.login("developer"), kubeadmin: await cluster.login("kubeadmin") };
  });
  afterEach(({ task }) => void (task.result?.state === "fail" && console.error(cluster.complaints())));
  afterAll(async () => {
    await mirror?.stop();
    await cluster.dispose();
  });

  test.for(Object.keys(READINGS))("%s", async (path) => {
    expect.hasAssertions();
    const reader = await newReader(cluster);
    const kubeconfig = join(reader.home, ".kube/config");
    mkdirSync(join(reader.home, ".kube"));
    copyFileSync(cluster.kubeconfig, kubeconfig);
    const logIn = (user) => copyFileSync(users[user].kubeconfig, kubeconfig);

    async function newProject(...items) {
      const name = `shop-${basename(path, ".md")}`;
      await reader.type(`oc new-project ${name}`);
      writeFileSync(join(reader.home, "given.json"), JSON.stringify({ apiVersion: "v1", kind: "List", items }));
      if (items.length > 0) await reader.type("oc create -f given.json");
      reader.substitute([/\bshop\b/g, name]);
      return name;
    }

    const page = reader.open(path);
    await READINGS[path]({ page, reader, cluster, mirror, logIn, newProject });
    await page.toTheEnd();
  });
});
