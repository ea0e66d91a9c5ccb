// The pages that build applications, each on a new cluster.
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { eventually, testCluster } from "../support/host.ts";
import { ROOT } from "./pages.ts";
import { newReader, PATIENTLY, reading } from "./reader.ts";
import { standIns } from "./stand-ins.ts";
import { followTour } from "./tour.ts";

test("the commands of docs/tour.md", PATIENTLY, async () => {
  const cluster = testCluster();
  await followTour(cluster);
  expect(existsSync(cluster.dir)).toBe(false);
});

/** A copy of the checkout in which nothing is built. It borrows the npm packages, since tests have no network. */
function freshClone(): string {
  const clone = mkdtempSync(join(tmpdir(), "underway-clone-"));
  onTestFinished(() => rmSync(clone, { recursive: true }));
  for (const name of readdirSync(ROOT).filter((entry) => !/^(\..*|dist|node_modules)$/.test(entry)))
    cpSync(join(ROOT, name), join(clone, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(clone, "node_modules"));
  return clone;
}

reading("README.md", async (at) => {
  const clone = freshClone();
  const reader = await newReader(
    testCluster({ program: join(clone, "bin/underway") }),
    ["npm start", `cd ${clone} && npm_config_update_notifier=false npm start`],
    ["nowhere.invalid", "127.0.0.1:1"],
  );
  const [, url] = /The example answers at (\S+)/.exec(await at(reader).through("npm start"));
  expect(await reader.type(`curl -f ${url}`)).toContain("Hello from Underway");
  expect(await at(reader).through("why")).toContain("STUCK");
});

reading("docs/builds.md", async (at) => {
  const cluster = testCluster();
  await cluster.underway("up");
  const reader = await newReader(cluster, [/.* --from-dir=\. /g, "cd example && $&"]);
  const { publish } = await standIns(cluster, reader);
  const { commit } = await publish("app", { "package.json": "{}" });
  await reader.type(`export KUBECONFIG=${(await cluster.login()).kubeconfig}; oc new-project shop`);
  // A read waits only so long for a stream's first import.
  await eventually(() => reader.type("oc get -n openshift istag/nodejs:latest")).toContain("sha256:");
  const get = (name) => cluster.get("-n", "shop", name);

  expect(await at(reader).through("oc logs")).toMatch(new RegExp(`${commit}.*Push successful`, "s"));
  expect(await at(reader).through("start-build")).toContain("Push successful");
  const { spec, status } = await get("build/app-2");
  expect(spec.source.binary).toBeDefined();
  await eventually(async () => (await get("istag/app:latest")).image.metadata.name).toBe(status.output.to.imageDigest);

  const { secret } = (await get("bc/app")).spec.triggers.find(({ generic }) => generic).generic;
  const hook = `/apis/build.openshift.io/v1/namespaces/shop/buildconfigs/app/webhooks/${secret}/generic`;
  const curl = `curl -s -X POST --cacert "$UNDERWAY_DIR/ca.crt" "$(oc whoami --show-server)${hook}"`;
  const callAsStranger = async () => JSON.parse(await reader.type(curl));
  expect(await callAsStranger()).toMatchObject({ reason: "Forbidden" });
  await at(reader).through("system:webhook");
  await eventually(callAsStranger).toMatchObject({ kind: "Build", metadata: { name: "app-3" } });
});
