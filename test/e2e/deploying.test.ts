import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, testCluster, webDeployment } from "../support/host.ts";

const hook = (script, more = {}) => ({
  failurePolicy: "Abort",
  execNewPod: { command: ["sh", "-ec", script], ...more },
});

function template() {
  const { spec } = webDeployment("web", 1, "${PAGE}", { volumeMounts: [{ name: "data", mountPath: "/data" }] });
  spec.template.spec.volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const recreateParams = {
    pre: hook('echo "$VERB $PAGE"; [ "$PAGE" != broken ]', { env: [{ name: "VERB", value: "checking" }] }),
    mid: hook("echo $OPENSHIFT_DEPLOYMENT_NAME >>/data/history", { volumes: ["data"] }),
    post: {
      ...hook("[ -e /data/tried ] || { touch /data/tried; exit 1; }; echo again", { volumes: ["data"] }),
      failurePolicy: "Retry",
    },
  };
  const object = (kind, name, rest) => ({ apiVersion: "v1", kind, metadata: { name }, ...rest });
  return {
    ...object("Template", "web", { parameters: [{ name: "PAGE", required: true }] }),
    apiVersion: "template.openshift.io/v1",
    objects: [
      object("Secret", "web", { stringData: { page: "${PAGE}" } }),
      object("PersistentVolumeClaim", "data", {
        spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "16Mi" } } },
      }),
      object("DeploymentConfig", "web", {
        spec: { replicas: 1, strategy: { type: "Recreate", recreateParams }, template: spec.template },
      }),
    ],
  };
}

test("a developer rolls out a template's DeploymentConfig, and a failing hook leaves the last one serving", async () => {
  const cluster = await testCluster().start();
  await cluster.oc("adm", "new-project", "shop", "--admin=ann");
  const asAnn = ["--as=ann", "-n", "shop"];
  const oc = (...args) => cluster.oc(...asAnn, ...args);
  const rollout = (verb, ...args) => oc("rollout", verb, "dc/web", ...args);
  const inPod = (...command) => oc("exec", "dc/web", "--", ...command);

  await oc("create", "-f", "-", { input: JSON.stringify(template()) });
  expect(await oc("new-app", "--template=web", "-p", "PAGE=one")).toContain('"web" created');
  await oc("wait", "dc/web", "--for=jsonpath={.status.latestVersion}=1", "--timeout=120s");
  expect(await oc("logs", "-f", "--version=1", "dc/web")).toBe(
    [
      "--> pre: Running hook pod ...",
      "checking one",
      "--> pre: Success",
      "--> mid: Running hook pod ...",
      "--> mid: Success",
      "    Scaling web-1 to 1",
      "--> post: Running hook pod ...",
      "again",
      "--> post: Success",
      "--> Success\n",
    ].join("\n"),
  );
  expect(await oc("get", "pod/web-1-hook-pre", "-o", "yaml")).toContain("openshift.io/scc: restricted-v2");

  await oc("set", "env", "dc/web", "PAGE=broken");
  await expect(rollout("status")).rejects.toThrow("pre hook failed: pod web-2-hook-pre exited with code 1");
  await rollout("retry");
  expect(await oc("logs", "-f", "dc/web")).toMatch(/^--> pre: .*\nchecking broken\nerror: pre hook failed.*\n$/);
  expect(await inPod("sh", "-c", "echo $PAGE")).toBe("one\n");

  // `undo` writes back what it has read, and gives up if the wait, which is published after a delay, comes in between.
  const waiting = 'jsonpath={.status.conditions[?(@.type=="Waiting")].reason}';
  await eventually(() => oc("get", "dc/web", "-o", waiting)).toBe("RolloutFailed");
  await rollout("undo");
  expect(await rollout("status")).toContain('"web-3" successfully rolled out');
  expect(await inPod("cat", "/data/history")).toBe("web-1\nweb-3\n");
  expect(await rollout("history")).toMatch(/1\s+Complete\s+config change\n2\s+Failed\s+pre hook.*\n3\s+Complete/);
  expect(await oc("status")).toMatch(/dc\/web deploys[^]*deployment #3 deployed[^]*deployment #2 failed/);

  const pod = (await oc("get", "pods", "-l", "deployment=web-3", "-o", "name")).trim().slice("pod/".length);
  const files = join(cluster.scratch, "files");
  mkdirSync(files);
  await oc("extract", "secret/web", `--to=${files}`);
  expect(readFileSync(join(files, "page"), "utf8")).toBe("one");
  writeFileSync(join(files, "note"), "copied");
  await oc("rsync", `${files}/`, `${pod}:/data`);
  expect(await inPod("cat", "/data/note")).toBe("copied");
  expect(await oc("debug", "dc/web", "--", "sh", "-c", "echo $PAGE")).toBe("one\n");

  await oc("delete", "dc/web");
  await eventually(() => oc("get", "rc,pods", "-o", "name")).toBe("");
});
