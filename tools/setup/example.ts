// Starts a cluster and puts a small web server on it, made from the machine's static busybox. Arguments go to `up`.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { shellQuote } from "../../src/model/shell.ts";
import { print, say } from "../../src/cli/output.ts";
import type { Client } from "../../src/client/client.ts";
import { adminClient } from "../../src/cluster/admin.ts";
import { ClusterDir, DEFAULT_DIR } from "../../src/cluster/directory.ts";
import { findProgram } from "../../src/cluster/programs.ts";
import { readSettings } from "../../src/cluster/settings.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Service } from "../../src/model/generated/core-v1.ts";
import { LOOPBACK, PUBLISHED_PORTS } from "../../src/model/load-balancer.ts";
import { messageOf } from "../../src/model/log.ts";
import { apiVersionOf, type Resource } from "../../src/model/object.ts";
import { type ArchiveEntry, writeImageArchive } from "../../src/node/images/archive.ts";
import { loadImageArchive } from "../../src/node/images/load.ts";

const IMAGE = "localhost/hello:1";
const HELLO = { namespace: "default", name: "hello" };
const PORT = 8080;
const GREETING = "Hello from Underway";
const DEADLINE_MS = 120_000;
const SERVE = `echo "${GREETING}, in the pod $HOSTNAME" >/tmp/index.html
trap exit TERM
httpd -f -vv -p ${PORT} -h /tmp & wait`;

async function loadImage(dir: ClusterDir): Promise<void> {
  const busybox = findProgram("busybox") ?? "busybox";
  const applets = execFileSync(busybox, ["--list"], { encoding: "utf8" }).match(/^(?!busybox$).+/gm) ?? [];
  const layer: ArchiveEntry[] = [
    { name: "bin/", type: "directory" },
    { name: "tmp/", type: "directory", mode: 0o1777 },
    { name: "bin/busybox", content: readFileSync(busybox), mode: 0o755 },
    ...applets.map((applet): ArchiveEntry => ({ name: `bin/${applet}`, type: "symlink", linkname: "busybox" })),
  ];
  const scratch = mkdtempSync(join(tmpdir(), "underway-example-"));
  try {
    const config = { User: "1001", Env: ["PATH=/bin"], Cmd: ["sh", "-c", SERVE] };
    await writeImageArchive(join(scratch, "hello.tar"), [{ name: IMAGE, config, layers: [layer] }]);
    await loadImageArchive(dir.images, join(scratch, "hello.tar"));
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

async function deploy(client: Client): Promise<void> {
  const labels = { app: HELLO.name };
  const apply = (resource: Resource, spec: object): Promise<unknown> => {
    const object = { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { ...HELLO, labels }, spec };
    return client.patch(resource, HELLO, object, { type: "apply", fieldManager: "example", force: true });
  };
  const container = { name: "web", image: IMAGE, ports: [{ containerPort: PORT }] };
  await apply(Deployment, {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: [container] } },
  });
  await apply(Service, { type: "LoadBalancer", selector: labels, ports: [{ port: PORT }] });
}

async function answeringUrl(client: Client): Promise<string> {
  const { metadata, status } = await client.get(Service, HELLO);
  if (!status?.loadBalancer?.ingress?.length) throw new Error("its Service has no address");
  const moved = JSON.parse(metadata.annotations?.[PUBLISHED_PORTS] ?? "{}") as Record<number, number>;
  const url = `http://${LOOPBACK}:${moved[PORT] ?? PORT}/`;
  const page = await (await fetch(url, { signal: AbortSignal.timeout(2000) })).text();
  if (!page.includes(GREETING)) throw new Error(`something else answers at ${url}`);
  return url;
}

async function untilAnswering(client: Client): Promise<string> {
  for (const deadline = performance.now() + DEADLINE_MS; ; await delay(50)) {
    try {
      return await answeringUrl(client);
    } catch (error) {
      if (performance.now() < deadline) continue;
      throw new Error(`The example does not answer (${messageOf(error)}); see "bin/underway logs".`, { cause: error });
    }
  }
}

function printNextSteps(dir: ClusterDir, url: string): void {
  const where = dir.path === DEFAULT_DIR ? "" : ` --dir ${shellQuote(dir.path)}`;
  print(
    "",
    `The example answers at ${url}`,
    "",
    "Next, with kubectl or oc:",
    `  export KUBECONFIG=${shellQuote(dir.kubeconfig)}`,
    "  kubectl get pods",
    "  kubectl logs deployment/hello",
    "  kubectl exec -it deployment/hello -- sh",
    "",
    `  bin/underway status${where}`,
    `  sudo bin/underway down${where}     # stops the cluster, and keeps its data`,
    `  sudo bin/underway delete${where}   # removes all of it`,
  );
}

const { values } = parseArgs({ options: { dir: { type: "string" } }, strict: false });
const dir = new ClusterDir(String(values.dir ?? process.env["UNDERWAY_DIR"] ?? DEFAULT_DIR));
const underway = fileURLToPath(new URL("../../bin/underway", import.meta.url));
const { status } = spawnSync(process.execPath, [underway, "up", ...process.argv.slice(2)], { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);

const client = adminClient(dir, readSettings(dir));
try {
  say("==> Deploying the example");
  await loadImage(dir);
  await deploy(client);
  printNextSteps(dir, await untilAnswering(client));
} catch (error) {
  say(`underway: ${messageOf(error)}`);
  process.exitCode = 1;
} finally {
  client.close();
}
