// OpenShift's own templates and tools, unmodified, as an ordinary user. Their images are stand-ins, from a mirror.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, test } from "vitest";
import { REGISTRY_HOST } from "../../src/model/image-streams.ts";
import { finishedBuild, s2iBuilderImage, startGitServer, writeFiles } from "../support/builds.ts";
import { CHECKOUT, newCluster, run } from "../support/cluster.ts";
import { busyboxImage } from "../support/images.ts";
import { poller } from "../support/poll.ts";
import { routeFetcher } from "../support/routes.ts";
import { jenkinsImage, mysqlImage, phpImage, startMirror } from "../support/stand-ins.ts";

const LIBRARY = join(CHECKOUT, "../shared/corpus/openshift-library");
const hasLibrary = existsSync(LIBRARY);
const PHASE = String.raw`{.metadata.annotations.openshift\.io/deployment\.phase}`;
const SIDE_BY_SIDE = { concurrent: true, timeout: 600_000 };

const cluster = newCluster();
let mirror, git, fetch;

beforeAll(async () => {
  await cluster.start();
  [mirror, git, fetch] = await Promise.all([startMirror(cluster), startGitServer(cluster), routeFetcher(cluster)]);
  const images = [s2iBuilderImage("ubi9/nodejs-22:latest"), s2iBuilderImage("ubi9/nodejs-20:latest")];
  for (const image of [...images, busyboxImage("library/busybox:1")]) await mirror.push(image);
  if (!hasLibrary) return;
  await mirror.push(phpImage("ubi8/php-74:latest"));
  await mirror.push(mysqlImage("sclorg/mysql-80-c8s:latest"));
  await mirror.push(jenkinsImage("openshift/origin-jenkins:latest"));
  // The tags of 2019. As in OpenShift's own streams, they are pulled through the integrated registry.
  const tag = (from, to) => cluster.oc("tag", "--reference-policy=local", "-n", "openshift", from, to);
  await tag("registry.access.redhat.com/ubi8/php-74:latest", "php:7.1");
  await tag("quay.io/sclorg/mysql-80-c8s:latest", "mysql:5.7");
});
afterEach(({ task }) => void (task.result?.state === "fail" && console.error(cluster.complaints())));
afterAll(async () => {
  await mirror?.stop();
  await cluster.dispose();
});

async function inNewProject(name) {
  const user = await cluster.login();
  await user.oc("new-project", name);
  return user;
}

/** `oc` takes a Template of the old, groupless form only once it is stored. */
async function instantiate(oc, form, name, ...parameters) {
  const file = join(LIBRARY, form === "current" ? "current/templates" : form, `${name}.json`);
  if (form !== "current") await oc("create", "-f", file);
  const template = form === "current" ? ["-f", file] : ["--template", name];
  await oc("new-app", ...template, ...parameters.flatMap((parameter) => ["-p", parameter]), { env: git.env });
}

function startBuild(oc, name, dockerfile) {
  const spec = { source: { dockerfile }, strategy: { dockerStrategy: {} } };
  const input = JSON.stringify({ apiVersion: "build.openshift.io/v1", kind: "Build", metadata: { name }, spec });
  return oc("create", "-f", "-", { input });
}

const patiently = (expect, probe) => poller(300_000, expect)(probe);
const page = async (url) => (await fetch(url)).body;

const CONNECT = `$db = new mysqli(getenv("DATABASE_SERVICE_NAME"), getenv("DATABASE_USER"), getenv("DATABASE_PASSWORD"), getenv("DATABASE_NAME"));`;
const SHOP = {
  "health.php": "OK",
  "index.php": `<?php ${CONNECT} echo $db->query("SELECT name FROM cakes")->fetch_column();`,
  "migrate.php": `<?php ${CONNECT} $db->query("CREATE OR REPLACE TABLE cakes AS SELECT '" . (getenv("CAKE") ?: "lemon") . "' AS name");`,
  "migrate-database.sh": "#!/bin/sh\nexec php migrate.php\n",
  "vendor/bin/phpunit": "#!/bin/sh\nexec php -l index.php\n",
};

describe.skipIf(!hasLibrary)("templates", SIDE_BY_SIDE, () => {
  const app = "cakephp-mysql-example";

  async function buildShop(expect, form) {
    const project = `cakes-${form}`;
    const { oc } = await inNewProject(project);
    const { url } = await git.commit(project, SHOP);
    await instantiate(oc, form, app, `SOURCE_REPOSITORY_URL=${url}`);
    const { status, log } = await finishedBuild(oc, `${app}-1`);
    expect(status.phase, log).toBe("Complete");
    expect(log).toMatch(/Running post commit hook.*No syntax errors detected in index.php/s);
    return { oc, project, log, shop: () => page(`http://${app}-${project}.apps.localhost/`) };
  }

  test("the CakePHP template of 2019 serves from its database, and a failing migration fails its rollout", async ({
    expect,
  }) => {
    const { oc, log, shop } = await buildShop(expect, "2019-02");
    await patiently(expect, shop).toBe("lemon");
    expect(log).toContain(`Pulling image ${REGISTRY_HOST}/openshift/php@`);
    const image = await oc("get", "pods", "-l", "name=mysql", "-o", "jsonpath={..containers[0].image}");
    expect(image).toContain(`${REGISTRY_HOST}/openshift/mysql@`);

    await oc("rollout", "status", `dc/${app}`);
    await oc("set", "env", `dc/${app}`, "CAKE=baker's");
    await patiently(expect, () => oc("logs", "--version=2", `dc/${app}`)).toContain("error in your SQL syntax");
    // The template has its hook retried for six hours. Rather than wait, the next rollout gives up at the first failure.
    await oc("rollout", "cancel", `dc/${app}`);
    await oc("wait", `rc/${app}-2`, `--for=jsonpath=${PHASE}=Failed`, "--timeout=300s");
    const strategy = { recreateParams: { pre: { failurePolicy: "Abort" } } };
    await oc("patch", `dc/${app}`, "-p", JSON.stringify({ spec: { strategy } }));
    await oc("rollout", "latest", `dc/${app}`);
    await expect(oc("rollout", "status", `dc/${app}`)).rejects.toThrow("has failed progressing");
    expect(await oc("logs", "--version=3", `dc/${app}`)).toContain("error in your SQL syntax");
    await patiently(expect, shop).toBe("lemon");
  });

  test("today's CakePHP template serves from its database, and a failing test fails its build", async ({ expect }) => {
    const { oc, project, shop } = await buildShop(expect, "current");
    // Its hook is written in a Deployment, which has no such field, so the migration is the user's to run.
    for (const name of ["mysql", app]) await oc("rollout", "status", `deployment/${name}`);
    await patiently(expect, () => oc("exec", `deployment/${app}`, "--", "./migrate-database.sh")).toBe("");
    await patiently(expect, shop).toBe("lemon");

    await git.commit(project, { "index.php": "<?php echo (" });
    await oc("start-build", app);
    const { status, log } = await finishedBuild(oc, `${app}-2`);
    expect(status).toMatchObject({ phase: "Failed", reason: "PostCommitHookFailed" });
    expect(log).toContain("Errors parsing index.php");
    await patiently(expect, shop).toBe("lemon");
  });

  test.for(["2017-09", "2019-02", "current"])(
    "Jenkins, %s, keeps its data, and wakes by Route and by Service",
    async (form, { expect }) => {
      const project = `ci-${form}`;
      const { oc } = await inNewProject(project);
      await instantiate(oc, form, "jenkins-persistent");
      await oc("run", "client", "--image=busybox:1", "--", "sh", "-c", "trap exit TERM; sleep 3600 & wait");
      const byRoute = () => page(`https://jenkins-${project}.apps.localhost/starts`);
      const byService = () => oc("exec", "client", "--", "wget", "-qO-", "http://jenkins/starts");

      await patiently(expect, byRoute).toMatch(/^jenkins-1-\w+\n$/);
      await oc("wait", "pod/client", "--for=condition=Ready", "--timeout=300s");
      await oc("rollout", "status", "dc/jenkins");

      let before = await byRoute();
      for (const wake of [byRoute, byService]) {
        await oc("idle", "jenkins");
        await oc("wait", "pods", "-l", "name=jenkins", "--for=delete", "--timeout=300s");
        const after = await wake();
        expect(after).toMatch(new RegExp(`^${before}jenkins-1-\\w+\\n$`));
        before = after;
        await patiently(expect, () => oc("get", "service/jenkins", "-o", "json")).not.toContain("idled-at");
      }
    },
  );
});

describe("tools", SIDE_BY_SIDE, () => {
  test("a Dockerfile's images come from a mirror that the build reaches, or else through the cluster", async ({
    expect,
  }) => {
    const { oc } = await inNewProject("mirrored");
    await oc("import-image", "base:1", "--from=busybox:1", "--reference-policy=local", "--confirm");
    const rule = {
      source: "near.test",
      mirrors: [`${REGISTRY_HOST}/mirrored`],
      mirrorSourcePolicy: "NeverContactSource",
    };
    const [apiVersion, metadata] = ["config.openshift.io/v1", { name: "near" }];
    await cluster.apply({ apiVersion, kind: "ImageTagMirrorSet", metadata, spec: { imageTagMirrors: [rule] } });
    const build = (name, dockerfile) => startBuild(oc, name, dockerfile).then(() => finishedBuild(oc, name));
    const both = await build(
      "both",
      "FROM near.test/base:1 AS near\nFROM busybox:1\nCOPY --from=near /etc/passwd /near",
    );
    expect(both.status.phase, both.log).toBe("Complete");
    expect(both.log).toMatch(
      /Pulling image near.test\/base:1 \.\.\.\nPulling image busybox:1 \.\.\.\nThe build cannot pull it/,
    );
    const missing = await build("missing", "FROM quay.io/no/such:1");
    expect(missing.status.reason).toBe("PullBuilderImageFailed");
    expect(missing.log).toContain(`${mirror.host} answered 404`);
  });

  test("a project's owner can cancel a running build, but neither enter nor alter its pod", async ({ expect }) => {
    const { oc } = await inNewProject("guarded");
    await startBuild(oc, "slow", "FROM busybox:1\nRUN sleep 3600");
    const pod = "pod/slow-build";
    await oc("wait", pod, "--for=create", "--timeout=300s");
    await oc("wait", pod, "--for=condition=Ready", "--timeout=300s");
    for (const command of [
      ["exec", pod, "--", "true"],
      ["attach", pod],
    ])
      await expect(oc(...command)).rejects.toThrow("exceeds your permissions");
    await expect(oc("set", "image", pod, "docker-build=busybox:1")).rejects.toThrow("unable to validate");
    const debugging = JSON.stringify({ spec: { ephemeralContainers: [{ name: "debug", image: "busybox:1" }] } });
    const path = "/api/v1/namespaces/guarded/pods/slow-build/ephemeralcontainers";
    const changed = await oc("patch", pod, "--dry-run=client", "-p", debugging, "-o", "json");
    await expect(oc("replace", "--raw", path, "-f", "-", { input: changed })).rejects.toThrow("forbidden");
    await oc("cancel-build", "slow");
    await oc("wait", "build/slow", "--for=jsonpath={.status.phase}=Cancelled", "--timeout=300s");
  });

  test("nodeshift builds and deploys a directory", async ({ expect }) => {
    const { kubeconfig } = await inNewProject("shifted");
    const manifest = { name: "greeter", version: "1.0.0", files: ["package.json", "index.html"] };
    const files = { "package.json": JSON.stringify(manifest), "index.html": "from nodeshift\n" };
    const cwd = writeFiles(join(cluster.scratch, "greeter"), files);
    const nodeshift = join(CHECKOUT, "node_modules/nodeshift/bin/nodeshift");
    const output = await run([process.execPath, nodeshift, "deploy", "--expose"], {
      cwd,
      env: { KUBECONFIG: kubeconfig },
    });
    expect(output).toContain("build greeter-s2i-1 complete");
    await patiently(expect, () => page("https://greeter-shifted.apps.localhost/")).toBe("from nodeshift\n");
  });
});
