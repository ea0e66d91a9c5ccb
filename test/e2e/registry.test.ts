// The integrated registry and the cluster's mirrors, as two ordinary users and a node meet them.
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { REGISTRY_HOST } from "../../src/model/image-streams.ts";
import { newCluster } from "../support/cluster.ts";
import { attempt } from "../support/commands.ts";
import { busyboxImage } from "../support/images.ts";
import { eventually } from "../support/poll.ts";
import { startRegistry } from "../support/registry.ts";

const cluster = newCluster();
const IMAGE = `${REGISTRY_HOST}/shop/app:1`;
let ann, bob, registry;

const start = (user, name, image, ...command) =>
  user.oc("run", name, "--image", image, "--restart=Never", "--", ...command);
const waitFor = (user, name, condition) =>
  user.oc("wait", `pod/${name}`, `--for=jsonpath=${condition}`, "--timeout=150s");

async function outputOf(user, name, image, ...command) {
  await start(user, name, image, ...command);
  await waitFor(user, name, "{.status.phase}=Succeeded");
  return user.oc("logs", name);
}

const push = (user, repository) =>
  attempt([
    ..."skopeo --insecure-policy copy --dest-cert-dir".split(" "),
    join(cluster.scratch, "certs"),
    `--dest-creds=any:${user.token}`,
    `docker-archive:${cluster.scratch}/busybox.tar`,
    `docker://${registry}/${repository}`,
  ]);

beforeAll(async () => {
  await cluster.start();
  [ann, bob] = await Promise.all([cluster.login("developer"), cluster.login("bob")]);
  await Promise.all([ann.oc("new-project", "shop"), bob.oc("new-project", "rival")]);
  mkdirSync(join(cluster.scratch, "certs"));
  copyFileSync(join(cluster.dir, "ca.crt"), join(cluster.scratch, "certs/ca.crt"));
  registry = (await ann.oc("registry", "info")).trim();
  expect(await push(ann, "shop/app:1")).toMatchObject({ code: 0 });
});
afterAll(() => cluster.dispose());

test("a pushed image runs, and its pod reaches the registry's Service", async () => {
  const [host, port] = REGISTRY_HOST.split(":");
  const probe = `until nc ${host} ${port} </dev/null; do sleep 0.1; done; echo reached`;
  expect(await outputOf(ann, "app", IMAGE, "sh", "-c", probe)).toBe("reached\n");
});

test("another project's user can neither push to it nor run it from the node's copy, until allowed", async () => {
  expect((await push(bob, "shop/app:1")).stderr).toContain("403 (Forbidden)");
  await start(bob, "thief", IMAGE, "true");
  await eventually(() => bob.oc("get", "events")).toMatch(/Failed to pull.*pull access denied/);

  await ann.oc("policy", "add-role-to-group", "system:image-puller", "system:serviceaccounts:rival");
  expect(await outputOf(bob, "guest", IMAGE, "echo", "allowed")).toBe("allowed\n");
});

test("an image that is tagged into another project runs there, with no right to its source", async () => {
  await ann.oc("new-project", "production", "--skip-config-write");
  await ann.oc("tag", "shop/app:1", "production/app:live");
  const there = { oc: (...args) => ann.oc("--namespace=production", ...args) };
  await eventually(() => there.oc("get", "serviceaccounts", "-o", "jsonpath={..imagePullSecrets}")).toContain(
    "default-",
  );
  const image = await there.oc("get", "istag/app:live", "-o", "jsonpath={.image.dockerImageReference}");
  expect(image).toContain(`${REGISTRY_HOST}/production/app@`);
  expect(await outputOf(there, "promoted", image, "echo", "live")).toBe("live\n");
});

test("oc logs in to the registry, and copies an image within it", async () => {
  const env = { SSL_CERT_FILE: join(cluster.dir, "ca.crt"), REGISTRY_AUTH_FILE: join(cluster.scratch, "auth.json") };
  await ann.oc("registry", "login", { env });
  await ann.oc("image", "mirror", `${registry}/shop/app:1`, `${registry}/shop/copy:2`, { env });
  const { digest } = JSON.parse(await ann.oc("image", "info", "-o", "json", `${registry}/shop/copy:2`, { env }));
  expect(await ann.oc("get", "istag", "app:1", "-o", "jsonpath={.image.metadata.name}")).toBe(digest);
});

test("a node pulls from a mirror, by the cluster's authority and pull secret", async () => {
  const mirror = await startRegistry({ tls: true });
  try {
    await mirror.push(busyboxImage("far/tool:1"));
    const namespace = "openshift-config";
    const config = (kind, name, spec) => ({ apiVersion: "config.openshift.io/v1", kind, metadata: { name }, spec });
    const data = { [mirror.host.replace(":", "..")]: readFileSync(mirror.caFile, "utf8") };
    const rule = { source: "origin.test", mirrors: [`${mirror.host}/far`], mirrorSourcePolicy: "NeverContactSource" };
    await cluster.apply(
      { apiVersion: "v1", kind: "Secret", ...mirror.pullSecret(), metadata: { namespace, name: "pull-secret" } },
      { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name: "authorities" }, data },
      config("Image", "cluster", { additionalTrustedCA: { name: "authorities" } }),
      config("ImageTagMirrorSet", "far", { imageTagMirrors: [rule] }),
    );
    expect(await outputOf(ann, "tool", "origin.test/tool:1", "echo", "mirrored")).toBe("mirrored\n");
  } finally {
    await mirror.stop();
  }
});
