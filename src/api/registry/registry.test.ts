import { once } from "node:events";
import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { run } from "../../../test/support/commands.ts";
import { writeBusyboxArchive } from "../../../test/support/images.ts";
import { startRegistry } from "../../../test/support/registry.ts";
import { openSession } from "../../../test/support/sessions.ts";
import { until } from "../../../test/support/until.ts";
import { digestOf } from "../../client/registry/manifest.ts";
import { ManualClock } from "../../model/clock.ts";
import { Deployment } from "../../model/generated/apps-v1.ts";
import { Namespace, Pod, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { ImageDigestMirrorSet, ImageTagMirrorSet } from "../../model/generated/openshift-config-v1.ts";
import { Image, ImageStream, ImageStreamImport, ImageStreamMapping } from "../../model/generated/openshift-image-v1.ts";
import { ClusterRoleBinding, RoleBinding } from "../../model/generated/rbac-v1.ts";
import { REGISTRY_HOST } from "../../model/image-streams.ts";
import { relayPath } from "../../model/mirrors.ts";
import { UPLOAD_STALL_MS } from "../http/arrival.ts";
import { KEPT_FOR_MS } from "./collect.ts";
import { Disk } from "./disk.ts";

const clock = new ManualClock(Date.now());
let server, client, host, ann, bob;

const roleRef = (name) => ({ apiGroup: RoleBinding.group, kind: "ClusterRole", name });
const stored = (area) => readdirSync(join(server.dir, "registry", area));

function tokenOf(namespace) {
  return until(async () => {
    const { imagePullSecrets } = await client.get(ServiceAccount, { namespace, name: "pusher" });
    const { data } = await client.get(Secret, { namespace, name: imagePullSecrets[0].name });
    return atob(JSON.parse(atob(data[".dockercfg"]))[REGISTRY_HOST].auth).split(":")[1];
  });
}

/** Resolves to the token in the pull secret of an account that may push to the project. */
async function newProject(namespace) {
  await client.create(Namespace, { metadata: { name: namespace } });
  const metadata = { namespace, name: "pusher" };
  await client.create(ServiceAccount, { metadata });
  const subjects = [{ kind: "ServiceAccount", ...metadata }];
  await client.create(RoleBinding, { metadata, roleRef: roleRef("system:image-builder"), subjects });
  return tokenOf(namespace);
}

async function ask(token, method, path, body?, headers = {}) {
  const options = { method, ca: server.http.caCert, headers, auth: token && `any:${token}`, agent: false };
  const [response] = await once(request(new URL(path, server.http.server), options).end(body), "response");
  const bytes = await buffer(response);
  const code = response.statusCode;
  return { code, headers: response.headers, bytes, error: code >= 400 && JSON.parse(bytes).errors[0].code };
}

async function pushBlob(token, repository, content) {
  const digest = digestOf(Buffer.from(content));
  expect((await ask(token, "POST", `/v2/${repository}/blobs/uploads/?digest=${digest}`, content)).code).toBe(201);
  return { digest, size: content.length, mediaType: "application/octet-stream" };
}

async function pushImage(token, repository, tag, content) {
  const [config, layer] = [await pushBlob(token, repository, "{}"), await pushBlob(token, repository, content)];
  const manifest = JSON.stringify({ schemaVersion: 2, config, layers: [layer] });
  const digest = digestOf(Buffer.from(manifest));
  expect((await ask(token, "PUT", `/v2/${repository}/manifests/${tag ?? digest}`, manifest)).code).toBe(201);
  return { layer: layer.digest, manifest, digest };
}

beforeAll(async () => {
  server = await startTestApi({ clock });
  ({ client } = server);
  host = new URL(server.http.server).host;
  [ann, bob] = [await newProject("ann"), await newProject("bob")];
});
afterAll(() => server.stop());

test("skopeo pushes an image, which makes its stream and tag, and pulls it back", async () => {
  const skopeo = (...args) => run(["skopeo", "--insecure-policy", ...args]);
  const name = `docker://${host}/ann/tools:1`;
  const archive = `docker-archive:${await writeBusyboxArchive(server.dir)}`;
  await skopeo("copy", "--dest-tls-verify=false", "--dest-creds", `ann:${ann}`, archive, name);
  await skopeo("copy", "--src-tls-verify=false", "--src-creds", `ann:${ann}`, name, `dir:${server.dir}/copy`);

  const [{ tag, items }] = (await client.get(ImageStream, { namespace: "ann", name: "tools" })).status.tags;
  expect([tag, items[0].dockerImageReference]).toEqual(["1", `${REGISTRY_HOST}/ann/tools@${items[0].image}`]);
  const image = await client.get(Image, { name: items[0].image });
  expect(image.dockerImageMetadata.Config.Cmd).toEqual(["sh"]);
  expect(readdirSync(`${server.dir}/copy`)).toContain(image.dockerImageLayers[0].name.slice(7));
  expect(JSON.parse((await ask(ann, "GET", "/v2/ann/tools/tags/list")).bytes).tags).toEqual(["1"]);
});

test("a blob larger than the API's limit goes up in chunks, and comes down in ranges", async () => {
  const content = Buffer.alloc(4 << 20, "0123456789");
  const digest = digestOf(content);
  const { location } = (await ask(ann, "POST", "/v2/ann/big/blobs/uploads/")).headers;
  await ask(ann, "PATCH", location, content.subarray(0, 10), { "content-range": "0-9" });
  expect((await ask(ann, "PATCH", location, "again", { "content-range": "0-4" })).code).toBe(416);
  expect((await ask(ann, "GET", location)).headers.range).toBe("0-9");
  expect((await ask(ann, "PUT", `${location}?digest=${digest}`, content.subarray(10))).code).toBe(201);

  const path = `/v2/ann/big/blobs/${digest}`;
  expect((await ask(ann, "HEAD", path)).headers["content-length"]).toBe(`${content.length}`);
  const part = await ask(ann, "GET", path, undefined, { range: "bytes=12-14" });
  expect([part.code, `${part.bytes}`]).toEqual([206, "234"]);
});

test("bad input is refused with its cause", async () => {
  const other = digestOf(Buffer.from("other"));
  const config = await pushBlob(ann, "ann/bad", "{}");
  const manifest = (layers) => JSON.stringify({ schemaVersion: 2, config, layers });
  for (const [error, method, path, body] of [
    ["DIGEST_INVALID", "POST", `ann/bad/blobs/uploads/?digest=${other}`, "content"],
    ["BLOB_UNKNOWN", "GET", `ann/bad/blobs/${other}`],
    ["DIGEST_INVALID", "GET", "ann/bad/blobs/sha256:short"],
    ["BLOB_UPLOAD_UNKNOWN", "PATCH", "ann/bad/blobs/uploads/none", "x"],
    ["NAME_INVALID", "GET", "ann/too/deep/manifests/1"],
    ["MANIFEST_INVALID", "PUT", "ann/bad/manifests/1", "not JSON"],
    ["MANIFEST_INVALID", "PUT", "ann/bad/manifests/1", manifest([{ ...config, size: 3 }])],
    ["MANIFEST_BLOB_UNKNOWN", "PUT", "ann/bad/manifests/1", manifest([{ digest: other, size: 5 }])],
    ["DIGEST_INVALID", "PUT", `ann/bad/manifests/${other}`, manifest([])],
    ["MANIFEST_UNKNOWN", "GET", "ann/bad/manifests/1"],
  ])
    expect([path, (await ask(ann, method, `/v2/${path}`, body)).error]).toEqual([path, error]);
});

test("one project's account cannot pull from or push to another, nor reach its layers by their digests", async () => {
  const { layer, manifest, digest } = await pushImage(ann, "ann/secret", "1", "ann's own");
  for (const [method, path] of [
    ["GET", "manifests/1"],
    ["GET", `blobs/${layer}`],
    ["POST", "blobs/uploads/"],
    ["PUT", "manifests/2"],
    ["DELETE", `blobs/${layer}`],
  ]) {
    const errors = [bob, "wrong", undefined].map((token) => ask(token, method, `/v2/ann/secret/${path}`));
    expect((await Promise.all(errors)).map(({ error }) => error)).toEqual(["DENIED", "UNAUTHORIZED", "UNAUTHORIZED"]);
  }
  await pushImage(bob, "bob/app", "1", "bob's own");
  const mount = (token, to) => ask(token, "POST", `/v2/${to}/blobs/uploads/?mount=${layer}&from=ann/secret`);
  expect([(await mount(bob, "bob/app")).code, (await mount(ann, "ann/copy")).code]).toEqual([202, 201]);
  expect((await ask(bob, "PUT", "/v2/bob/app/manifests/2", manifest)).error).toBe("MANIFEST_BLOB_UNKNOWN");

  const metadata = { namespace: "bob", name: "app" };
  const subjects = [{ kind: "User", name: "bob" }];
  await client.create(RoleBinding, { metadata, roleRef: roleRef("cluster-admin"), subjects });
  const map = (image) =>
    server.api.clientFor({ name: "bob", groups: [] }).create(ImageStreamMapping, { metadata, tag: "2", image });
  const dockerImageReference = `${REGISTRY_HOST}/bob/app@${digest}`;
  await expect(map({ metadata: { name: digest }, dockerImageReference })).rejects.toThrow("that you may pull from");
  const dockerImageLayers = [{ name: layer, size: 9, mediaType: "" }];
  const madeUp = { metadata: { name: digestOf(Buffer.from("made up")) }, dockerImageLayers };
  await expect(map({ ...madeUp, dockerImageReference })).rejects.toThrow("that you may pull from");
});

test("a stream that names an image as another registry's gets none of the layers that were pushed for it here", async () => {
  const { layer, digest } = await pushImage(ann, "ann/private", "1", "ann's alone");
  const [metadata, copy] = ["named", "copy"].map((name) => ({ namespace: "bob", name }));
  const tags = [{ name: "1", referencePolicy: { type: "Local" } }];
  await client.create(ImageStream, { metadata, spec: { tags } });
  const image = { metadata: { name: digest }, dockerImageReference: `127.0.0.1:1/any@${digest}` };
  await client.create(ImageStreamMapping, { metadata, tag: "1", image });
  const images = [{ from: { kind: "DockerImage", name: `${REGISTRY_HOST}/bob/named:1` } }];
  const { status } = await client.create(ImageStreamImport, { metadata: copy, spec: { import: true, images } });
  expect(status.images[0].status.status).toBe("Success");
  for (const name of ["named", "copy"])
    expect((await ask(bob, "GET", `/v2/bob/${name}/blobs/${layer}`)).error).toMatch(/BLOB_UNKNOWN|UNAVAILABLE/);
  for (const key of [metadata, copy]) await client.delete(ImageStream, key);
});

test("a trigger follows another project's stream only with the right to pull from it", async () => {
  const from = { kind: "ImageStreamTag", namespace: "ann", name: "secret:1" };
  const template = { metadata: { labels: { app: "a" } }, spec: { containers: [{ name: "a", image: " " }] } };
  const triggers = JSON.stringify([{ from, fieldPath: "spec.template.spec.containers[0].image" }]);
  const metadata = { namespace: "bob", name: "a", annotations: { "image.openshift.io/triggers": triggers } };
  const user = server.api.clientFor({ name: "bob", groups: [] });
  const deployment = { metadata, spec: { selector: { matchLabels: { app: "a" } }, template } };
  const imageChange = { type: "ImageChange", imageChangeParams: { from, containerNames: ["a"] } };
  const config = { metadata, spec: { template, triggers: [imageChange] } };
  await expect(user.create(Deployment, deployment)).rejects.toThrow("may not follow ann/secret");
  await expect(user.create(DeploymentConfig, config)).rejects.toThrow("may not follow ann/secret");
  const subjects = [{ kind: "Group", name: "system:serviceaccounts:bob" }];
  const grant = { namespace: "ann", name: "bob" };
  await client.create(RoleBinding, { metadata: grant, roleRef: roleRef("system:image-puller"), subjects });
  await user.create(Deployment, deployment);
  await client.delete(RoleBinding, grant);
});

test("an imported image is served from its origin's mirror, with the project's credentials", async () => {
  const origin = await startRegistry();
  try {
    const { digest } = await origin.push({ name: "base:1", layers: [[{ name: "file", content: "far away" }]] });
    const rules = [{ source: "origin.test", mirrors: [origin.host], mirrorSourcePolicy: "NeverContactSource" }];
    await client.create(ImageTagMirrorSet, { metadata: { name: "a" }, spec: { imageTagMirrors: rules } });
    await client.create(ImageDigestMirrorSet, { metadata: { name: "a" }, spec: { imageDigestMirrors: rules } });
    const metadata = { namespace: "ann", name: "base" };
    await client.create(Secret, { ...origin.pullSecret(), metadata });
    const images = [{ from: { kind: "DockerImage", name: "origin.test/base:1" }, referencePolicy: { type: "Local" } }];
    await client.create(ImageStreamImport, { metadata, spec: { import: true, images } });

    const { bytes } = await ask(ann, "GET", "/v2/ann/base/manifests/1");
    expect(digestOf(bytes)).toBe(digest);
    const { config, layers } = JSON.parse(bytes);
    for (const blob of [config, ...layers])
      expect(digestOf((await ask(ann, "GET", `/v2/ann/base/blobs/${blob.digest}`)).bytes)).toBe(blob.digest);
    // A client that finds the layers there pushes only the manifest.
    const derived = JSON.stringify({ schemaVersion: 2, config, layers, annotations: { own: "yes" } });
    expect((await ask(ann, "PUT", "/v2/ann/base/manifests/2", derived)).code).toBe(201);
    expect(stored("blobs")).toContain(layers[0].digest);
  } finally {
    await origin.stop();
  }
  expect((await ask(ann, "GET", "/v2/ann/base/manifests/1")).error).toBe("UNAVAILABLE");
});

test("oc adm prune images frees the layers of old revisions at once", async () => {
  const [old, kept] = [await pushImage(ann, "ann/old", "1", "first"), await pushImage(ann, "ann/old", "1", "second")];
  const token = await newProject("pruning");
  const subjects = [{ kind: "ServiceAccount", namespace: "pruning", name: "pusher" }];
  await client.create(ClusterRoleBinding, {
    metadata: { name: "p" },
    roleRef: roleRef("system:image-pruner"),
    subjects,
  });
  const connection = ["--server", server.http.server, "--insecure-skip-tls-verify", "--token", token];
  const limits = ["--keep-tag-revisions=1", "--keep-younger-than=0s"];
  const env = { KUBECONFIG: "/dev/null", KUBECACHEDIR: join(server.dir, "cache") };
  await run(["oc", "adm", "prune", "images", "--confirm", "--registry-url", host, ...limits, ...connection], { env });
  expect([old, kept].map(({ layer }) => stored("blobs").includes(layer))).toEqual([false, true]);
  expect(await client.find(Image, { name: old.digest })).toBeUndefined();
});

test("what no stream holds goes after an hour, and the images of a tagged index stay", async () => {
  const gone = await pushImage(ann, "ann/gone", "1", "soon gone");
  const listed = await pushImage(ann, "ann/multi", undefined, "listed");
  const manifests = [{ digest: listed.digest, size: listed.manifest.length }];
  await ask(ann, "PUT", "/v2/ann/multi/manifests/1", JSON.stringify({ schemaVersion: 2, manifests }));
  await ask(ann, "POST", "/v2/ann/gone/blobs/uploads/");
  await client.delete(ImageStream, { namespace: "ann", name: "gone" });

  const beganAtMs = clock.nowMs();
  await until(() => {
    if (stored("blobs").includes(gone.layer)) clock.advance(60_000);
    expect(stored("blobs")).not.toContain(gone.layer);
  });
  expect(clock.nowMs() - beganAtMs).toBeGreaterThanOrEqual(KEPT_FOR_MS);
  await until(() => expect([...stored("uploads"), ...stored("links")]).toEqual([]));
  expect(await client.find(Image, { name: gone.digest })).toBeUndefined();
  expect(`${(await ask(await tokenOf("ann"), "GET", `/v2/ann/multi/blobs/${listed.layer}`)).bytes}`).toBe("listed");
});

test("the first pod of a project names a pull secret that then comes", async () => {
  await client.create(Namespace, { metadata: { name: "young" } });
  const spec = { containers: [{ name: "app", image: `${REGISTRY_HOST}/young/app` }] };
  const pod = await client.create(Pod, { metadata: { namespace: "young", name: "first" }, spec });
  const [{ name }] = pod.spec.imagePullSecrets;
  expect(name).toMatch(/^default-dockercfg-\w{5}$/);
  await until(async () => {
    const { data } = await client.get(Secret, { namespace: "young", name });
    expect(atob(data[".dockercfg"])).toContain(REGISTRY_HOST);
  });
});

test("a pull secret is renewed before it expires, and deleting it revokes its token", async () => {
  const first = await newProject("renewing");
  const works = async (token) => (await ask(token, "GET", "/v2/")).code === 200;
  clock.advance(13 * 3600_000);
  await until(async () => expect(await tokenOf("renewing")).not.toBe(first));
  const second = await tokenOf("renewing");
  expect([await works(first), await works(second)]).toEqual([true, true]);

  await client.deleteAll(Secret, { namespace: "renewing" });
  expect([await works(second), await works(await tokenOf("renewing"))]).toEqual([false, true]);
});

test("whoever may push to a project pulls other registries' images through it, by the cluster's secret alone", async () => {
  const origin = await startRegistry();
  try {
    const { digest } = await origin.push({ name: "far/tool:1", layers: [[{ name: "file" }]] });
    writeFileSync(join(server.dir, "registries.yaml"), `registries: {"${origin.host}": {}}`);
    const [token, other] = [await newProject("relaying"), await newProject("bystander")];
    const path = `/v2/${relayPath("relaying", origin.host)}/far/tool`;
    const secret = (namespace) => ({ ...origin.pullSecret(), metadata: { namespace, name: "pull-secret" } });
    await client.create(Secret, secret("relaying"));
    expect(`${(await ask(token, "GET", `${path}/manifests/1`)).bytes}`).toContain("no pull secret applies");

    await client.create(Secret, secret("openshift-config"));
    const { bytes } = await ask(token, "GET", `${path}/manifests/1`);
    expect(digestOf(bytes)).toBe(digest);
    const [layer] = JSON.parse(bytes).layers;
    expect(digestOf((await ask(token, "GET", `${path}/blobs/${layer.digest}`)).bytes)).toBe(layer.digest);
    const refusals = [
      await ask(other, "GET", `${path}/manifests/1`),
      await ask(undefined, "GET", `${path}/manifests/1`),
      await ask(token, "PUT", `${path}/manifests/1`, bytes),
      await ask(token, "GET", `${path}/manifests/-`),
      await ask(token, "GET", `${path}/blobs/latest`),
    ];
    expect(refusals.map(({ error }) => error)).toEqual([
      "DENIED",
      "UNAUTHORIZED",
      "UNSUPPORTED",
      "NAME_INVALID",
      "DIGEST_INVALID",
    ]);
  } finally {
    await origin.stop();
  }
});

test("the layers of an image that is relayed by its tag come from the mirror for tags", async ({ onTestFinished }) => {
  const mirror = await startRegistry({ anonymous: true });
  onTestFinished(mirror.stop);
  await mirror.push({ name: "tagged/tool:1", layers: [[{ name: "file" }]] });
  const rule = { source: "tags.test", mirrors: [mirror.host], mirrorSourcePolicy: "NeverContactSource" };
  await client.create(ImageTagMirrorSet, { metadata: { name: "only-tags" }, spec: { imageTagMirrors: [rule] } });
  const token = await newProject("by-tag");
  const path = `/v2/${relayPath("by-tag", "tags.test")}/tagged/tool`;
  const [layer] = JSON.parse((await ask(token, "GET", `${path}/manifests/1`)).bytes).layers;
  expect(digestOf((await ask(token, "GET", `${path}/blobs/${layer.digest}`)).bytes)).toBe(layer.digest);
});

test("a later release's files are refused untouched", async () => {
  const dir = join(server.dir, "later");
  mkdirSync(dir);
  writeFileSync(join(dir, "format"), "2\n");
  await expect(Disk.open(dir, clock)).rejects.toThrow("is at format 2");
  expect(readdirSync(dir)).toEqual(["format"]);
});

const untilUploaded = (location, bytes) =>
  until(() => {
    const file = stored("uploads").find((name) => name.endsWith(location.split("/").at(-1)));
    expect(statSync(join(server.dir, "registry/uploads", file)).size).toBe(bytes);
  });

/** The server's wait for the next piece begins at a moment that no client sees, so time passes until it has ended. */
async function afterStall(ending) {
  let hasEnded = false;
  const result = ending.finally(() => (hasEnded = true));
  await until(() => {
    if (!hasEnded) clock.advance(UPLOAD_STALL_MS);
    expect(hasEnded).toBe(true);
  });
  return result;
}

test("a slow upload goes on, and one that stalls is refused", async () => {
  const token = await newProject("stalling");
  const { location } = (await ask(token, "POST", "/v2/stalling/app/blobs/uploads/")).headers;
  const headers = { connection: "keep-alive" };
  const options = { method: "PATCH", ca: server.http.caCert, headers, auth: `any:${token}`, agent: false };
  const upload = request(new URL(location, server.http.server), options).on("error", () => {});
  for (const [position, piece] of ["a", "b", "c"].entries()) {
    if (position > 0) clock.advance(UPLOAD_STALL_MS - 1);
    upload.write(piece);
    await untilUploaded(location, position + 1);
  }
  const [response] = await afterStall(once(upload, "response"));
  expect([response.statusCode, response.headers.connection]).toEqual([408, "close"]);
  expect(`${await buffer(response)}`).toContain("the upload stalled: nothing arrived for 300 s");
});

test("an upload that stalls over HTTP/2 loses its stream, although the client never ends it", async ({
  onTestFinished,
}) => {
  const token = await newProject("lingering");
  const { location } = (await ask(token, "POST", "/v2/lingering/app/blobs/uploads/")).headers;
  const session = openSession(server.http.server, { ca: server.http.caCert }, { authorization: `Bearer ${token}` });
  onTestFinished(session.close);
  const { stream, head } = session.begin("PATCH", location);
  const aborted = once(stream, "aborted");
  stream.write("a");
  await untilUploaded(location, 1);
  expect((await afterStall(head))[":status"]).toBe(408);
  await afterStall(aborted);
});
