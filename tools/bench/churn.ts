// Steady churn for a long time: do memory, descriptors and the store's files level off?
import { readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { readSettings, SERVER } from "../../src/cluster/settings.ts";
import { ConfigMap, Namespace, Pod, Service } from "../../src/model/generated/core-v1.ts";
import { Route } from "../../src/model/generated/openshift-route-v1.ts";
import { isPodActive, isPodReady } from "../../src/model/pod.ts";
import { createProject, deploy, expose, fetchText, ON_FAKE_NODES, webServer } from "./apps.ts";
import { printHead, printRow } from "./report.ts";
import { onRig, REAL_NODE, type Rig } from "./rig.ts";

const FAKE_NODES = 10;
/** A project lasts this long, and is then deleted and made again. Each ends with a row. */
const ROUND_MINUTES = 5;
const VISIT_EVERY_SECONDS = 20;
const namespace = "churn";
const web = { namespace, name: "web" };
const host = "web.apps.localhost";

interface Tally {
  fake: number;
  web: number;
  unanswered: number;
}

export function churn(minutes: number, interrupted: AbortSignal): Promise<string | undefined> {
  return onRig({ minutes: minutes * 1.1 + 3, fakeNodes: FAKE_NODES, interrupted }, async (rig) => {
    rig.begin("churning");
    await rig.informers.of(Pod).loaded();
    const ofEach = ["MiB", "descriptors", "CPU, s"];
    const columns = ["Server", "Agent"].flatMap((who) => ofEach.map((what) => `${who} ${what}`));
    printHead("Minute", "Fake pods replaced", "Real pods replaced", ...columns, "Store, MiB");
    const pidsNow = (): string => [SERVER, REAL_NODE].map((name) => rig.footprint(name).pid).join();
    const pids = pidsNow();
    const tally = { fake: 0, web: 0, unanswered: 0 };
    const beganMs = performance.now();
    for (let done = 0; done < minutes; done += ROUND_MINUTES) {
      await furnish(rig);
      const leftMs = beganMs + Math.min(done + ROUND_MINUTES, minutes) * 60_000 - performance.now();
      await rig.steadily(Math.floor(leftMs / 1000), 1000, (second) => stir(rig, second, tally));
      if (pidsNow() !== pids) throw new Error("the server or the agent has restarted");
      const footprints = [SERVER, REAL_NODE].map(rig.footprint);
      const cells = footprints.flatMap((each) => [each.residentMiB, each.descriptors, each.cpuSeconds]);
      printRow(Math.round((performance.now() - beganMs) / 60_000), tally.fake, tally.web, ...cells, storeMiB(rig));
      await rig.client.delete(Namespace, { name: namespace });
      await rig.until(Namespace, (table) => !table.get(namespace));
    }
    console.log(`\nRequests to the Route that failed: ${tally.unanswered}.`);
  });
}

async function furnish(rig: Rig): Promise<void> {
  const { client } = rig;
  await createProject(rig, namespace);
  await client.create(ConfigMap, { metadata: web });
  await expose(rig, web);
  await expose(rig, { namespace, name: "fake" });
  await client.create(Route, { metadata: web, spec: { host, to: { kind: "Service", name: web.name } } });
  const { containers, ...spec } = webServer("web");
  const volumeMounts = [{ name: "settings", mountPath: "/settings" }];
  await deploy(rig, web, 3, {
    ...spec,
    containers: containers.map((container) => ({ ...container, volumeMounts })),
    volumes: [{ name: "settings", configMap: { name: web.name } }],
  });
  await deploy(rig, { namespace, name: "fake" }, 15, ON_FAKE_NODES);
}

/** One second's work. */
async function stir(rig: Rig, second: number, tally: Tally): Promise<void> {
  await replaceOldest(rig, "fake", tally);
  if (second % VISIT_EVERY_SECONDS !== VISIT_EVERY_SECONDS / 2) return;
  const { httpPort: port } = readSettings(rig.dir);
  if (!(await fetchText({ host: "127.0.0.1", port, headers: { host }, signal: rig.signal }))) tally.unanswered++;
  await replaceOldest(rig, "web", tally);
  await visit(rig, second);
}

async function replaceOldest({ client, informers }: Rig, app: "fake" | "web", tally: Tally): Promise<void> {
  const oldest = informers
    .of(Pod)
    .table.all()
    .find((pod) => pod.metadata.labels?.["app"] === app && isPodActive(pod) && isPodReady(pod));
  if (!oldest) return;
  // On a slow server the last second's step may have chosen the same pod.
  await client.deleteAll(Pod, { namespace, fieldSelector: `metadata.name=${oldest.metadata.name}` });
  tally[app]++;
}

/** A client that comes, changes things, and goes away in the middle of a watch. */
async function visit(rig: Rig, second: number): Promise<void> {
  const client = rig.connect();
  try {
    await client.watch(Pod, { namespace }).next();
    await client.patch(ConfigMap, web, { data: { second: String(second) } });
    const { metadata } = await expose(rig, { namespace, name: `passing-${second}` }, web.name);
    await client.delete(Service, metadata);
  } finally {
    client.close();
  }
}

function storeMiB({ dir }: Rig): number {
  const folder = dirname(dir.store);
  return readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0) / 2 ** 20;
}
