// The developer's loop and the build pod, as an ordinary user with the real oc.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { finishedBuild, pushImage, s2iBuilderImage, startGitServer, writeFiles } from "../support/builds.ts";
import { newCluster } from "../support/cluster.ts";
import { eventually } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";
import { routeFetcher } from "../support/routes.ts";

const cluster = newCluster();
const BUILDER = { kind: "ImageStreamTag", name: "httpd:latest" };
let oc, git;

beforeAll(async () => {
  await cluster.start();
  const developer = await cluster.login();
  oc = developer.oc;
  await oc("new-project", "shop");
  [git] = await Promise.all([
    startGitServer(cluster),
    pushImage(cluster, developer.token, s2iBuilderImage(), "shop/httpd:latest"),
  ]);
});
afterEach(({ task }) => void (task.result?.state === "fail" && console.error(cluster.complaints())));
afterAll(() => cluster.dispose());

const get = async (...args) => JSON.parse(await oc("get", "-o", "json", ...args));
const create = (...items) => oc("create", "-f", "-", { input: items.map((item) => JSON.stringify(item)).join("\n") });

async function build(name, spec, ...others) {
  await create(...others, { apiVersion: "build.openshift.io/v1", kind: "Build", metadata: { name }, spec });
  return finishedBuild(oc, name);
}

const secret = (name, stringData) => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, stringData });
const stream = (name) => ({ apiVersion: "image.openshift.io/v1", kind: "ImageStream", metadata: { name } });

test("an application goes from a git repository to a Route, and a changed directory replaces it", async () => {
  const files = {
    "index.html": "first\n",
    "notes.md": "private\n",
    "build.sh": 'mkdir -p cache; echo "$GREETING $OPENSHIFT_BUILD_NAME" >> cache/builds',
    ".s2i/environment": "GREETING=hello\n",
    ".s2iignore": "*.md\n",
  };
  const { url, commit } = await git.commit("site", files, 'Say "first" for $5');
  await oc("new-app", `httpd~${url}`, { env: git.env });
  const { spec, status, log } = await finishedBuild(oc, "site-1");
  expect(log).toMatch(/^Cloning "http.*Installing application source as 1001.*Push successful\n$/s);
  expect(spec.revision.git).toMatchObject({ commit, author: { name: "Tester" } });
  const { image } = await get("istag", "site:latest");
  expect(status).toMatchObject({ phase: "Complete", output: { to: { imageDigest: image.metadata.name } } });
  expect(image.dockerImageMetadata.Config.Labels).toMatchObject({
    "io.openshift.build.commit.id": commit,
    "io.openshift.build.commit.message": 'Say "first" for $5',
    "io.openshift.build.commit.ref": "main",
  });

  await oc("expose", "service", "site");
  await oc("create", "route", "edge", "secure", "--service=site");
  const fetch = await routeFetcher(cluster);
  const page = async (address) => (await fetch(address)).body;
  await eventually(() => page("http://site-shop.apps.localhost/")).toBe("first\n");
  await eventually(() => page("https://secure-shop.apps.localhost/")).toBe("first\n");
  expect((await fetch("http://site-shop.apps.localhost/notes.md")).status).toBe(404);

  await create(secret("licence", { key: "licensed\n" }));
  const change = {
    source: { secrets: [{ secret: { name: "licence" }, destinationDir: "keys" }] },
    strategy: { sourceStrategy: { incremental: true, env: [{ name: "GREETING", value: "again" }] } },
  };
  await oc("patch", "bc/site", "-p", JSON.stringify({ spec: change }));
  const changed = writeFiles(join(cluster.scratch, "changed"), {
    ...files,
    "index.html": "second\n",
    "build.sh": `${files["build.sh"]}; cat keys/key >> cache/builds`,
  });
  await oc("start-build", "site", "--from-dir", changed, "--wait");
  await eventually(() => page("http://site-shop.apps.localhost/")).toBe("second\n");
  await eventually(() => page("http://site-shop.apps.localhost/cache/builds")).toBe(
    "hello site-1\nagain site-2\nlicensed\n",
  );
  await eventually(async () => (await fetch("http://site-shop.apps.localhost/keys/key")).status).toBe(404);
});

test("a Docker build takes all its inputs, and its steps have no right on the node and no credential", async () => {
  const Dockerfile = `FROM replaced
USER 0
ARG WHO
COPY . /in
RUN rm -r /usr/libexec /bin/vi && mkdir /usr/libexec && touch /usr/libexec/new
RUN echo "inputs: $WHO $FROM_SECRET $(cat /in/version /in/keys/word /mounted/word) $(ls /in/taken)" | xargs
RUN echo "root is $(awk '{ print $2 }' /proc/self/uid_map)" && grep -E 'CapBnd|Seccomp:' /proc/self/status
RUN ! ls /var/run/secrets && ! ls /proc/1/root/ && ! chroot / true && ! mount -t tmpfs none /tmp && ! mknod /disk b 7 0
`;
  const repository = await git.commit("private", { "app/Dockerfile": Dockerfile, "app/version": "tagged\n" });
  await repository.git("tag", "v1");
  await git.commit("private", { "app/version": "newest\n" });
  const { status, log } = await build(
    "docker",
    {
      source: {
        git: { uri: repository.url, ref: "v1" },
        contextDir: "app",
        sourceSecret: { name: "login" },
        secrets: [{ secret: { name: "words" }, destinationDir: "keys" }],
        images: [{ from: BUILDER, paths: [{ sourcePath: "/usr/libexec/s2i/run", destinationDir: "app/taken" }] }],
      },
      strategy: {
        dockerStrategy: {
          from: BUILDER,
          buildArgs: [{ name: "WHO", value: "me" }],
          env: [{ name: "FROM_SECRET", valueFrom: { secretKeyRef: { name: "words", key: "word" } } }],
          volumes: [
            {
              name: "v",
              source: { type: "Secret", secret: { secretName: "words" } },
              mounts: [{ destinationPath: "/mounted" }],
            },
          ],
        },
      },
      postCommit: { command: ["touch"], args: ["/tmp/hooked"] },
      output: { to: { kind: "ImageStreamTag", name: "tool:latest" } },
    },
    secret("login", { username: "reader", password: "open:sesame" }),
    secret("words", { word: "a$b " }),
    stream("tool"),
  );
  expect(status.phase, log).toBe("Complete");
  expect(log).toContain("\ninputs: me a$b tagged a$b a$b run\n");
  expect(Number(/^root is (\d+)/m.exec(log)[1])).toBeGreaterThan(2e9);
  expect(log).toMatch(/CapBnd:\s+00000000800005fb\nSeccomp:\s+2/);
  const { spec } = await get("pod", "docker-build");
  expect(spec.initContainers.map(({ name }) => name)).toEqual([
    "git-clone",
    "extract-image-content",
    "manage-dockerfile",
  ]);
  expect(spec.volumes.filter((volume) => volume.hostPath || volume.projected)).toEqual([]);

  // What the build deleted stays deleted in the next one, and the hook has left nothing.
  const next = await build("hooked", {
    source: { dockerfile: "FROM tool\nRUN echo left: $(ls /usr/libexec) $(ls /tmp) $(ls /bin | grep -x vi)." },
    strategy: { dockerStrategy: { from: { kind: "ImageStreamTag", name: "tool:latest" } } },
    postCommit: { script: 'grep CapBnd /proc/self/status; echo "testing $1"; exit 3', args: ["now"] },
    output: { to: { kind: "ImageStreamTag", name: "tool:untested" } },
  });
  // The hook's shell is interactive, and its notices on the error stream can fall between any two writes of its output.
  expect(next.log).toMatch(/^left: new \.$.*CapBnd:\s+00000000800005fb\n.*testing now\n/ms);
  expect(next.status).toMatchObject({ phase: "Failed", reason: "PostCommitHookFailed" });
  expect((await get("is", "tool")).status.tags.map(({ tag }) => tag)).toEqual(["latest"]);
});

test("a failing build ends Failed, with its reason and the end of its log", async () => {
  const { url } = await git.commit("broken", { ".s2i/bin/assemble": "#!/bin/sh\necho no compiler; exit 1\n" });
  const strategy = { sourceStrategy: { from: BUILDER } };
  const [assembling, cloning] = await Promise.all([
    build("assembling", { source: { git: { uri: url } }, strategy }),
    build("cloning", { source: { git: { uri: url, ref: "missing" } }, strategy }),
  ]);
  expect(assembling.status).toMatchObject({ phase: "Failed", reason: "AssembleFailed" });
  expect(assembling.status.logSnippet).toContain("no compiler");
  expect(cloning.status).toMatchObject({ phase: "Failed", reason: "FetchSourceFailed" });
  expect(cloning.status.logSnippet).toContain("couldn't find remote ref missing");
});

test("a pod with hostUsers: false is root only in its own namespace, where its volumes keep their owners", async () => {
  const dir = writeFiles(join(cluster.scratch, "volume"), { given: "" });
  const volumeMounts = [
    { name: "dir", mountPath: "/data" },
    { name: "dir", mountPath: "/fixed", readOnly: true },
  ];
  await cluster.apply({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "mapped" },
    spec: {
      hostUsers: false,
      shareProcessNamespace: true,
      terminationGracePeriodSeconds: 0,
      containers: [
        { name: "main", image: BUSYBOX, command: ["sleep", "3600"], securityContext: { runAsUser: 0 }, volumeMounts },
      ],
      volumes: [{ name: "dir", hostPath: { path: dir } }],
    },
  });
  await cluster.kubectl("wait", "--for=condition=Ready", "pod/mapped", "--timeout=150s");
  const script = "cat /proc/self/uid_map; stat -c %u /bin/sh /data/given; echo made > /data/made; ! touch /fixed/other";
  expect(await cluster.kubectl("exec", "mapped", "--", "sh", "-ec", script)).toMatch(/^ +0 +2\d{9} +65536\n0\n0\n$/);
  expect(readFileSync(join(dir, "made"), "utf8")).toBe("made\n");
  expect(statSync(join(dir, "made")).uid).toBe(0);
});
