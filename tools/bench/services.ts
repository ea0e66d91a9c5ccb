// How long a change to one Service takes to reach a node's packets, among more and more other Services.
import { setTimeout as delay } from "node:timers/promises";
import { SERVER } from "../../src/cluster/settings.ts";
import { dialFrom } from "../../src/linux/sockets.ts";
import { Service } from "../../src/model/generated/core-v1.ts";
import { createProject, deploy, expose, fetchText, PORT, webServer } from "./apps.ts";
import { timed } from "./measures.ts";
import { percentile, printHead, printRow } from "./report.ts";
import { inParallel, onRig, REAL_NODE, type Rig } from "./rig.ts";

const namespace = "services";
const CHANGES = 30;
const POLL_MS = 3;
const CONNECT_MS = 200;

export function services(counts: readonly number[], interrupted: AbortSignal): Promise<string | undefined> {
  return onRig({ minutes: 10 + Math.ceil(Math.max(...counts) / 1000), interrupted }, async (rig) => {
    await createProject(rig, namespace);
    for (const name of ["blue", "green", "others"]) await deploy(rig, { namespace, name }, 2, webServer(name));
    const switched = await expose(rig, { namespace, name: "switched" }, "blue");
    printHead("Services", "Update, median, ms", "Slowest, ms", "Agent's CPU for each, ms", "Agent, MiB", "Server, MiB");
    let present = 1;
    for (const count of counts) {
      rig.begin(`measuring updates among ${count} Services`);
      let last = switched;
      await inParallel([present, count], 16, async (n) => {
        last = await expose(rig, { namespace, name: `other-${n}` }, "others");
      });
      present = count;
      await untilAnswers(rig, last, last === switched ? "blue" : "others");

      const before = rig.footprint(REAL_NODE);
      const samples: number[] = [];
      for (let n = 0; n < CHANGES; n++) {
        await delay(100);
        samples.push(await timed(() => select(rig, switched, n % 2 === 0 ? "green" : "blue")));
      }
      const agent = rig.footprint(REAL_NODE);
      const cpuMs = ((agent.cpuSeconds - before.cpuSeconds) * 1000) / CHANGES;
      const times = [percentile(samples, 50), percentile(samples, 100)];
      printRow(count, ...times, cpuMs, agent.residentMiB, rig.footprint(SERVER).residentMiB);
    }
  });
}

async function select(rig: Rig, service: Service, app: string): Promise<void> {
  await rig.client.patch(Service, service.metadata, { spec: { selector: { app } } });
  await untilAnswers(rig, service, app);
}

/** Connects from the node, again and again. */
async function untilAnswers({ footprint, signal }: Rig, { spec }: Service, word: string): Promise<void> {
  const dial = dialFrom(`/proc/${footprint(REAL_NODE).pid}/ns/net`);
  for (;;) {
    const socket = await dial(spec.clusterIP ?? "", PORT, AbortSignal.timeout(CONNECT_MS)).catch(() => undefined);
    if (socket && (await fetchText({ createConnection: () => socket, signal })) === word) return;
    await delay(POLL_MS, undefined, { signal });
  }
}
