// A settings file's faults, completion, the example workflow and the library, as their users meet them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { attempt, CHECKOUT, run, UNDERWAY } from "../support/cluster.ts";
import { eventually, processesWith, testNetwork } from "../support/host.ts";
import { writeBusyboxArchive } from "../support/images.ts";
import { install, SQLITE } from "../support/releases.ts";

const project = mkdtempSync(join(tmpdir(), "underway-project-"));
const write = (name, text) => (writeFileSync(join(project, name), text), join(project, name));
const underway = (...args) => attempt([process.execPath, UNDERWAY, ...args]);

// Without the addon for Linux's system calls.
beforeAll(() => install(join(project, "node_modules/underway"), SQLITE));
afterAll(() => rmSync(project, { recursive: true }));

test("the example workflow's commands and options exist", async () => {
  const { steps } = parse(readFileSync(join(CHECKOUT, "docs/workflow.yml"), "utf8")).jobs.test;
  const lines = steps.flatMap((step) => step.run?.match(/(?<=npx underway ).*/g) ?? []);
  expect(lines).toHaveLength(4);
  // No cluster can be there, so each command fails as soon as it has been understood.
  const env = { UNDERWAY_DIR: write("not-a-directory", ""), HOME: project };
  for (const line of lines) {
    const { stderr } = await attempt(["sh", "-c", `"$0" "$1" ${line}`, process.execPath, UNDERWAY], {
      env,
      cwd: project,
    });
    expect(stderr).toContain(env.UNDERWAY_DIR);
  }
});

test.for([
  ["up", "nodes: three", '"nodes" is invalid. It must be a whole number from 1 to 250.'],
  ["up", "fakeNodes: 2", 'there is no setting "fakeNodes"; write "fake-nodes".'],
  ["up", "advertise: 192.0.2.1", '"advertise" is a setting of "underway server", not of "underway up".'],
  ["up", "dir: again", '"dir" is already set on line 2.'],
  ["up", "\tnodes: 2", "Tabs are not allowed as indentation."],
  ["agent", "kubeconfig: file\ntoken: secret", '"kubeconfig" cannot be used with "token".'],
])("%s refuses the settings %j by their line", async ([command, text, problem]) => {
  const file = write("bad.yaml", `# A comment\ndir: "never"\n${text}\n`);
  expect(await underway(command, "--config", file)).toEqual({
    code: 2,
    stdout: "",
    stderr: `error: ${file}, line 3: ${problem}\n`,
  });
});

test("an empty settings file is refused, and not taken for the default cluster", async () => {
  expect((await underway("status", "--config", write("empty.yaml", ""))).stderr).toContain("it holds no settings");
});

test("each shell completes commands, options, choices and paths", async () => {
  const env = { PATH: `${join(CHECKOUT, "bin")}:${process.env.PATH}`, HOME: project };
  const shell = async (...command) => (await run(command, { env, cwd: project })).trim().split("\n");
  write("saved.backup", "");
  const inBash = `source <(underway completion bash)
    ask() { COMP_WORDS=(underway "$@"); COMP_CWORD=$#; _underway underway; echo "\${COMPREPLY[@]}"; }
    ask res; ask node --help p; ask up --profile =`;
  expect(await shell("bash", "-c", inBash)).toEqual(["restart restore", "partition", "default upstream"]);

  const inFish = `underway completion fish | source; complete -C 'underway up --dir x --fa'; complete -C 'underway restore sav'`;
  expect(await shell("fish", "--no-config", "-c", inFish)).toEqual([
    "--fake-nodes\thow many nodes that run no containers it has",
    "saved.backup",
  ]);

  // zsh's own functions work only at a terminal.
  const inZsh = `compdef() {}; _describe() { print -l -- \${(P)2} }; source <(underway completion zsh)
    words=(underway status --output=j) CURRENT=3 _underway; words=(underway image lo) CURRENT=3 _underway`;
  expect(await shell("zsh", "-fc", inZsh)).toEqual(["--output=json", "load:load a Docker or OCI archive"]);
});

test("the manual's example runs without containers as an ordinary user, and leaves nothing", async () => {
  const [, example] = /```js\n(.*?)```/s.exec(readFileSync(join(CHECKOUT, "docs/testing.md"), "utf8"));
  const home = join(project, "home");
  mkdirSync(home);
  chmodSync(home, 0o777);
  // It may read the checkout and the clients, wherever they are, and do nothing else that takes root.
  const user =
    "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_read_search --ambient-caps=+dac_read_search";
  const script = write("example.mjs", `${example}console.log(cluster.dir);`);
  const output = await run([...user.split(" "), process.execPath, script], { env: { HOME: home, TMPDIR: home } });
  const [, dir] = /successfully rolled out\s+(\S+)/.exec(output);
  expect([dir.startsWith(home), existsSync(dir)]).toEqual([true, false]);
});

test("the library's declarations catch a wrong option, and so does the library", async () => {
  const script = write(
    "typed.mts",
    `import { startCluster } from "underway";
     await using cluster = await startCluster({ nodes: 2 });
     cluster.tls.ca.trim();
     await startCluster({ nodes: "2" });`,
  );
  const tsc = [
    join(CHECKOUT, "node_modules/.bin/tsc"),
    "--noEmit",
    "--strict",
    "--module",
    "nodenext",
    "--lib",
    "es2022",
  ];
  expect((await attempt([...tsc, script], { cwd: project })).stdout).toMatch(
    /^typed.mts\(4,\d+\): error TS2322[^\n]*\n$/,
  );
  const { startCluster } = await import(join(CHECKOUT, "dist/index.js"));
  await expect(startCluster({ nodes: "2" })).rejects.toThrow('"nodes" must be a whole number from 1 to 250');
  await expect(startCluster({ container: false })).rejects.toThrow('no option "container"');
});

test("a cluster with containers runs a pod, and goes when its tests' process is killed", async () => {
  const script = `import { startCluster } from "underway";
    console.log((await startCluster({ offline: true, images: [process.argv[1]] })).dir);
    process.stdin.resume();`;
  const command = [...testNetwork().within, process.execPath, "--input-type=module", "-e", script];
  const tests = spawn(command[0], [...command.slice(1), await writeBusyboxArchive(project)], {
    cwd: CHECKOUT,
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void tests.kill("SIGKILL"));
  const dir = String(await once(tests.stdout, "data")).trim();
  const kubectl = (...args) =>
    run(["nsenter", `--net=/proc/${tests.pid}/ns/net`, "kubectl", `--kubeconfig=${dir}/kubeconfig`, ...args], {
      env: { KUBECACHEDIR: join(project, "cache") },
    });
  await kubectl("run", "hello", "--image=localhost/busybox:1", "--restart=Never", "--", "true");
  expect(await kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/hello", "--timeout=120s")).toContain(
    "condition met",
  );
  tests.kill("SIGKILL");
  await eventually(() => [existsSync(dir), processesWith("cmdline", dir)]).toEqual([false, []]);
});
