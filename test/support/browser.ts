// Chromium, beside a cluster, for the console's tests.
import { closeSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { findProgram } from "../../src/cluster/programs.ts";
import { openNewNamespace } from "../../src/linux/namespaces.ts";
import { withNetlink } from "../../src/linux/netlink.ts";
import { newCluster } from "./cluster.ts";

/** It only ends a wait that would never finish. */
const PATIENCE_MS = 180_000;

/**
 * A cluster that is not started yet, and a browser, in a network namespace of their own: Chromium drops its requests
 * whenever a link comes or goes in its namespace, and other tests make links.
 */
export async function clusterWithBrowser() {
  const fd = openNewNamespace("net");
  const path = `/proc/${process.pid}/fd/${fd}`;
  withNetlink(path, (netlink) => netlink.setUp("lo"));
  const cluster = newCluster({ within: ["nsenter", `--net=${path}`] });
  const executablePath = join(cluster.scratch, "chromium");
  const script = `#!/bin/sh\nexec ${cluster.within.join(" ")} ${findProgram("chromium") ?? "chromium"} "$@"\n`;
  writeFileSync(executablePath, script, { mode: 0o755 });
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  return {
    cluster,
    network: path,

    /** Resolves to a page of the console, in a profile of its own. `faults` gathers what must never happen on it. */
    async logIn(user, { at = "", faults = [], ...options } = {}) {
      const { console: address, passwords } = await cluster.status();
      const settings = { viewport: { width: 1280, height: 800 }, reducedMotion: "reduce", ...options };
      const context = await browser.newContext({ ...settings, ignoreHTTPSErrors: true, baseURL: address });
      context.setDefaultTimeout(PATIENCE_MS);
      const page = await context.newPage();
      page.on("pageerror", (error) => faults.push(error.stack));
      page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
      page.on("request", (request) => {
        if (new URL(request.url()).origin !== new URL(address).origin) faults.push(`It asked for ${request.url()}`);
      });
      await page.goto(at);
      await page.getByLabel("User name").fill(user);
      await page.getByLabel("Password").fill(passwords[user]);
      await page.keyboard.press("Enter");
      await page.getByRole("button", { name: user }).waitFor();
      return page;
    },

    async dispose() {
      await browser.close();
      await cluster.dispose();
      closeSync(fd);
    },
  };
}
