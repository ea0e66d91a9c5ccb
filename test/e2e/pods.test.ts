// What happens to pods when the things around them fail.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { newCluster } from "../support/cluster.ts";
import { BUSYBOX, busyboxImage, writeBusyboxArchive } from "../support/images.ts";

const IDLE = "trap 'exit 0' TERM; sleep 3600 & wait";
const cluster = newCluster();
/** Containers write here, so that the test can count what really ran. */
const notes = join(cluster.scratch, "notes");
const until = (check) => vi.waitFor(check, { timeout: 90_000, interval: 20 });
const noted = (name) => readFileSync(join(notes, name), "utf8");
const onNode = (name) => readdirSync(join(cluster.dir, "nodes", "node-1", name));
const untilReady = (...pods) => cluster.kubectl("wait", "--for=condition=Ready", "--timeout=90s", "pod", ...pods);
const pidOf = async (component) => (await cluster.status()).components.find(({ name }) => name === component).pid;

function pod(name, script, { image = BUSYBOX, init, ...spec } = {}) {
  const volumeMounts = [{ name: "notes", mountPath: "/notes" }];
  const container = (role, text) => ({
    name: role,
    image,
    imagePullPolicy: "Never",
    command: ["sh", "-c", text],
    volumeMounts,
  });
  const containers = { containers: [container("main", script)], initContainers: init && [container("init", init)] };
  const volumes = [{ name: "notes", hostPath: { path: notes } }];
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { ...containers, volumes, ...spec } };
}

beforeAll(async () => {
  mkdirSync(notes);
  await cluster.start();
});
afterAll(() => cluster.dispose());

test("an agent that is killed while it starts pods runs each container once, and leaves nothing behind", async () => {
  const pods = [];
  for (let round = 0; round < 4; round++) {
    const agent = await vi.waitUntil(() => pidOf("node-1"), { timeout: 90_000 });
    const names = [0, 1, 2].map((n) => `pod-${round}-${n}`);
    const before = onNode("containers").length;
    const applied = cluster.apply(
      ...names.map((name) =>
        pod(name, `echo main >> /notes/${name}; ${IDLE}`, {
          init: `echo init >> /notes/${name}`,
          restartPolicy: "Never",
        }),
      ),
    );
    await until(() => expect(onNode("containers").length).toBeGreaterThan(before + round));
    process.kill(agent, "SIGKILL");
    await applied;
    await untilReady(...names);
    pods.push(...names);
  }
  await until(() => expect(pods.map(noted)).toEqual(pods.map(() => "init\nmain\n")));
  const { items } = await cluster.get("pods");
  expect(new Set(items.map(({ status }) => status.podIP)).size).toBe(pods.length);
  expect(items.map(({ status }) => status.containerStatuses[0].restartCount)).toEqual(pods.map(() => 0));

  await cluster.kubectl("delete", "pods", "--all");
  await until(() => expect(["containers", "sandboxes", "pods", "volumes"].flatMap(onNode)).toEqual([]));
});

test("a pod waits for an earlier one of its name, which is killed even if it ignores its stop signal", async () => {
  await cluster.apply(pod("twin", "while :; do echo old >> /notes/twin; sleep 0.02; done"));
  await untilReady("twin");
  await cluster.kubectl("delete", "pod", "twin", "--force");
  await cluster.apply(
    pod("twin", "sleep 0.1; echo new >> /notes/twin; sleep 0.1; echo done >> /notes/twin", { restartPolicy: "Never" }),
  );
  await until(() => expect(noted("twin")).toContain("done"));
  expect(noted("twin")).toMatch(/^(old\n)+new\ndone\n$/);
});

test("a container that crashes while the API is frozen is restarted, and the API hears of it afterwards", async () => {
  const script = "echo run >> /notes/orphan; until rm /notes/crash; do sleep 0.02; done; exit 1";
  await cluster.apply(pod("orphan", script, { terminationGracePeriodSeconds: 0 }));
  await untilReady("orphan");
  const server = await pidOf("server");
  process.kill(server, "SIGSTOP");
  try {
    writeFileSync(join(notes, "crash"), "");
    await until(() => expect(noted("orphan")).toBe("run\nrun\n"));
  } finally {
    process.kill(server, "SIGCONT");
  }
  await cluster.kubectl(
    "wait",
    "--for=jsonpath={.status.containerStatuses[0].restartCount}=1",
    "--timeout=90s",
    "pod/orphan",
  );
});

test("a pod whose image is missing starts when the image is loaded", async () => {
  await cluster.apply(pod("late", IDLE, { image: "localhost/late:1" }));
  const reason = "--for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=ErrImageNeverPull";
  await cluster.kubectl("wait", reason, "--timeout=90s", "pod/late");
  await cluster.underway(
    "image",
    "load",
    await writeBusyboxArchive(cluster.scratch, [busyboxImage("localhost/late:1")]),
  );
  expect(await untilReady("late")).toContain("condition met");
});

test("after the node has been down, init containers run again and restart counts go on", async () => {
  await cluster.apply(pod("again", `echo main >> /notes/again; ${IDLE}`, { init: "echo init >> /notes/again" }));
  await until(() => expect(noted("again")).toBe("init\nmain\n"));
  await cluster.underway("down");
  await cluster.underway("up");
  await until(() => expect(noted("again")).toBe("init\nmain\ninit\nmain\n"));
  await cluster.kubectl(
    "wait",
    "--for=jsonpath={.status.containerStatuses[0].restartCount}=1",
    "--timeout=90s",
    "pod/again",
  );
  expect(cluster.complaints()).not.toMatch(/step failed|cannot (record|clear|remove|look)/);
});
