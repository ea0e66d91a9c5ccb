import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../support/cluster.ts";
import { runPod, testCluster } from "../support/host.ts";

test.each(["pack", "git"])("installed outside the checkout from %s, the package runs a pod", async (source) => {
  const program = join(process.env.UNDERWAY_TEST_INSTALLS ?? "", source, "node_modules/.bin/underway");
  expect(existsSync(program), '"sudo npm test -- install" makes the installations').toBe(true);
  const cluster = await testCluster({ program }).start();
  expect(await cluster.underway("image", "list")).toContain("localhost/busybox:1");
  const library = ["--input-type=module", "-e", 'console.log(Object.keys(await import("underway")).join())'];
  expect(await run([process.execPath, ...library], { cwd: join(program, "../../..") })).toBe("startCluster\n");
  expect(existsSync(join(program, "../../underway/types/index.d.ts"))).toBe(true);
  expect(await runPod(cluster, "hello", "echo installed")).toBe("installed\n");
  const { console: address, router } = await cluster.status();
  const curl = (path) =>
    run(["curl", "--fail", "--silent", "--noproxy", "*", "--cacert", router.caFile, address + path]);
  expect(await curl("")).toContain("/console/assets/main.js");
  expect(await curl("assets/theme.css")).toContain(".woff2");
});
