// Starts a cluster, builds example/ on the machine's static busybox, and serves it at a Route. Arguments go to `up`.
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { print, say } from "../../src/cli/output.ts";
import type { Client } from "../../src/client/client.ts";
import { type AdminAccess, adminAccess, adminClient } from "../../src/cluster/admin.ts";
import { readCredentials } from "../../src/cluster/credentials.ts";
import { ClusterDir, defaultDir } from "../../src/cluster/directory.ts";
import { findProgram } from "../../src/cluster/programs.ts";
import { type ClusterSettings, readSettings } from "../../src/cluster/settings.ts";
import { Build } from "../../src/model/generated/openshift-build-v1.ts";
import { ImageStream } from "../../src/model/generated/openshift-image-v1.ts";
import { ProjectRequest } from "../../src/model/generated/openshift-project-v1.ts";
import { Route } from "../../src/model/generated/openshift-route-v1.ts";
import { resolveTag } from "../../src/model/image-streams.ts";
import { LOOPBACK } from "../../src/model/load-balancer.ts";
import { messageOf } from "../../src/model/log.ts";
import { shellQuote } from "../../src/model/shell.ts";
import { isStatus } from "../../src/model/status.ts";
import { type ArchiveEntry, packTar } from "../../src/node/images/archive.ts";
import { APP, BASE, OBJECTS, PROJECT } from "./example-objects.ts";

const DEADLINE_MS = 180_000;
const BASE_DOCKERFILE = "FROM scratch\nADD root.tar /\nENV PATH=/bin\n";

const inCheckout = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));

async function baseSource(): Promise<ArchiveEntry[]> {
  const busybox = findProgram("busybox") ?? "busybox";
  const applets = execFileSync(busybox, ["--list"], { encoding: "utf8" }).match(/^(?!busybox$).+/gm) ?? [];
  const root = await packTar([
    { name: "bin/", type: "directory" },
    { name: "tmp/", type: "directory", mode: 0o1777 },
    { name: "bin/busybox", content: readFileSync(busybox), mode: 0o755 },
    ...applets.map((applet): ArchiveEntry => ({ name: `bin/${applet}`, type: "symlink", linkname: "busybox" })),
  ]);
  return [
    { name: "Dockerfile", content: BASE_DOCKERFILE },
    { name: "root.tar", content: root },
  ];
}

function appSource(): ArchiveEntry[] {
  return ["Dockerfile", "index.html"].map((name) => ({ name, content: readFileSync(inCheckout(`example/${name}`)) }));
}

/** What exists already stays as its user has left it. */
async function createObjects(client: Client): Promise<void> {
  const unlessThere = (error: unknown): void => {
    if (!isStatus(error, "AlreadyExists")) throw error;
  };
  await client.create(ProjectRequest, { metadata: { name: PROJECT } }).catch(unlessThere);
  for (const [resource, name, fields] of OBJECTS) {
    const metadata = { ...fields.metadata, namespace: PROJECT, name };
    await client.create(resource, { ...fields, metadata }).catch(unlessThere);
  }
}

/** Repeats a look until it does not throw. */
async function until<T>(what: string, look: () => Promise<T>): Promise<T> {
  for (const deadline = performance.now() + DEADLINE_MS; ; await delay(100)) {
    try {
      return await look();
    } catch (cause) {
      if (performance.now() < deadline) continue;
      throw new Error(`Gave up waiting for ${what} (${messageOf(cause)}); see "bin/underway logs".`, { cause });
    }
  }
}

/** As `oc start-build --from-dir` does. */
async function startBuild({ server, caCert, cert, key }: AdminAccess, name: string, source: Buffer): Promise<Build> {
  const url = `${server}/apis/${Build.group}/v1/namespaces/${PROJECT}/buildconfigs/${name}/instantiatebinary`;
  const request = https.request(url, { method: "POST", ca: caCert, cert, key, agent: false }).end(source);
  const [response] = (await once(request, "response")) as [IncomingMessage];
  const answer = JSON.parse(await text(response)) as Build & { message?: string };
  if (answer.kind !== Build.kind) throw new Error(`The build of ${name} did not start: ${answer.message}`);
  return answer;
}

async function buildOnce(client: Client, access: AdminAccess, name: string, source: ArchiveEntry[]): Promise<void> {
  if (resolveTag(await client.get(ImageStream, { namespace: PROJECT, name }), "latest")) return;
  say(`==> Building the image ${name}`);
  const { metadata } = await startBuild(access, name, await packTar(source));
  const { phase, message, logSnippet } = await until(`the build ${metadata.name}`, async () => {
    const { status } = await client.get(Build, metadata);
    if (!status?.completionTimestamp) throw new Error(status?.message ?? `it is ${status?.phase}`);
    return status;
  });
  if (phase !== "Complete") throw new Error(`The build ${metadata.name} is ${phase}: ${message}\n${logSnippet ?? ""}`);
}

async function answeringUrl(client: Client, { routerAddress = LOOPBACK, httpPort }: ClusterSettings): Promise<string> {
  const { host } = (await client.get(Route, { namespace: PROJECT, name: APP })).spec;
  const options = { host: routerAddress, port: httpPort, headers: { host }, agent: false };
  const request = http.get({ ...options, signal: AbortSignal.timeout(5000) });
  const [response] = (await once(request, "response")) as [IncomingMessage];
  await text(response);
  if (response.statusCode !== 200) throw new Error(`the router answers ${response.statusCode}`);
  return `http://${host}${httpPort === 80 ? "" : `:${httpPort}`}/`;
}

function printNextSteps(dir: ClusterDir, url: string): void {
  const where = dir.path === defaultDir() ? "" : ` --dir ${shellQuote(dir.path)}`;
  const sudo = readSettings(dir).rootless ? "" : "sudo ";
  print(
    "",
    `The example answers at ${url}`,
    "",
    "Next, log in as the developer with the command above, and follow docs/tour.md:",
    `  oc project ${PROJECT}`,
    "  oc status",
    `  oc logs build/${APP}-1`,
    `  oc start-build ${APP} --from-dir=example --follow   # after changing example/index.html`,
    "",
    `  bin/underway status${where}`,
    `  ${sudo}bin/underway down${where}     # stops the cluster, and keeps its data`,
    `  ${sudo}bin/underway delete${where}   # removes all of it`,
  );
}

const { values } = parseArgs({ options: { dir: { type: "string" } }, strict: false });
const dir = new ClusterDir(String(values.dir ?? process.env["UNDERWAY_DIR"] ?? defaultDir()));
const up = [inCheckout("bin/underway"), "up", ...process.argv.slice(2)];
const { status } = spawnSync(process.execPath, up, { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);

const settings = readSettings(dir);
const client = adminClient(dir, settings);
try {
  const access = adminAccess(settings, readCredentials(dir));
  await createObjects(client);
  await buildOnce(client, access, BASE, await baseSource());
  await buildOnce(client, access, APP, appSource());
  printNextSteps(dir, await until("the example's Route", () => answeringUrl(client, settings)));
} catch (error) {
  say(`underway: ${messageOf(error)}`);
  process.exitCode = 1;
} finally {
  client.close();
}
