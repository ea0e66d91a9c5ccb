// `sudo npm run acceptance`: the package as its users install it, through docs/tour.md.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { followTour } from "../manual/tour.ts";
import { attempt, CHECKOUT } from "../support/cluster.ts";
import { eventually, processesWith, testCluster, testNetwork } from "../support/host.ts";
import { BUSYBOX, writeBusyboxArchive } from "../support/images.ts";
import { ordinaryUser } from "../support/ordinary-user.ts";

/** The package has no example, so the tour takes it from the checkout. */
const EXAMPLE = ["example", "src", "tools", "tsconfig.json"].map((name) => join(CHECKOUT, name));

describe.each(["pack", "git"])("installed from %s", { timeout: 900_000 }, (source) => {
  const project = join(process.env.UNDERWAY_TEST_INSTALLS ?? "", source);
  const program = join(project, "node_modules/.bin/underway");

  test("the package goes through the tour as root", async () => {
    const cluster = testCluster({ program });
    await followTour(cluster);
    expect(existsSync(cluster.dir)).toBe(false);
  });

  test("the package goes through the tour as an ordinary user", async () => {
    const user = ordinaryUser({ reads: [project, ...EXAMPLE] });
    onTestFinished(user.dispose);
    const cluster = user.own(testCluster({ program, within: user.within, under: user.home }));
    await followTour(cluster);
    expect(existsSync(cluster.dir)).toBe(false);
  });

  test.each(["await cluster.stop()", 'process.kill(process.pid, "SIGKILL")'])(
    "the library runs an ordinary user's pod, and leaves nothing after %s",
    async (ending) => {
      const user = ordinaryUser({ reads: [project] });
      onTestFinished(user.dispose);
      const script = `import { execFileSync } from "node:child_process";
        import { startCluster } from "underway";
        const cluster = await startCluster({ images: [process.argv[1]] });
        const kubectl = (...args) => execFileSync("kubectl", ["--kubeconfig", cluster.kubeconfig, ...args]);
        kubectl("run", "hello", "--image=${BUSYBOX}", "--restart=Never", "--", "true");
        kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/hello", "--timeout=120s");
        console.log(cluster.dir);
        ${ending};`;
      const node = [process.execPath, "--input-type=module", "-e", script, await writeBusyboxArchive(user.home)];
      const options = { cwd: project, env: { TMPDIR: user.home } };
      const { stdout, stderr } = await attempt([...testNetwork().within, ...user.within, ...node], options);
      const dir = stdout.trim();
      expect(dir, stderr).toContain(user.home);
      await eventually(() => [existsSync(dir), processesWith("cmdline", dir)]).toEqual([false, []]);
    },
  );
});
