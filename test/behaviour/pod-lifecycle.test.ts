import { expect } from "vitest";
import { findCondition } from "../../src/model/conditions.ts";
import { ConfigMap, Event, Node, Pod, Service } from "../../src/model/generated/core-v1.ts";
import { isPodFinished, isPodReady } from "../../src/model/pod.ts";
import { behaviour, BUSYBOX, IDLE, podSpec } from "../support/behaviour.ts";

const shell = (name, script, more = {}) => ({ name, image: BUSYBOX, command: ["sh", "-c", script], ...more });
const named = (name, spec, labels) => ({ metadata: { name, labels }, spec });
const statusOf = (pod, name = "main") =>
  [pod.status.initContainerStatuses, pod.status.containerStatuses, pod.status.ephemeralContainerStatuses]
    .flat()
    .find((status) => status?.name === name);
const conditionOf = (pod, type) => findCondition(pod.status.conditions, type);
const scratch = { volumes: [{ name: "scratch", emptyDir: {} }] };
const inScratch = { volumeMounts: [{ name: "scratch", mountPath: "/scratch" }] };

behaviour("a pod is scheduled, runs, is updated, and goes gracefully", [263, 276, 278, 279, 282], async (t) => {
  const amounts = { cpu: "20m", memory: "64Mi" };
  const command = ["sh", "-c", `echo hello; ${IDLE[2]}`];
  const spec = podSpec({ command, resources: { requests: amounts, limits: amounts } });
  const created = await t.create(Pod, named("whole", spec, { round: "one" }));
  expect(created.status.qosClass).toBe("Guaranteed");

  const pod = await t.untilReady("whole");
  const node = await t.get(Node, pod.spec.nodeName);
  expect(pod.status).toMatchObject({
    phase: "Running",
    qosClass: "Guaranteed",
    hostIP: node.status.addresses.find(({ type }) => type === "InternalIP").address,
    podIPs: [{ ip: pod.status.podIP }],
    observedGeneration: 1,
    startTime: expect.any(String),
  });
  expect(Object.fromEntries(pod.status.conditions.map(({ type, status }) => [type, status]))).toEqual({
    PodScheduled: "True",
    PodReadyToStartContainers: "True",
    Initialized: "True",
    ContainersReady: "True",
    Ready: "True",
  });
  expect(statusOf(pod)).toMatchObject({
    image: BUSYBOX,
    imageID: expect.stringContaining("sha256:"),
    containerID: expect.stringContaining("://"),
    started: true,
    restartCount: 0,
    resources: { requests: amounts, limits: amounts },
    state: { running: { startedAt: expect.any(String) } },
  });
  await t.eventually(async () => expect(await t.logs(pod)).toBe("hello\n"));
  await t.untilList(Event, { fieldSelector: "source=kubelet" }, (events) =>
    ["Pulled", "Created", "Started"].every((reason) => events.some((event) => event.reason === reason)),
  );

  await t.edit(Pod, pod, ({ metadata }) => (metadata.labels.round = "two"));
  const selection = { namespace: t.namespace, labelSelector: "round=two" };
  const { items, metadata } = await t.client.list(Pod, selection);
  expect(items).toHaveLength(1);
  await t.remove(Pod, pod);
  const seen = [];
  for await (const event of t.client.watch(Pod, {
    ...selection,
    resourceVersion: metadata.resourceVersion,
    signal: t.signal,
  })) {
    seen.push(event.object);
    if (event.type === "DELETED") break;
  }
  expect(seen.some((version) => version.metadata.deletionGracePeriodSeconds === 30)).toBe(true);
  expect(seen.at(-1).status.phase).toBe("Succeeded");
});

behaviour("a pod's status can be written, and pods can be deleted by label", [281, 283, 284], async (t) => {
  const names = ["a", "b", "c"];
  await Promise.all(names.map((name) => t.create(Pod, named(name, podSpec(), { set: "doomed" }))));
  await Promise.all(names.map(t.untilReady));
  const status = { message: "from a test", reason: "Testing" };
  expect((await t.patch(Pod, "a", { status }, { subresource: "status" })).status).toMatchObject(status);
  const written = await t.edit(Pod, "b", (pod) => (conditionOf(pod, "Ready").status = "False"), {
    subresource: "status",
  });
  expect(isPodReady(written)).toBe(false);
  await t.untilReady("b");

  await t.client.deleteAll(Pod, { namespace: t.namespace, labelSelector: "set=doomed" });
  await t.untilList(Pod, {}, (pods) => pods.length === 0);
});

behaviour("each restart policy restarts what it should", [246], async (t) => {
  // It fails, then succeeds, then stays.
  const script = `echo >> /scratch/runs; case $(wc -l < /scratch/runs) in 1) exit 1;; 2) exit 0;; esac; ${IDLE[2]}`;
  const outcome = async (restartPolicy, condition) => {
    const spec = { ...scratch, restartPolicy, containers: [shell("main", script, inScratch)] };
    const pod = await t.until(Pod, await t.create(Pod, named(restartPolicy.toLowerCase(), spec)), condition);
    const { restartCount, state } = statusOf(pod);
    return [pod.status.phase, restartCount, state.terminated?.reason ?? "running", isPodReady(pod)];
  };
  expect(
    await Promise.all([
      outcome("Never", isPodFinished),
      outcome("OnFailure", isPodFinished),
      outcome("Always", (pod) => statusOf(pod)?.restartCount === 2 && isPodReady(pod)),
    ]),
  ).toEqual([
    ["Failed", 0, "Error", false],
    ["Succeeded", 1, "Completed", false],
    ["Running", 2, "running", true],
  ]);
});

behaviour("a container that always fails backs off, keeps its last log, and can be deleted", [264, 265], async (t) => {
  await t.create(Pod, named("failing", { containers: [shell("main", "echo failing; exit 3")] }));
  const pod = await t.until(Pod, "failing", (now) => statusOf(now)?.state.waiting?.reason === "CrashLoopBackOff");
  expect(pod.status.phase).toBe("Running");
  expect(statusOf(pod).state.waiting.message).toMatch(/^back-off \d+s restarting failed container=main pod=failing_/);
  expect(statusOf(pod).lastState.terminated).toMatchObject({ exitCode: 3, reason: "Error" });
  await t.eventually(async () => expect(await t.logs(pod, { previous: true })).toBe("failing\n"));
  await t.remove(Pod, pod);
  await t.untilGone(Pod, pod);
});

behaviour("termination messages come from the file, or on failure from the log", [242, 243, 244, 245], async (t) => {
  const fallback = { terminationMessagePolicy: "FallbackToLogsOnError" };
  const custom = { terminationMessagePath: "/dev/elsewhere", securityContext: { runAsUser: 10000 } };
  const containers = [
    shell("quiet", "echo -n logged", fallback),
    shell("file", "echo logged; echo -n written > /dev/termination-log", fallback),
    shell("log", "echo -n logged; exit 1", fallback),
    shell("plain", "echo -n logged; exit 1"),
    shell("custom", "echo -n written > /dev/elsewhere", custom),
  ];
  await t.create(Pod, named("messages", { restartPolicy: "Never", containers }));
  const pod = await t.until(Pod, "messages", isPodFinished);
  expect(containers.map(({ name }) => statusOf(pod, name).state.terminated.message)).toEqual([
    undefined,
    "written",
    "logged",
    undefined,
    "written",
  ]);
});

behaviour("init containers run one by one before the others", [259, 260], async (t) => {
  const note = (name) => shell(name, `echo ${name} >> /scratch/order`, inScratch);
  const initContainers = [note("first"), note("second")];
  const spec = (script) => ({ ...scratch, initContainers, containers: [shell("main", script, inScratch)] });
  await t.create(Pod, named("always", spec(`cat /scratch/order; ${IDLE[2]}`)));
  expect(await t.runToEnd(named("never", spec("cat /scratch/order")))).toEqual({ main: "first\nsecond\n" });

  const pod = await t.untilReady("always");
  await t.eventually(async () => expect(await t.logs(pod)).toBe("first\nsecond\n"));
  expect(conditionOf(pod, "Initialized").status).toBe("True");
  expect(pod.status.initContainerStatuses.map(({ ready, state }) => [ready, state.terminated.exitCode])).toEqual([
    [true, 0],
    [true, 0],
  ]);
});

behaviour("an init container that fails holds back all after it", [261, 262], async (t) => {
  const initContainers = [shell("good", "true"), shell("bad", "false"), shell("later", "true")];
  await t.create(Pod, named("never", podSpec({}, { initContainers, restartPolicy: "Never" })));
  await t.create(Pod, named("always", podSpec({}, { initContainers })));
  const never = await t.until(Pod, "never", isPodFinished);
  const always = await t.until(Pod, "always", (pod) => statusOf(pod, "bad")?.restartCount >= 1);
  expect([never.status.phase, always.status.phase]).toEqual(["Failed", "Pending"]);
  for (const pod of [never, always]) {
    expect(conditionOf(pod, "Initialized")).toMatchObject({
      status: "False",
      reason: "ContainersNotInitialized",
      message: "containers with incomplete status: [bad later]",
    });
    for (const name of ["later", "main"])
      expect(statusOf(pod, name).state).toEqual({ waiting: { reason: "PodInitializing" } });
  }
});

behaviour("sidecars start before the others, and stop after them in reverse", [], async (t) => {
  const sidecar = (name) =>
    shell(
      name,
      `trap 'echo ${name} stops >> /scratch/log; cat /scratch/log; exit' TERM; echo ${name} starts >> /scratch/log; sleep 3600 & wait`,
      {
        ...inScratch,
        restartPolicy: "Always",
        startupProbe: {
          exec: { command: ["grep", "-q", name, "/scratch/log"] },
          periodSeconds: 1,
          timeoutSeconds: 30,
          failureThreshold: 60,
        },
      },
    );
  const containers = [shell("main", "echo main runs >> /scratch/log", inScratch)];
  await t.runToEnd(named("job", { ...scratch, initContainers: [sidecar("outer"), sidecar("inner")], containers }));
  expect(await t.logs("job", { container: "outer" })).toBe(
    "outer starts\ninner starts\nmain runs\ninner stops\nouter stops\n",
  );
});

behaviour("a deadline that is brought forward fails a running pod", [277], async (t) => {
  await t.untilReady(await t.create(Pod, named("late", podSpec())));
  await t.patch(Pod, "late", { spec: { activeDeadlineSeconds: 1 } });
  const pod = await t.until(Pod, "late", isPodFinished);
  expect(pod.status).toMatchObject({ phase: "Failed", reason: "DeadlineExceeded" });
});

behaviour("a container that ignores its stop signal is killed when the deletion's grace period ends", [], async (t) => {
  const spec = { terminationGracePeriodSeconds: 3000, containers: [shell("main", "sleep 3600")] };
  await t.untilReady(await t.create(Pod, { metadata: { name: "deaf", finalizers: ["example.com/hold"] }, spec }));
  await t.remove(Pod, "deaf", { gracePeriodSeconds: 1 });
  const pod = await t.until(Pod, "deaf", ({ metadata }) => metadata.deletionGracePeriodSeconds === 0);
  await t.patch(Pod, "deaf", { metadata: { finalizers: null } });
  expect([pod.status.phase, statusOf(pod).state.terminated.exitCode]).toEqual(["Failed", 137]);
});

behaviour("a pod sees the Services that were there before it", [280], async (t) => {
  const { spec } = await t.create(Service, { metadata: { name: "foo-bar" }, spec: { ports: [{ port: 8765 }] } });
  // A node may hear of the Service after it has heard of the pod.
  await t.eventually(async () => {
    const { main } = await t.runToEnd({ metadata: { generateName: "env-" }, spec: podSpec({ command: ["env"] }) });
    expect(main.split("\n")).toEqual(
      expect.arrayContaining([
        `FOO_BAR_SERVICE_HOST=${spec.clusterIP}`,
        "FOO_BAR_SERVICE_PORT=8765",
        `FOO_BAR_PORT=tcp://${spec.clusterIP}:8765`,
      ]),
    );
  });
});

behaviour(
  "ephemeral containers are added to a running pod, and can see their target's processes",
  [257, 258],
  async (t) => {
    await t.untilReady(await t.create(Pod, named("patient", podSpec())));
    const options = { subresource: "ephemeralcontainers" };
    const first = shell("first", "cat /proc/1/cmdline", { targetContainerName: "main" });
    await t.patch(Pod, "patient", { spec: { ephemeralContainers: [first] } }, { ...options, type: "strategic" });
    await t.edit(Pod, "patient", ({ spec }) => spec.ephemeralContainers.push(shell("second", IDLE[2])), options);
    const pod = await t.until(
      Pod,
      "patient",
      (now) => statusOf(now, "first")?.state.terminated && statusOf(now, "second")?.state.running,
    );
    expect(await t.logs(pod, { container: "first" })).toContain(IDLE[2]);
    expect(await t.kubectl("exec", "patient", "-c", "second", "--", "hostname")).toBe("patient\n");
    expect(isPodReady(pod)).toBe(true);
  },
);

behaviour("a container waits for its image or its ConfigMap, and starts once it has it", [], async (t) => {
  const containers = [
    shell("never", IDLE[2], { image: "localhost/absent:1", imagePullPolicy: "Never" }),
    shell("invalid", IDLE[2], { image: "localhost/UPPER:1" }),
    shell("unreachable", IDLE[2], { image: "127.0.0.1:1/absent:1" }),
    shell("config", IDLE[2], { envFrom: [{ configMapRef: { name: "late" } }] }),
  ];
  await t.create(Pod, named("needy", { containers }));
  const reasons = (pod) => containers.map(({ name }) => statusOf(pod, name)?.state.waiting?.reason).join();
  await t.until(Pod, "needy", (pod) =>
    /^ErrImageNeverPull,InvalidImageName,(ErrImagePull|ImagePullBackOff),CreateContainerConfigError$/.test(
      reasons(pod),
    ),
  );
  await t.create(ConfigMap, { metadata: { name: "late" } });
  await t.edit(Pod, "needy", ({ spec }) => spec.containers.forEach((container) => (container.image = BUSYBOX)));
  await t.untilReady("needy");
});

behaviour("a change of image restarts that container alone", [], async (t) => {
  await t.create(Pod, named("changing", { containers: [shell("main", IDLE[2]), shell("other", IDLE[2])] }));
  const before = await t.untilReady("changing");
  const setImage = (image) => t.edit(Pod, "changing", ({ spec }) => Object.assign(spec.containers[0], { image }));
  await setImage("localhost/UPPER:1");
  await t.until(Pod, "changing", (pod) => statusOf(pod).state.waiting?.reason === "InvalidImageName");
  await setImage(BUSYBOX);
  const after = await t.until(Pod, "changing", (pod) => statusOf(pod).restartCount === 1 && isPodReady(pod));
  expect(statusOf(after, "other").containerID).toBe(statusOf(before, "other").containerID);
  expect(after.status.podIP).toBe(before.status.podIP);
});

behaviour("a readiness gate keeps a pod unready until its condition is true", [], async (t) => {
  const type = "example.com/open";
  await t.create(Pod, named("gated", podSpec({}, { readinessGates: [{ conditionType: type }] })));
  const pod = await t.until(Pod, "gated", (now) => conditionOf(now, "ContainersReady")?.status === "True");
  expect(conditionOf(pod, "Ready")).toMatchObject({ status: "False", reason: "ReadinessGatesNotReady" });
  await t.patch(
    Pod,
    pod,
    { status: { conditions: [{ type, status: "True" }] } },
    { subresource: "status", type: "strategic" },
  );
  await t.untilReady(pod);
});

behaviour("a node rejects a pod that names it but does not fit", [], async (t) => {
  const nodeName = (await t.client.list(Node)).items[0].metadata.name;
  const reasonFor = async (name, container, spec) => {
    const pod = await t.until(
      Pod,
      await t.create(Pod, named(name, podSpec(container, { nodeName, ...spec }))),
      isPodFinished,
    );
    expect(pod.status.message).toMatch(/^Pod was rejected: /);
    return pod.status.reason;
  };
  // Below the ports that the kernel gives out unasked, or it would take the traffic of another test's server.
  const ports = [{ containerPort: 80, hostPort: 21018 }];
  await t.untilReady(await t.create(Pod, named("holder", podSpec({ ports }, { nodeName }))));
  expect(await reasonFor("greedy", { resources: { requests: { cpu: "5000" } } })).toBe("OutOfcpu");
  expect(await reasonFor("picky", {}, { nodeSelector: { nowhere: "true" } })).toBe("NodeAffinity");
  const matchExpressions = [{ key: "nowhere", operator: "Exists" }];
  const nodeAffinity = {
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] },
  };
  expect(await reasonFor("choosy", {}, { affinity: { nodeAffinity } })).toBe("NodeAffinity");
  expect(await reasonFor("clashing", { ports })).toBe("NodePorts");
});

behaviour(
  "each thing that a pod waits for is named in a condition, which goes when the wait does",
  [],
  async (t) => {
    const waitOf = async (name, spec, reason) => {
      await t.create(Pod, named(name, { terminationGracePeriodSeconds: 0, ...spec }));
      const pod = await t.until(Pod, name, (now) => conditionOf(now, "Waiting")?.reason === reason);
      return conditionOf(pod, "Waiting").message;
    };
    const late = { volumes: [{ name: "scratch", configMap: { name: "late" } }] };
    const readinessProbe = { exec: { command: ["sh", "-c", "echo not today; false"] }, timeoutSeconds: 30 };
    expect(
      await Promise.all([
        waitOf("volume", podSpec(inScratch, late), "ConfigMapMissing"),
        waitOf("pull", podSpec({ image: "127.0.0.1:1/absent:1" }), "ErrImagePull"),
        waitOf("init", podSpec({}, { initContainers: [shell("slow", IDLE[2])] }), "InitContainerRunning"),
        waitOf(
          "hook",
          podSpec({ lifecycle: { postStart: { exec: { command: ["sleep", "3600"] } } } }),
          "PostStartHookRunning",
        ),
        waitOf("probe", podSpec({ readinessProbe }), "ReadinessProbeFailing"),
        waitOf("crash", podSpec({ command: ["false"] }), "CrashLoopBackOff"),
      ]),
    ).toEqual([
      expect.stringContaining('configmap "late" not found'),
      expect.stringMatching(/127\.0\.0\.1:1\/absent:1.*The next try is at 20/),
      expect.stringContaining("slow"),
      expect.stringMatching(/container main .* until 20/),
      expect.stringContaining("not today"),
      expect.stringMatching(/exited with code 1 .* started again at 20/),
    ]);
    await t.create(ConfigMap, { metadata: { name: "late" } });
    await t.until(Pod, "volume", (pod) => isPodReady(pod) && !conditionOf(pod, "Waiting"));
    await t.remove(Pod, "hook", { gracePeriodSeconds: 1 });
    await t.untilGone(Pod, "hook");
  },
  { underwayOnly: "upstream publishes no waits" },
);
