// Image streams through the real oc, as a project's administrator, against registries on loopback.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { giveDefaultStreams } from "../src/api/resources/openshift/image/default-streams.ts";
import { ARCHITECTURE } from "../src/client/registry/manifest.ts";
import { deploymentController } from "../src/controllers/deployment/controller.ts";
import { imageImportController, SCHEDULE_MS } from "../src/controllers/image-import/controller.ts";
import { imageTriggerController } from "../src/controllers/image-triggers/controller.ts";
import { roleAggregationController } from "../src/controllers/role-aggregation/controller.ts";
import { ManualClock } from "../src/model/clock.ts";
import { Deployment, ReplicaSet } from "../src/model/generated/apps-v1.ts";
import { ConfigMap, Namespace, Secret, ServiceAccount } from "../src/model/generated/core-v1.ts";
import {
  Image as ImageConfig,
  ImageDigestMirrorSet,
  ImageTagMirrorSet,
} from "../src/model/generated/openshift-config-v1.ts";
import {
  Image,
  ImageStream,
  ImageStreamImport,
  ImageStreamMapping,
  ImageStreamTag,
} from "../src/model/generated/openshift-image-v1.ts";
import { RoleBinding } from "../src/model/generated/rbac-v1.ts";
import { historyOf, importFailure, REGISTRY_HOST } from "../src/model/image-streams.ts";
import { runController } from "../src/reconcile/loop.ts";
import { startTestApi } from "./support/api.ts";
import { decide, stored } from "./support/decisions.ts";
import { startRegistry } from "./support/registry.ts";
import { until } from "./support/until.ts";

const CORPUS = "../shared/corpus/openshift-library/current/imagestreams";
const DEVELOPER = { name: "dev", groups: ["system:authenticated"] };

let server, client, developer, registry;
/** Only the import controller goes by it. */
const importClock = new ManualClock(Date.now());

beforeAll(async () => {
  [server, registry] = await Promise.all([startTestApi(), startRegistry({ anonymous: true })]);
  ({ client } = server);
  developer = server.api.clientFor(DEVELOPER);
  for (const controller of [roleAggregationController, deploymentController, imageTriggerController(Deployment)])
    runController(controller, server.loopEnvironment);
  runController(imageImportController(importClock), { ...server.loopEnvironment, clock: importClock });
  // No public registry is ever asked: this one stands in for them all.
  const mirrors = ["registry.access.redhat.com", "registry.redhat.io", "quay.io", "docker.io"].map((source) => ({
    source,
    mirrors: [`${registry.host}/mirror`],
    mirrorSourcePolicy: "NeverContactSource",
  }));
  await client.create(ImageTagMirrorSet, { metadata: { name: "public" }, spec: { imageTagMirrors: mirrors } });
  await client.create(ImageDigestMirrorSet, { metadata: { name: "public" }, spec: { imageDigestMirrors: mirrors } });
});
afterAll(() => Promise.all([server.stop(), registry.stop()]));

let pushes = 0;
const push = (name, options = {}, { to = registry, config = {} } = {}) =>
  to.push({ name, config, layers: [[{ name: "version", content: String(++pushes) }]] }, options);

function bind(namespace, role, subject) {
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: role };
  return client.create(RoleBinding, { metadata: { namespace, generateName: "grant-" }, roleRef, subjects: [subject] });
}

async function project(namespace, isTheDevelopers = true) {
  await client.create(Namespace, { metadata: { name: namespace } });
  if (isTheDevelopers) {
    await bind(namespace, "admin", { kind: "User", name: DEVELOPER.name });
    await until(() => developer.list(ImageStream, { namespace }));
  }
  const env = {
    PATH: process.env.PATH,
    HOME: server.dir,
    KUBECONFIG: server.kubeconfig,
    DOCKER_HOST: `unix://${server.dir}/none`,
  };
  const stream = (name) => client.get(ImageStream, { namespace, name });
  const digests = async (name, tag) => historyOf(await stream(name), tag).map(({ image }) => image);
  return {
    stream,
    digests,
    untilAt: (name, tag, { digest }) => until(async () => expect((await digests(name, tag))[0]).toBe(digest)),
    untilFailed: (name, tag, fields) =>
      until(async () => expect(importFailure(await stream(name), tag)).toMatchObject(fields)),
    create: (name, spec, as = developer) => as.create(ImageStream, { metadata: { namespace, name }, spec }),
    oc: async (command) =>
      (await promisify(execFile)("oc", ["--as=dev", "-n", namespace, ...command.split(" ")], { env })).stdout,
  };
}

const external = (name, from, more) => ({ name, from: { kind: "DockerImage", name: from }, ...more });
const lookUp = async (namespace, name, importPolicy) => {
  const spec = { import: false, images: [{ from: { kind: "DockerImage", name }, importPolicy }] };
  return (await developer.create(ImageStreamImport, { metadata: { namespace, name: "newapp" }, spec })).status
    .images[0];
};

test("oc tag imports, copies, aliases, refers and deletes", async () => {
  const { oc, stream, digests, untilAt } = await project("tagging");
  const first = await push("app:1");
  await oc(`tag ${first.name} app:dev`);
  await untilAt("app", "dev", first);
  await oc("tag app:dev app:stable other:copy");
  await oc("tag --alias app:dev app:latest");
  await oc(`tag --reference ${registry.host}/never:asked app:ref`);

  const second = await push("app:1");
  await oc(`tag --reference-policy=local ${second.name} app:dev`);
  await untilAt("app", "dev", second);
  expect(await digests("app", "latest")).toEqual([second.digest, first.digest]);
  expect(await digests("app", "stable")).toEqual([first.digest]);
  expect(await digests("other", "copy")).toEqual([first.digest]);

  const pushed = { metadata: { name: first.digest }, dockerImageReference: `${registry.host}/app@${first.digest}` };
  const metadata = { namespace: "tagging", name: "app" };
  await developer.create(ImageStreamMapping, { metadata, tag: "latest", image: pushed });
  expect((await digests("app", "latest"))[0], "an alias keeps what is pushed to it").toBe(first.digest);

  const tags = await oc("get istag");
  expect(tags).toMatch(new RegExp(`app:dev +${REGISTRY_HOST}/tagging/app@${second.digest} +\\w+ ago`));
  expect(tags).toMatch(new RegExp(`app:stable +${registry.host}/app@${first.digest}`));
  expect(tags).toMatch(new RegExp(`app:ref +${registry.host}/never:asked`));
  expect(await oc("explain images")).toMatch(/GROUP: +image.openshift.io/);
  expect(await oc("describe is app")).toMatch(/Unique Images:\s+\d[^]*dev \(latest\)/);
  expect(await oc(`describe isimage app@${first.digest.slice(7, 19)}`)).toContain(`Arch:\t\t${ARCHITECTURE}`);

  await oc("annotate istag app:stable note=tested");
  expect((await stream("app")).spec.tags.find(({ name }) => name === "stable").annotations).toEqual({ note: "tested" });
  await oc("tag -d app:stable");
  expect((await stream("app")).status.tags.map(({ tag }) => tag)).toEqual(["dev", "latest", "ref"]);
});

test("oc import-image takes a tag, a repository or a whole manifest list", async () => {
  const { oc, stream, digests } = await project("importing");
  const [one, two] = [await push("lib:1"), await push("lib:2")];
  expect(await oc(`import-image one:1 --from=${one.name} --confirm`)).toContain(one.digest);
  await oc(`import-image lib --from=${registry.host}/lib --all --confirm`);
  expect([await digests("lib", "1"), await digests("lib", "2")]).toEqual([[one.digest], [two.digest]]);

  const list = await push("multi:1", { architectures: ["s390x", ARCHITECTURE] });
  await oc(`import-image multi:whole --from=${list.name} --import-mode=PreserveOriginal --confirm`);
  await oc(`import-image multi:own --from=${list.name} --confirm`);
  const { dockerImageManifests } = await client.get(Image, { name: list.digest });
  expect(await digests("multi", "whole")).toEqual([list.digest]);
  expect(await digests("multi", "own")).toEqual([dockerImageManifests[1].digest]);
  const path = "/apis/image.openshift.io/v1/namespaces/importing/imagestreams/multi/layers";
  const { images } = await developer.request({ method: "GET", path });
  expect(images[dockerImageManifests[0].digest].layers).toHaveLength(1);

  await expect(oc(`import-image one:2 --from=${registry.host}/lib:3 --confirm`)).rejects.toThrow(
    /tag 2 failed: .*not found/,
  );
  expect(importFailure(await stream("one"), "2").reason).toBe("NotFound");
});

test("a look-up describes an image and stores nothing", async () => {
  await project("looking");
  const config = { ExposedPorts: { "8080/tcp": {} }, User: "1001" };
  const { name, digest } = await push("seen:1", {}, { config });
  expect(await lookUp("looking", name)).toMatchObject({
    status: { status: "Success" },
    image: { dockerImageMetadata: { Config: config } },
  });
  expect(await client.find(Image, { name: digest })).toBeUndefined();
  expect((await client.list(ImageStream, { namespace: "looking" })).items).toEqual([]);
});

test("a failed import names its next try, and a scheduled one follows the registry", async () => {
  const { create, digests, untilFailed } = await project("scheduled");
  await create("late", { tags: [external("1", `${registry.host}/late:1`, { importPolicy: { scheduled: true } })] });
  await untilFailed("late", "1", { reason: "NotFound", message: expect.stringMatching(/The next try is at 2\S+Z$/) });
  for (const stepMs of [30_000, SCHEDULE_MS]) {
    const pushed = await push("late:1");
    importClock.advance(stepMs);
    await until(async () => {
      // A timer that is set late still needs the clock to be touched.
      importClock.advance(0);
      expect((await digests("late", "1"))[0]).toBe(pushed.digest);
    });
  }
});

test("a stream's repository is imported once", async () => {
  const { create, untilAt, stream } = await project("repository");
  const pushed = await push("whole:7");
  await create("whole", { dockerImageRepository: `${registry.host}/whole` });
  await untilAt("whole", "7", pushed);
  expect((await stream("whole")).metadata.annotations["openshift.io/image.dockerRepositoryCheck"]).toMatch(/^\d{4}-/);
});

test("an import needs trust and credentials, and is tried again as soon as they come", async () => {
  const guarded = await startRegistry({ tls: true });
  onTestFinished(guarded.stop);
  const { create, untilAt, untilFailed } = await project("private");
  await project("neighbour");
  const pushed = await push("secret:1", {}, { to: guarded });
  writeFileSync(join(server.dir, "registries.yaml"), `registries: {"${guarded.host}": {}}`);
  await create("secret", { tags: [external("1", pushed.name)] });
  await untilFailed("secret", "1", { message: expect.stringContaining("unknown authority") });
  expect((await lookUp("private", pushed.name, { insecure: true })).status.reason).toBe("Unauthorized");

  const data = { [guarded.host.replace(":", "..")]: readFileSync(guarded.caFile, "utf8") };
  await client.create(ConfigMap, { metadata: { namespace: "openshift-config", name: "trusted" }, data });
  const trust = {
    apiVersion: "config.openshift.io/v1",
    kind: "Image",
    metadata: { name: "cluster" },
    spec: { additionalTrustedCA: { name: "trusted" } },
  };
  await client.patch(ImageConfig, trust.metadata, trust, { type: "apply", fieldManager: "test" });
  await untilFailed("secret", "1", { reason: "Unauthorized" });
  await client.create(Secret, { ...guarded.pullSecret(), metadata: { namespace: "private", name: "pull" } });
  await untilAt("secret", "1", pushed);

  expect((await lookUp("neighbour", pushed.name)).status.reason).toBe("Unauthorized");
  const shared = {
    ...guarded.pullSecret(),
    apiVersion: "v1",
    kind: "Secret",
    metadata: { namespace: "openshift-config", name: "pull-secret" },
  };
  await client.patch(Secret, shared.metadata, shared, { type: "apply", fieldManager: "test", force: true });
  expect((await lookUp("neighbour", pushed.name)).status.status).toBe("Success");
});

test("a tag follows another project's only for those who may pull from it", async () => {
  const [theirs, ours] = [await project("theirs", false), await project("ours")];
  await theirs.create("base", {}, client);
  const publish = async () => {
    const { digest } = await push("base:1");
    const image = { metadata: { name: digest }, dockerImageReference: `${registry.host}/base@${digest}` };
    await client.create(ImageStreamMapping, { metadata: { namespace: "theirs", name: "base" }, tag: "1", image });
    return { digest };
  };
  const first = await publish();
  const tag = { name: "1", from: { kind: "ImageStreamTag", namespace: "theirs", name: "base:1" } };
  await expect(ours.create("base", { tags: [tag] })).rejects.toThrow("may not pull from the image stream theirs/base");
  await expect(
    developer.create(ImageStreamTag, { metadata: { namespace: "ours", name: "base:1" }, tag }),
  ).rejects.toThrow("may not pull");
  expect((await lookUp("ours", `${REGISTRY_HOST}/theirs/base:1`)).status.reason).toBe("Unauthorized");

  await bind("theirs", "system:image-puller", { kind: "User", name: DEVELOPER.name });
  await ours.create("base", { tags: [tag] });
  expect(await ours.digests("base", "1")).toEqual([first.digest]);
  const second = await publish();
  await ours.untilFailed("base", "1", { reason: "Unauthorized" });
  await bind("theirs", "system:image-puller", { kind: "Group", name: "system:serviceaccounts:ours" });
  await ours.untilAt("base", "1", second);
});

test("tags of two streams that follow each other stay as they are", () => {
  const [a, b] = ["ab", "ba"].map(([name, other]) =>
    stored(ImageStream, name, {
      spec: { tags: [{ name: "1", from: { kind: "ImageStreamTag", name: `${other}:1` } }] },
      status: { tags: [{ tag: "1", items: [{ image: `sha256:${name.repeat(64)}` }] }] },
    }),
  );
  const controller = imageImportController(importClock);
  expect(decide(controller, a, [b]).actions).toEqual([]);
  expect(decide(controller, a, [{ ...b, spec: {} }]).of("step")).toHaveLength(1);
});

test.for([
  [[external("a", "Not An Image")], "spec.tags[0].from.name"],
  [[{ name: "a/b" }], "spec.tags[0].name"],
  [[{ name: "a" }, { name: "a" }], "Duplicate value"],
  [[{ name: "a", from: { kind: "Pod", name: "b" } }], "Unsupported value"],
  [[{ name: "a", from: { kind: "ImageStreamTag", name: "a" } }], "in a circle"],
  [[{ name: "a", from: { kind: "ImageStreamImage", name: "b@sha256:12" } }], "Not found"],
])("a stream with the tags %j is refused", async ([tags, problem]) => {
  const draft = { metadata: { namespace: "default", name: "bad" }, spec: { tags } };
  await expect(client.create(ImageStream, draft)).rejects.toThrow(problem);
});

test("a Deployment waits for its trigger's tag, follows it, and can name a local stream", async () => {
  const { oc, create, untilAt } = await project("triggers");
  await create("web", {});
  const labels = { app: "web" };
  const key = { namespace: "triggers", name: "web" };
  const draft = (name, image, annotations) => ({
    metadata: { ...key, name, annotations },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: "web", image }] } },
    },
  });
  const imageOf = ({ spec }) => spec.template.spec.containers[0].image;
  await developer.create(Deployment, draft("web", " ", { "image.openshift.io/triggers": "[]" }));
  await oc("set triggers deployment/web --from-image=web:live -c web");
  await until(async () =>
    expect((await client.get(Deployment, key)).status.conditions).toContainEqual(
      expect.objectContaining({
        type: "Waiting",
        reason: "ImageStreamTagMissing",
        message: expect.stringContaining("triggers/web:live"),
      }),
    ),
  );
  expect((await client.list(ReplicaSet, { namespace: "triggers" })).items).toEqual([]);

  let pushed;
  for (const version of [1, 2]) {
    pushed = await push(`web:${version}`);
    await developer.update(ImageStreamTag, {
      metadata: { ...key, name: "web:live" },
      tag: external("live", pushed.name),
    });
    await untilAt("web", "live", pushed);
    await until(async () =>
      expect(imageOf(await client.get(Deployment, key))).toBe(`${registry.host}/web@${pushed.digest}`),
    );
  }

  const named = async () => imageOf(await developer.create(Deployment, draft("local", "web:live"), { dryRun: "All" }));
  expect(await named()).toBe("web:live");
  await oc("set image-lookup web");
  expect(await named()).toBe(`${registry.host}/web@${pushed.digest}`);
});

async function pulledDigest(repository, tag) {
  const account = { namespace: "default", name: "puller" };
  await client.create(ServiceAccount, { metadata: account });
  const { status } = await client.post(ServiceAccount, account, "token", { spec: {} });
  const options = { ca: server.http.caCert, auth: `puller:${status.token}`, agent: false };
  const [response] = await once(get(`${server.http.server}/v2/${repository}/manifests/${tag}`, options), "response");
  expect(await text(response)).toContain("layers");
  return response.headers["docker-content-digest"];
}

test("a default stream is imported when a trigger, a pull or oc new-app first uses it", async () => {
  const { oc } = await project("newcomer");
  const importable = { namespace: "openshift", fieldSelector: "metadata.name!=must-gather" };
  const shared = async () => (await client.list(ImageStream, importable)).items;
  expect(await oc("get is -n openshift")).toMatch(/^nodejs +\S+\/openshift\/nodejs/m);
  expect((await shared()).flatMap(({ status }) => status.tags ?? [])).toEqual([]);

  const redis = await push("mirror/sclorg/redis-7-c9s:latest");
  const from = { kind: "ImageStreamTag", namespace: "openshift", name: "redis:latest" };
  const triggers = JSON.stringify([{ from, fieldPath: "spec.template.spec.containers[0].image" }]);
  const labels = { app: "redis" };
  const { metadata } = await developer.create(Deployment, {
    metadata: { namespace: "newcomer", name: "redis", annotations: { "image.openshift.io/triggers": triggers } },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: "redis", image: " " }] } },
    },
  });
  await until(async () =>
    expect((await client.get(Deployment, metadata)).spec.template.spec.containers[0].image).toBe(
      `quay.io/sclorg/redis-7-c9s@${redis.digest}`,
    ),
  );
  expect((await shared()).filter(({ status }) => status.tags).map((stream) => stream.metadata.name)).toEqual(["redis"]);

  const ruby = await push("mirror/ubi9/ruby-33:latest");
  expect(await pulledDigest("openshift/ruby", "latest")).toBe(ruby.digest);

  const config = {
    ExposedPorts: { "8080/tcp": {} },
    Labels: { "io.openshift.s2i.scripts-url": "image:///usr/libexec/s2i" },
  };
  await push("mirror/ubi9/nodejs-22:latest", {}, { config });
  await push("mirror/ubi9/nodejs-20:latest", {}, { config });
  const source = join(server.dir, "hello");
  mkdirSync(source);
  writeFileSync(join(source, "package.json"), "{}");
  for (const wanted of [`nodejs~${source}`, source]) {
    const { items } = JSON.parse(await oc(`new-app ${wanted} -o json`));
    const specOf = (kind) => items.find((item) => item.kind === kind).spec;
    expect(specOf("BuildConfig").strategy.sourceStrategy.from).toMatchObject({
      namespace: "openshift",
      name: "nodejs:22-ubi9",
    });
    expect(specOf("Service").ports[0].port).toBe(8080);
  }
  expect(await oc("new-app --list")).toMatch(/^nodejs\n +Project: openshift/m);
});

test("a default stream that was changed or deleted stays so", async () => {
  await client.delete(ImageStream, { namespace: "openshift", name: "perl" });
  await client.delete(ImageStreamTag, { namespace: "openshift", name: "php:7.4-ubi8" });
  const before = (await client.list(ImageStream, { namespace: "openshift" })).items.map(({ spec }) => spec);
  await giveDefaultStreams(server.api.context);
  expect((await client.list(ImageStream, { namespace: "openshift" })).items.map(({ spec }) => spec)).toEqual(before);
  expect(before).toHaveLength(15);
  expect(JSON.stringify(before)).not.toContain("7.4-ubi8");
});

test.skipIf(!existsSync(CORPUS))(
  "OpenShift's own streams apply, and their failing imports cost one write each",
  async () => {
    const { oc } = await project("corpus");
    const { metadata } = await client.list(ImageStream, { namespace: "corpus" });
    await oc(`apply -f ${CORPUS}`);
    const count = readdirSync(CORPUS).length;
    const changes = [];
    for await (const { type, object } of client.watch(ImageStream, {
      namespace: "corpus",
      resourceVersion: metadata.resourceVersion,
    })) {
      if (type !== "MODIFIED") continue;
      const imported = object.spec.tags.filter(({ from }) => from.kind === "DockerImage");
      expect(
        imported.filter(({ name }) => !importFailure(object, name) && historyOf(object, name).length === 0),
      ).toEqual([]);
      if (changes.push(object.metadata.name) === count) break;
    }
    expect(new Set(changes).size).toBe(count);
  },
);
