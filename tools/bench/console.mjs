// Measures the console's list at 10,000 rows: see docs/console.md. It needs root, Chromium and kubectl.
import { Client } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { adminAccess } from "../../src/cluster/admin.ts";
import { readCredentials } from "../../src/cluster/credentials.ts";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { readSettings } from "../../src/cluster/settings.ts";
import { dialFrom } from "../../src/linux/sockets.ts";
import { ConfigMap } from "../../src/model/generated/core-v1.ts";
import { clusterWithBrowser } from "../../test/support/browser.ts";

const [ROWS, AT_ONCE, FRAMES, ROWS_A_FRAME] = [10_000, 100, 300, 3];

const { cluster, network, logIn, dispose } = await clusterWithBrowser();
try {
  await cluster.underway("up");
  const dir = new ClusterDir(cluster.dir);
  const access = adminAccess(readSettings(dir), readCredentials(dir));
  const client = new Client(httpTransport({ ...access, dial: dialFrom(network) }));
  const create = (n) => client.create(ConfigMap, { metadata: { namespace: "default", name: `row-${n}` } });
  for (let made = 0; made < ROWS; made += AT_ONCE)
    await Promise.all(Array.from({ length: AT_ONCE }, (_, n) => create(made + n)));
  client.close();

  const page = await logIn("kubeadmin", { at: "projects/default/secrets" });
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const busyMs = async () =>
    1000 * (await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration").value;
  /** In CPU time of the page's thread, which other work on the machine does not change. */
  const measure = async (what, work, times = 1) => {
    const before = await busyMs();
    await work();
    console.log(`${what}: ${(((await busyMs()) - before) / times).toFixed(1)} ms`);
  };

  await measure("Opening the list", async () => {
    await page.locator('nav a[href$="/configmaps"]').dispatchEvent("click");
    await page.locator(".data-table").waitFor();
  });
  const scroll = async (table, { frames, rows }) => {
    for (let frame = 0; frame < frames; frame++) {
      table.scrollTop += rows * 40;
      await new Promise(requestAnimationFrame);
    }
  };
  const scrolling = () => page.locator(".data-table").evaluate(scroll, { frames: FRAMES, rows: ROWS_A_FRAME });
  await measure("A frame of scrolling", scrolling, FRAMES);
  console.log(`Rows in the document: ${await page.locator("[role=row]").count()}`);
  await measure("Filtering", async () => {
    await page.locator(".filter input").fill("row-9999");
    await page.locator('.data-table[aria-rowcount="2"]').waitFor();
  });
} finally {
  await dispose();
}
