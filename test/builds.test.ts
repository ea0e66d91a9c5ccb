// Builds' API and controllers, through `oc` as an ordinary user. What happens in the pod is in e2e/builds.test.ts.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { afterAll, describe, expect, test } from "vitest";
import { UPLOAD_STALL_MS } from "../src/api/http/arrival.ts";
import { ManualClock } from "../src/model/clock.ts";
import { ConfigMap, Pod, Secret } from "../src/model/generated/core-v1.ts";
import { Build, BuildConfig } from "../src/model/generated/openshift-build-v1.ts";
import { ImageStream } from "../src/model/generated/openshift-image-v1.ts";
import { ClusterRoleBinding, Role, RoleBinding } from "../src/model/generated/rbac-v1.ts";
import { startBuildApi } from "./support/build-api.ts";
import { until } from "./support/until.ts";

const server = await startBuildApi();
const { api, client, dir, http, inputs, project } = server;
afterAll(() => server.stop());

const DIGEST = `sha256:${"a".repeat(64)}`;
const LAST = 2;
const fromTag = (name, namespace?) => ({ sourceStrategy: { from: { name, namespace } } });
/** A tag that refers to an image, so that nothing is imported. */
const tagged = (name) => ({ tags: [{ name: "1", reference: true, from: { kind: "DockerImage", name } }] });

function open(namespace, path, headers = {}, to = http) {
  const url = `${to.server}/apis/build.openshift.io/v1/namespaces/${namespace}/buildconfigs/${path}`;
  return request(url, { method: "POST", ca: to.caCert, cert: to.cert, key: to.key, headers });
}

describe("with oc", () => {
  test("a build waits for its output stream, is followed through its containers, and completes", async () => {
    const { namespace, dev, oc, get, config, advance, untilStatus } = await project("follow");
    await dev.create(Secret, { metadata: { namespace, name: "push" } });
    await config("app", { output: { to: { name: "app" } } });
    await oc("set", "build-secret", "--push", "bc/app", "push");
    await oc("set", "build-hook", "bc/app", "--post-commit", "--script=make test");
    const following = oc("start-build", "app", "--follow", "--wait", "-e", "MODE=fast");
    await untilStatus("app-1", { phase: "New", reason: "InvalidOutputReference" });

    await dev.create(ImageStream, { metadata: { namespace, name: "app" }, spec: {} });
    await untilStatus("app-1", { phase: "Pending" });
    const versions = await Promise.all(
      ["ca", "global-ca", "sys-config"].map(async (end) =>
        Number((await get(ConfigMap, `app-1-${end}`)).metadata.resourceVersion),
      ),
    );
    expect(Math.max(...versions)).toBeLessThan(Number((await get(Pod, "app-1-build")).metadata.resourceVersion));
    await advance("app-1", 0);
    await untilStatus("app-1", { phase: "Running" });
    await advance("app-1", LAST, { digest: DIGEST, revision: { type: "Git", git: { commit: "0123456789" } } });

    const log = ["git-clone", "manage-dockerfile", "docker-build"].map((step) => `${step} of app-1-build`).join("\n");
    expect(await following).toContain(log);
    expect(await oc("logs", "-f", "bc/app")).toContain(log);
    expect(await get(Build, "app-1")).toMatchObject({
      spec: {
        postCommit: { script: "make test" },
        strategy: { dockerStrategy: { env: [{ name: "MODE", value: "fast" }] } },
      },
      status: {
        output: { to: { imageDigest: DIGEST } },
        outputDockerImageReference: expect.stringMatching(/\/follow\/app:latest$/),
      },
    });
    expect(await oc("get", "builds")).toMatch(/app-1 +Docker +Git@0123456 +Complete +\S+ ago +\d\S*s/);
    expect(await oc("describe", "bc/app", "build/app-1")).toMatch(/Build trigger cause:\s+Manually triggered/);
  });

  test("new-build starts one build; it fails with its reason, and its clone is cancelled and pruned", async () => {
    const { oc, tryOc, get, builds, advance, untilStatus } = await project("clone");
    await oc("new-build", "--name=app", "--dockerfile=FROM scratch", "--no-output");
    await advance("app-1", 0, { reason: "ManageDockerfileFailed", message: "It failed.", logSnippet: "no" });
    await untilStatus("app-1", { phase: "Failed", reason: "ManageDockerfileFailed", logSnippet: "no" });
    expect((await oc("logs", "build/app-1")).trim()).toBe("manage-dockerfile of app-1-build");

    await oc("start-build", "--from-build=app-1");
    await untilStatus("app-2", { phase: "Pending" });
    await oc("cancel-build", "app-2");
    await untilStatus("app-2", { phase: "Cancelled" });
    await expect(get(Pod, "app-2-build")).rejects.toThrow("not found");
    expect((await tryOc("logs", "build/app-2")).stderr).toContain("is Cancelled");

    await oc("adm", "prune", "builds", "--keep-failed=0", "--keep-younger-than=0s", "--confirm");
    expect(await builds()).toEqual([]);
    await until(() => expect(get(ConfigMap, "app-1-ca")).rejects.toThrow("not found"));
  });

  test("a binary input beyond the API's body limit reaches the pod whole", async () => {
    const { oc, get, config, advance } = await project("binary");
    await config("up");
    const [folder, bytes] = [join(dir, "upload"), randomBytes(4 * 2 ** 20)];
    mkdirSync(folder);
    writeFileSync(join(folder, "app.jar"), bytes);
    await Promise.all([oc("start-build", "up", `--from-file=${folder}/app.jar`), advance("up-1", 0)]);
    expect((await inputs.get("up-1-build")).equals(bytes)).toBe(true);
    expect((await get(Build, "up-1")).spec.source).toEqual({ type: "Binary", binary: { asFile: "app.jar" } });

    await advance("up-1", LAST, {});
    await Promise.all([oc("start-build", "up", `--from-dir=${folder}`), advance("up-2", 0)]);
    expect(gunzipSync(await inputs.get("up-2-build")).includes(bytes)).toBe(true);
  });

  test("an image change makes one build, and a tag's first image goes to the build that waits for it", async () => {
    const { namespace, dev, oc, get, config, builds, untilStatus } = await project("images");
    await config("app", { strategy: fromTag("base:1"), triggers: [{ type: "ConfigChange" }, { type: "ImageChange" }] });
    await untilStatus("app-1", { phase: "New", reason: "InvalidImageReference" });
    const base = await dev.create(ImageStream, {
      metadata: { namespace, name: "base" },
      spec: tagged("r.example/base:a"),
    });
    const untilTriggered = (lastVersion, lastTriggeredImageID) =>
      until(async () =>
        expect((await get(BuildConfig, "app")).status).toMatchObject({
          lastVersion,
          imageChangeTriggers: [{ lastTriggeredImageID }],
        }),
      );
    await untilTriggered(1, "r.example/base:a");
    await untilStatus("app-1", { phase: "Pending" });

    await dev.patch(ImageStream, base.metadata, { spec: tagged("r.example/base:b") });
    await untilTriggered(2, "r.example/base:b");
    expect((await get(Build, "app-2")).spec).toMatchObject({
      strategy: { sourceStrategy: { from: { kind: "DockerImage", name: "r.example/base:b" } } },
      triggeredBy: [{ message: "Image change" }],
    });
    await oc("set", "triggers", "bc/app", "--from-github");
    await dev.update(BuildConfig, { ...(await get(BuildConfig, "app")), status: undefined });
    await untilTriggered(2, "r.example/base:b");
    expect(await builds()).toEqual(["app-1", "app-2"]);
  });
});

describe("starting", () => {
  test("requests at once get numbers of their own", async () => {
    const { config, start, get } = await project("race");
    await config("app");
    const builds = await Promise.all([1, 2, 3, 4].map(() => start("app")));
    expect(builds.map(({ metadata }) => metadata.name).toSorted()).toEqual(["app-1", "app-2", "app-3", "app-4"]);
    expect((await get(BuildConfig, "app")).status.lastVersion).toBe(4);
  });

  test("a build that was stored just before a crash is counted, and not made again", async () => {
    const { namespace, dev, config, get, builds } = await project("crash");
    await dev.create(ImageStream, { metadata: { namespace, name: "base" }, spec: tagged("r.example/base:a") });
    const { metadata } = await config("app", { strategy: fromTag("base:1"), triggers: [{ type: "ImageChange" }] });
    const counted = async () => expect((await get(BuildConfig, "app")).status.lastVersion).toBe(1);
    await until(counted);
    await api.context.change(BuildConfig, metadata, (stored) => void (stored.status = { lastVersion: 0 }));
    await until(counted);
    expect((await get(BuildConfig, "app")).status.imageChangeTriggers).toMatchObject([
      { lastTriggeredImageID: "r.example/base:a" },
    ]);
    expect(await builds()).toEqual(["app-1"]);
  });

  test("an upload that breaks off cancels its build", async () => {
    const { namespace, config, advance, untilStatus } = await project("broken");
    await config("cut");
    const upload = open(namespace, "cut/instantiatebinary?asFile=a").on("error", () => {});
    upload.write("the first half");
    await advance("cut-1", 0);
    await until(() => expect(inputs.has("cut-1-build")).toBe(true));
    inputs.get("cut-1-build").catch(() => {});
    upload.destroy();
    await untilStatus("cut-1", { cancelled: true });
  });

  test("an upload that stalls is refused, and cancels its build", async ({ onTestFinished }) => {
    const clock = new ManualClock(Date.now());
    const timed = await startBuildApi({ clock });
    onTestFinished(() => timed.stop());
    const { namespace, config, advance, untilStatus } = await timed.project("stalling");
    await config("slow");
    let answer;
    const upload = open(namespace, "slow/instantiatebinary?asFile=a", {}, timed.http).on("error", () => {});
    upload.on("response", (response) => (answer = json(response))).write("the first half");
    await advance("slow-1", 0);
    await until(() => expect(timed.inputs.has("slow-1-build")).toBe(true));
    timed.inputs.get("slow-1-build").catch(() => {});
    // The server's wait for the next piece begins at a moment that no client sees.
    await until(() => {
      if (!answer) clock.advance(UPLOAD_STALL_MS);
      expect(answer).toBeDefined();
    });
    expect(await answer).toMatchObject({ code: 504, message: expect.stringContaining("nothing arrived for 300 s") });
    await untilStatus("slow-1", { cancelled: true });
  });
});

describe("webhooks", async () => {
  const { namespace, dev, config } = await project("hooks");
  await dev.create(Secret, { metadata: { namespace, name: "hook" }, stringData: { WebHookSecretKey: "s3cret" } });
  const secretReference = { name: "hook" };
  await config("app", {
    source: { git: { uri: "https://git.example/app", ref: "live" } },
    triggers: ["Generic", "GitHub", "GitLab", "Bitbucket"].map((type) => ({
      type,
      [type.toLowerCase()]: { secretReference },
    })),
  });
  const call = async (path, headers?, body?) => {
    const sent = open(namespace, `app/webhooks/${path}`, { "content-type": "application/json", ...headers });
    return json((await once(sent.end(body && JSON.stringify(body)), "response"))[0]);
  };

  test.for([
    ["generic", {}, (ref) => ({ git: { ref, commit: "abc" }, env: [{ name: "NOT", value: "allowed" }] })],
    ["github", { "x-github-event": "push" }, (ref) => ({ ref: `refs/heads/${ref}`, head_commit: { id: "abc" } })],
    ["gitlab", { "x-gitlab-event": "Push Hook" }, (ref) => ({ ref: `refs/heads/${ref}`, after: "abc" })],
    [
      "bitbucket",
      { "x-event-key": "repo:push" },
      (name) => ({ push: { changes: [{ new: { name, target: { hash: "abc" } } }] } }),
    ],
    ["bitbucket", { "x-event-key": "repo:refs_changed" }, (id) => ({ changes: [{ ref: { id }, toHash: "abc" }] })],
  ])("%s %j builds the pushed commit of its own branch only", async ([type, headers, push]) => {
    expect(await call(`wrong/${type}`, headers, push("live"))).toMatchObject({ code: 401 });
    expect(await call(`s3cret/${type}`, headers, push("other"))).toMatchObject({ kind: "Status", code: 200 });
    const { spec } = await call(`s3cret/${type}`, headers, push("live"));
    expect(spec).toMatchObject({
      revision: { git: { commit: "abc" } },
      triggeredBy: [{ [`${type}WebHook`]: { secret: "<secret>" } }],
    });
    expect(spec.strategy.dockerStrategy.env).toBeUndefined();
  });

  test("a generic one needs no payload, others name what is wrong, and the audit log has no secret", async () => {
    expect(await call("s3cret/generic")).toMatchObject({ kind: "Build" });
    expect(await call("s3cret/github", {}, {})).toMatchObject({ code: 400, message: "missing X-GitHub-Event" });
    expect(await call("s3cret/github", { "x-github-event": "push" }, [1])).toMatchObject({ kind: "Status", code: 200 });
    expect(await call("/generic")).toMatchObject({ code: 401 });
    const audit = () => readFileSync(join(dir, "audit.log"), "utf8");
    await until(() => expect(audit()).toContain("webhooks/<secret>/generic"));
    expect(audit()).not.toContain("s3cret");
  });
});

describe("refusals", async () => {
  const { namespace, dev, config, start, get, untilStatus } = await project("refusals");

  test.for([
    [{ strategy: {} }, "spec.strategy: Required value"],
    [{ source: {} }, "at least one source input"],
    [{ source: { contextDir: "a/../../b" } }, "spec.source.contextDir"],
    [{ source: { git: { uri: "--upload-pack=x" } } }, "spec.source.git.uri"],
    [{ source: { git: { uri: "https://git.example/a", ref: "--orphan=x" } } }, "spec.source.git.ref"],
    [{ strategy: { dockerStrategy: { dockerfilePath: "../x" } } }, "spec.strategy.dockerStrategy.dockerfilePath"],
    [{ source: { binary: { asFile: "../x" } } }, "spec.source.binary.asFile"],
    [{ output: { to: { kind: "DockerImage", name: "Not/An image" } } }, "spec.output.to.name"],
    [{ triggers: [{ type: "GitHub" }] }, "spec.triggers[0].github"],
    [{ triggers: [{ type: "ImageChange" }] }, "spec.triggers[0].imageChange.from"],
    [{ runPolicy: "Sometimes" }, "spec.runPolicy"],
  ])("%j is invalid", ([spec, problem]) => expect(config("bad", spec)).rejects.toThrow(problem));

  test("a Custom build fails with a reason, and then neither its spec nor its phase can change", async () => {
    await config("custom", { strategy: { customStrategy: { from: { kind: "DockerImage", name: "any" } } } });
    const { metadata } = await start("custom");
    await untilStatus("custom-1", { phase: "Failed", reason: "UnsupportedStrategy" });
    await expect(dev.patch(Build, metadata, { spec: { serviceAccount: "other" } })).rejects.toThrow(
      "spec is immutable",
    );
    await expect(dev.patch(Build, metadata, { status: { phase: "New" } })).rejects.toThrow("terminal state");
  });

  test("another project's stream takes the right to pull from it", async () => {
    await project("theirs");
    const { spec } = await config("borrow", { strategy: fromTag("base:1", "theirs") });
    const refusal = "system:serviceaccount:refusals:builder may not pull theirs/base:1";
    await expect(start("borrow")).rejects.toThrow(refusal);
    await expect(dev.create(Build, { metadata: { namespace, name: "direct" }, spec })).rejects.toThrow(refusal);
    await client.create(RoleBinding, {
      metadata: { namespace: "theirs", name: "lend" },
      roleRef: { kind: "ClusterRole", name: "system:image-puller" },
      subjects: [{ kind: "ServiceAccount", namespace, name: "builder" }],
    });
    expect((await start("borrow")).metadata.name).toBe("borrow-1");
  });

  test("another account takes the right to create pods, and a strategy its own right", async () => {
    const metadata = { namespace, name: "only-builds" };
    await client.create(Role, {
      metadata,
      rules: [{ verbs: ["create"], apiGroups: [Build.group], resources: ["builds"] }],
    });
    await client.create(RoleBinding, {
      metadata,
      roleRef: { kind: "Role", name: metadata.name },
      subjects: [{ kind: "User", name: "ci" }],
    });
    const ci = api.clientFor({ name: "ci", groups: ["system:authenticated"] });
    const spec = { serviceAccount: "deployer", source: { dockerfile: "FROM scratch" }, strategy: { type: "Docker" } };
    await expect(ci.create(Build, { metadata, spec })).rejects.toThrow("may build as the service account deployer");

    await config("docker");
    await client.delete(ClusterRoleBinding, { name: "system:build-strategy-docker-binding" });
    await expect(start("docker")).rejects.toThrow("build strategy Docker is not allowed");
    await expect(config("another")).rejects.toThrow("build strategy Docker is not allowed");
    expect((await get(BuildConfig, "docker")).status.lastVersion).toBe(0);
  });
});
