// The pages that are followed on one shared cluster: what each takes for granted, and what must come of its commands.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { writeImageArchive } from "../../src/node/images/archive.ts";
import { writeFiles } from "../support/builds.ts";
import { eventually, testCluster, webDeployment } from "../support/host.ts";
import { BUSYBOX, busyboxImage } from "../support/images.ts";

const web = (replicas = 1) =>
  webDeployment("web", replicas, "hello", { readinessProbe: { tcpSocket: { port: 8080 } } });
const SERVICE = {
  apiVersion: "v1",
  kind: "Service",
  metadata: { name: "web" },
  spec: { selector: { app: "web" }, ports: [{ port: 8080 }] },
};
const ROLLOUT = "oc rollout status deployment/web";

/**
 * Each reading is given its `page` and its `reader`, who is the administrator until `logIn(USER)`. `newProject(...objects)`
 * makes the project that stands for the page's `shop`. What a reading leaves of its page is followed afterwards.
 */
export const READINGS = {
  async "docs/backup.md"({ page, reader }) {
    const copy = testCluster();
    writeFiles(reader.home, { passphrase: "open sesame\n" });
    reader.substitute(["/backups/", ""], ["/root/passphrase", "passphrase"], ["/srv/cluster", copy.dir]);
    expect(await page.through("up --dir")).toContain("Underway is ready");
    await reader.type("underway backup FILE");
    expect(await page.through("tar --list")).toContain("credentials.json");
  },

  async "docs/cluster.md"({ page, reader }) {
    await eventually(() => reader.type("oc get clusteroperators")).toContain("image-registry");
    expect(await page.through("clusterversion")).toContain("version");
    expect(await page.through("clusteroperators")).toContain("image-registry");
  },

  async "docs/console.md"({ page, reader, logIn, newProject }) {
    logIn("developer");
    await newProject();
    await reader.type(`oc run web-5c7d9-x2x4k --image=${BUSYBOX} --restart=Never -- true`);
    expect(await page.through("podtimeline")).toContain("web-5c7d9-x2x4k");
  },

  async "docs/deploying.md"({ page, reader, logIn, newProject }) {
    logIn("developer");
    await newProject();
    const metadata = { name: "mysql" };
    const objects = [{ apiVersion: "v1", kind: "ConfigMap", metadata, data: { user: "${MYSQL_USER}" } }];
    const template = { apiVersion: "template.openshift.io/v1", kind: "Template", metadata, objects };
    writeFiles(reader.home, { "mysql.json": JSON.stringify({ ...template, parameters: [{ name: "MYSQL_USER" }] }) });
    expect(await page.through("new-app")).toContain('configmap "mysql" created');
    expect(await page.through("oc process")).toContain("configmap/mysql configured");
  },

  async "docs/idling.md"({ page, reader, logIn, newProject }) {
    logIn("developer");
    await newProject(web(), SERVICE);
    await reader.type(ROLLOUT);
    await eventually(() => reader.type("oc get endpoints web")).toContain(":8080");
    reader.substitute(["jenkins", "web"]);
    expect(await page.through("oc idle")).toContain("has been idled");
    expect(await page.through("idle-after")).not.toContain("Warning");
  },

  async "docs/image-streams.md"({ page, reader, mirror, logIn, newProject }) {
    logIn("developer");
    const project = await newProject(web(0));
    const { digest } = await mirror.push(busyboxImage("example/web:1"));
    reader.substitute(["MINE", "default"], ["THEIRS", project]);
    await page.through("set triggers");
    await eventually(() => reader.type("oc get deployment web -o wide")).toContain(digest);
  },

  async "docs/images.md"({ page, reader }) {
    await writeImageArchive(join(reader.home, "app.tar"), [busyboxImage("app:1")]);
    reader.substitute([/^docker save .*/g, "true"]);
    expect(await page.through("image list")).toContain("app:1");
  },

  async "docs/monitoring.md"({ page, reader }) {
    await page.through("create token");
    const token = readFileSync(join(reader.home, "token"), "utf8");
    const curl = 'curl -f --cacert "$UNDERWAY_DIR/ca.crt" "$(oc whoami --show-server)/metrics"';
    expect(await reader.type(`${curl} --oauth2-bearer ${token}`)).toContain("apiserver_request_total");
  },

  async "docs/networking.md"({ page, reader, logIn, newProject }) {
    logIn("developer");
    await newProject(web());
    await reader.type(ROLLOUT);
    reader.substitute(["41234", String(JSON.parse(await page.through("published-ports"))[80])]);
    expect(await page.through("curl")).toContain("hello");
  },

  async "docs/projects.md"({ page, reader, cluster, logIn, newProject }) {
    logIn("developer");
    expect(await page.through("oc delete project")).toContain("deleted");
    const needsRoot = web();
    needsRoot.spec.template.spec.containers[0].securityContext = { runAsUser: 0 };
    await newProject(needsRoot);
    reader.substitute([/^.*# as a cluster administrator/g, `KUBECONFIG=${cluster.kubeconfig} $&`]);
    await page.through("set serviceaccount");
    await reader.type(ROLLOUT);
    expect(await reader.type("oc exec deployment/web -- id")).toContain("uid=0");
  },

  async "docs/promises.md"({ page, reader, newProject }) {
    const spec = { nodeSelector: { no: "where" }, containers: [{ name: "web", image: BUSYBOX }] };
    await newProject({ apiVersion: "v1", kind: "Pod", metadata: { name: "web-0" }, spec });
    await eventually(() => reader.type("kubectl get waits")).toContain("web-0");
    reader.substitute([" --watch", ""]);
    expect(await page.through("get waits -A")).toContain("web-0");
    await reader.type("kubectl delete pod web-0");
    expect(await page.through("object.name=web-0")).toContain("reason: Requested");
  },

  async "docs/registry.md"({ page, reader, cluster, logIn, newProject }) {
    logIn("kubeadmin");
    await newProject();
    await cluster.createNamespace("tools");
    const config = { Cmd: ["sleep", "3600"] };
    await writeImageArchive(join(reader.home, "app.tar"), [busyboxImage("localhost/app:latest", { config })]);
    const storage = `[storage]\ndriver="vfs"\ngraphroot="${reader.home}/images"\nrunroot="${reader.home}/run"\n`;
    writeFiles(reader.home, { "storage.conf": storage, "auth.json": "{}" });
    await reader.type("export CONTAINERS_STORAGE_CONF=~/storage.conf REGISTRY_AUTH_FILE=~/auth.json");
    await reader.type("buildah pull docker-archive:app.tar");
    await eventually(() => reader.type("oc get serviceaccount default -o yaml")).toContain("imagePullSecrets");
    await page.through("oc run");
    expect(await reader.type("oc wait pod/app --for=condition=Ready")).toContain("condition met");
  },

  async "docs/routes.md"({ page, logIn, newProject }) {
    logIn("developer");
    await newProject(web(), SERVICE);
    expect(await page.through("http://")).toContain("hello");
    expect(await page.through("https://")).toContain("hello");
  },

  async "docs/security.md"({ page, reader, cluster, newProject }) {
    await cluster.createNamespace("team");
    await newProject({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "app" } });
    const [, claims] = (await page.through("create token")).split(".");
    expect(JSON.parse(Buffer.from(claims, "base64url").toString()).aud).toEqual(["vault"]);
    await expect(reader.type(`kubectl run root -n team --privileged --image=${BUSYBOX}`)).rejects.toThrow("baseline");
  },

  async "docs/storage.md"({ page, logIn, newProject }) {
    logIn("developer");
    await newProject(web());
    expect(await page.through("get pvc")).toMatch(/data +Bound .* 1Gi +RWO +local/);
  },

  async "docs/users.md"({ page, reader, newProject }) {
    await newProject();
    reader.substitute(["-cB users.htpasswd ana", "-cbB users.htpasswd ana sesame"]);
    expect(await page.through("who-can")).toContain("team");
    await reader.type("oc login -u ana -p sesame");
    expect(await reader.type("oc auth can-i delete pods -n shop")).toBe("yes\n");
  },

  async "docs/why.md"({ page, reader, newProject }) {
    await newProject(
      webDeployment("api", 2, "", { name: "busybox", envFrom: [{ configMapRef: { name: "settings" } }] }),
    );
    reader.substitute([/.* --from .*/g, "$&; test $? = 1"]);
    expect(await page.through("--from")).toContain("ConfigMap settings does not exist");
  },
};
