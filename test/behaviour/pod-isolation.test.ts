import { expect } from "vitest";
import { findCondition } from "../../src/model/conditions.ts";
import { Pod } from "../../src/model/generated/core-v1.ts";
import { isPodFinished, isPodReady } from "../../src/model/pod.ts";
import { behaviour, BUSYBOX, IDLE, podSpec, refusal } from "../support/behaviour.ts";

const shell = (name, script, more = {}) => ({ name, image: BUSYBOX, command: ["sh", "-c", script], ...more });
const secured = (name, script, securityContext) => shell(name, script, { securityContext });
const statusOf = (pod, name = "main") => pod.status.containerStatuses?.find((status) => status.name === name);
/** Prints the container's memory limit and its CPU quota, on either version of cgroups. */
const LIMITS =
  "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes cpu.max cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1";

behaviour("command and args replace what the image would run", [247, 248, 249, 250], async (t) => {
  const image = BUSYBOX;
  const containers = [
    { name: "args", image, args: ["echo", "only", "args"] },
    { name: "command", image, command: ["echo", "only command"] },
    { name: "both", image, command: ["echo", "command"], args: ["and args"], workingDir: "/made/here" },
  ];
  await t.create(Pod, {
    metadata: { name: "neither" },
    spec: { containers: [{ name: "main", image, stdin: true }], terminationGracePeriodSeconds: 0 },
  });
  expect(await t.runToEnd({ metadata: { name: "given" }, spec: { containers } })).toEqual({
    args: "only args\n",
    command: "only command\n",
    both: "command and args\n",
  });
  await t.untilReady("neither");
  expect(await t.exec("neither", "cat", "/proc/1/cmdline")).toBe("sh\0");
});

behaviour(
  "a security context sets the user, the groups and the rights",
  [266, 308, 309, 310, 311, 312, 313],
  async (t) => {
    const ids = "echo $(id -u) $(id -g) $(id -G | tr ' ' '\\n' | sort -n)";
    const tries = (command) => `${command} 2>/dev/null && echo allowed || echo refused`;
    const field = (name) => `grep ^${name}: /proc/self/status | cut -f2`;
    const root = { runAsUser: 0 };
    const containers = [
      shell("pod", ids),
      secured("own", ids, { runAsUser: 65534, runAsGroup: 2002 }),
      secured("read-only", tries("touch /file"), { ...root, readOnlyRootFilesystem: true }),
      secured("writable", tries("touch /file"), { ...root, readOnlyRootFilesystem: false }),
      secured("unprivileged", tries("ip link set lo mtu 9000"), { ...root, privileged: false }),
      secured("net-admin", tries("ip link set lo mtu 9000"), { ...root, capabilities: { add: ["NET_ADMIN"] } }),
      secured("no-escalation", field("NoNewPrivs"), { allowPrivilegeEscalation: false }),
      shell("escalation", field("NoNewPrivs")),
      secured("dropped", field("CapBnd"), { ...root, capabilities: { drop: ["ALL"], add: ["NET_BIND_SERVICE"] } }),
      secured("filtered", `${field("Seccomp")}; ${tries("unshare -U true")}`, {
        seccompProfile: { type: "RuntimeDefault" },
      }),
      secured("masked", "ls /sys/firmware | wc -l; grep -c ' /proc/sys proc ro' /proc/mounts", root),
    ];
    const securityContext = { runAsUser: 1001, runAsGroup: 2001, fsGroup: 3001, supplementalGroups: [4001] };
    expect(await t.runToEnd({ metadata: { name: "secured" }, spec: { securityContext, containers } })).toEqual({
      pod: "1001 2001 2001 3001 4001\n",
      own: "65534 2002 2002 3001 4001\n",
      "read-only": "refused\n",
      writable: "allowed\n",
      unprivileged: "refused\n",
      "net-admin": "allowed\n",
      "no-escalation": "1\n",
      escalation: "0\n",
      dropped: "0000000000000400\n",
      filtered: "2\nrefused\n",
      masked: "0\n1\n",
    });
  },
);

behaviour("runAsNonRoot holds back an image that would run as root", [], async (t) => {
  await t.create(Pod, { metadata: { name: "root" }, spec: podSpec({ securityContext: { runAsNonRoot: true } }) });
  const pod = await t.until(
    Pod,
    "root",
    (now) => statusOf(now)?.state.waiting?.reason === "CreateContainerConfigError",
  );
  expect(statusOf(pod).state.waiting.message).toContain("container has runAsNonRoot and image will run as root");
});

behaviour("host aliases are in /etc/hosts", [267], async (t) => {
  const hostAliases = [{ ip: "192.0.2.7", hostnames: ["foo", "bar"] }];
  const { main } = await t.runToEnd({
    metadata: { name: "aliased" },
    spec: podSpec({ command: ["cat", "/etc/hosts"] }, { hostAliases }),
  });
  expect(main).toContain("192.0.2.7\tfoo\tbar\n");
});

behaviour(
  "safe sysctls are set, unsafe ones are rejected by the node, and invalid ones by the API",
  [314, 315],
  async (t) => {
    const pod = (name, sysctls) => ({
      metadata: { name },
      spec: podSpec(
        { command: ["sysctl", "kernel.shm_rmid_forced", "net.ipv4.tcp_fin_timeout"] },
        { securityContext: { sysctls: Object.entries(sysctls).map(([key, value]) => ({ name: key, value })) } },
      ),
    });
    expect(await t.runToEnd(pod("safe", { "kernel.shm_rmid_forced": "1", "net/ipv4/tcp_fin_timeout": "17" }))).toEqual({
      main: "kernel.shm_rmid_forced = 1\nnet.ipv4.tcp_fin_timeout = 17\n",
    });
    const unsafe = await t.until(Pod, await t.create(Pod, pod("unsafe", { "kernel.msgmax": "10000" })), isPodFinished);
    expect(unsafe.status.reason).toBe("SysctlForbidden");
    const { message } = await refusal(
      t.create(Pod, pod("invalid", { "foo-": "1", "kernel.shmmax": "1", "bar..": "1" })),
    );
    expect(message).toMatch(/Invalid value: "foo-".*Invalid value: "bar\.\."/);
    expect(message).not.toContain("kernel.shmmax");
  },
);

behaviour("containers share their pod's namespaces, and the node's when they ask", [], async (t) => {
  const script = "for kind in net ipc pid; do readlink /proc/self/ns/$kind; done";
  const namespaces = async (name, spec) => {
    const { a, b } = await t.runToEnd({
      metadata: { name },
      spec: { ...spec, containers: [shell("a", script), shell("b", script)] },
    });
    return [a.trim().split("\n"), b.trim().split("\n")];
  };
  const onHost = { hostNetwork: true, hostIPC: true, hostPID: true };
  const [[own, sibling], [shared, sharer], [host], [alsoHost]] = await Promise.all([
    namespaces("own", {}),
    namespaces("shared", { shareProcessNamespace: true }),
    namespaces("host", onHost),
    namespaces("also-host", onHost),
  ]);
  expect(own.slice(0, 2)).toEqual(sibling.slice(0, 2));
  expect(shared).toEqual(sharer);
  expect(host).toEqual(alsoHost);
  expect([...own, ...shared].filter((namespace) => host.includes(namespace))).toEqual([]);
  const { status } = await t.get(Pod, "host");
  expect(status.podIP).toBe(status.hostIP);
});

behaviour("a container over its memory limit is killed, and one that cannot start says why", [], async (t) => {
  const containers = [
    {
      name: "main",
      image: BUSYBOX,
      command: ["sh", "-c", "sleep 1; exec dd if=/dev/zero of=/dev/null bs=200M count=1"],
      resources: { limits: { memory: "32Mi" } },
    },
    { name: "absent", image: BUSYBOX, command: ["no-such-program"] },
  ];
  await t.create(Pod, { metadata: { name: "doomed" }, spec: { restartPolicy: "Never", containers } });
  const pod = await t.until(Pod, "doomed", isPodFinished);
  expect(statusOf(pod).state.terminated).toMatchObject({ exitCode: 137, reason: "OOMKilled" });
  expect(statusOf(pod, "absent").state.terminated).toMatchObject({
    exitCode: 128,
    reason: "StartError",
    message: expect.stringContaining("no-such-program"),
  });
});

behaviour("limits reach the kernel, and a resize changes them in place or by a restart", [], async (t) => {
  const sized = (cpu, memory) => ({ requests: { cpu: "10m", memory: "16Mi" }, limits: { cpu, memory } });
  const resizePolicy = [{ resourceName: "memory", restartPolicy: "RestartContainer" }];
  const resources = sized("500m", "64Mi");
  const containers = [shell("main", IDLE[2], { resources }), shell("fussy", IDLE[2], { resources, resizePolicy })];
  await t.untilReady(await t.create(Pod, { metadata: { name: "sized" }, spec: { containers } }));
  const limitsOf = (name) => t.kubectl("exec", "sized", "-c", name, "--", "sh", "-c", LIMITS);
  const resize = (to) =>
    t.edit(Pod, "sized", ({ spec }) => spec.containers.forEach((container) => (container.resources = to)), {
      subresource: "resize",
    });
  expect(await limitsOf("main")).toBe(`${64 << 20}\n50000\n`);

  await resize(sized("300m", "128Mi"));
  const isResized = ({ resources: actual }) => actual?.limits.memory === "128Mi" && actual.limits.cpu === "300m";
  const pod = await t.until(
    Pod,
    "sized",
    (now) =>
      isPodReady(now) && now.status.containerStatuses.every(isResized) && statusOf(now, "fussy").restartCount === 1,
  );
  expect(statusOf(pod).restartCount).toBe(0);
  for (const { name } of containers) expect(await limitsOf(name)).toBe(`${128 << 20}\n30000\n`);

  await resize({ requests: { cpu: "2000", memory: "16Mi" }, limits: { cpu: "2000", memory: "128Mi" } });
  await t.until(
    Pod,
    "sized",
    (now) => findCondition(now.status.conditions, "PodResizePending")?.reason === "Infeasible",
  );
  expect(await limitsOf("main")).toBe(`${128 << 20}\n30000\n`);
});
