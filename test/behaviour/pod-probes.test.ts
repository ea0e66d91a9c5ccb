import { expect } from "vitest";
import { Event, Pod } from "../../src/model/generated/core-v1.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { behaviour, BUSYBOX, IDLE, podSpec } from "../support/behaviour.ts";

const shell = (name, script, more = {}) => ({ name, image: BUSYBOX, command: ["sh", "-c", script], ...more });
const statusOf = (pod, name = "main") => pod.status.containerStatuses?.find((status) => status.name === name);
/** The long time-out keeps a busy machine from failing a probe. */
const often = (handler, more) => ({ ...handler, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1, ...more });
const exec = (script) => ({ exec: { command: ["sh", "-c", script] } });
/** Serves /tmp, and logs each request. */
const serve = (port) => `touch /tmp/healthz; httpd -f -vv -p ${port} -h /tmp & ${IDLE[2]}`;
const listening = (port) => often({ tcpSocket: { port } }, { failureThreshold: 120 });

behaviour(
  "liveness probes leave healthy containers alone, and restart the others",
  [288, 290, 291, 292, 294],
  async (t) => {
    const server = (name, port, handler) =>
      shell(name, serve(port), {
        ports: [{ name, containerPort: port }],
        startupProbe: listening(port),
        livenessProbe: often(handler),
      });
    const containers = [
      server("http", 8001, { httpGet: { path: "/healthz", port: "http" } }),
      server("exec", 8002, exec("cat /tmp/healthz")),
      server("tcp", 8080, { tcpSocket: { port: 8080 } }),
    ];
    await t.untilReady(await t.create(Pod, { metadata: { name: "probed" }, spec: { containers } }));
    await t.eventually(async () =>
      expect((await t.logs("probed", { container: "http" })).split("url:/healthz").length).toBeGreaterThan(4),
    );
    const restarts = (pod) => containers.map(({ name }) => statusOf(pod, name).restartCount).join();
    expect(restarts(await t.get(Pod, "probed"))).toBe("0,0,0");

    for (const name of ["http", "exec"]) await t.kubectl("exec", "probed", "-c", name, "--", "rm", "/tmp/healthz");
    await t.until(Pod, "probed", (pod) => restarts(pod) === "1,1,0" && isPodReady(pod));
    const expected = [
      "Liveness probe failed: HTTP probe failed with statuscode: 404",
      "Container exec failed liveness probe, will be restarted",
    ];
    await t.untilList(Event, {}, (events) => expected.every((text) => events.some(({ message }) => message === text)));
  },
);

behaviour("the restart count only rises while a probe keeps failing", [295], async (t) => {
  const counts = [];
  await t.create(Pod, { metadata: { name: "sickly" }, spec: podSpec({ livenessProbe: often(exec("false")) }) });
  await t.until(Pod, "sickly", (pod) => counts.push(statusOf(pod)?.restartCount ?? 0) && counts.at(-1) >= 2);
  expect(counts).toEqual(counts.toSorted((a, b) => a - b));
});

/** Busybox has no gRPC server. This script speaks just enough HTTP/2 to answer one health check of the service `shop`. */
function grpcHealthScript() {
  const [DATA, HEADERS, SETTINGS, ACK, END_STREAM, END_HEADERS] = [0, 1, 4, 1, 1, 4];
  const frame = (type, flags, stream, text = "") => [
    0,
    0,
    text.length,
    type,
    flags,
    0,
    0,
    0,
    stream,
    ...Buffer.from(text, "latin1"),
  ];
  const send = (...frames) =>
    `printf '${frames
      .flat()
      .map((byte) => `\\${byte.toString(8).padStart(3, "0")}`)
      .join("")}'`;
  const answer = (status) =>
    send(
      frame(SETTINGS, ACK, 0),
      frame(HEADERS, END_HEADERS, 1, "\x88\x0f\x10\x10application/grpc"),
      frame(DATA, 0, 1, `\0\0\0\0\x02\x08${status}`),
      frame(HEADERS, END_HEADERS | END_STREAM, 1, "\0\x0bgrpc-status\x010"),
    );
  const [SERVING, NOT_SERVING] = ["\x01", "\x02"];
  return `${send(frame(SETTINGS, 0, 0))}
    until case $seen in *shop) true;; *) false;; esac; do read -r -n1 next || exit; seen=$seen$next; done
    echo asked > /proc/1/fd/1
    if [ -e /tmp/sick ]; then ${answer(NOT_SERVING)}; else ${answer(SERVING)}; fi
    cat > /dev/null`;
}

behaviour("a gRPC liveness probe goes by the health of the service that it names", [289, 293], async (t) => {
  const container = {
    command: ["sh", "-c", `nc -ll -p 5000 -e sh -c "$HEALTH" & ${IDLE[2]}`],
    env: [{ name: "HEALTH", value: grpcHealthScript() }],
    startupProbe: listening(5000),
    livenessProbe: often({ grpc: { port: 5000, service: "shop" } }),
  };
  await t.untilReady(await t.create(Pod, { metadata: { name: "grpc" }, spec: podSpec(container) }));
  await t.eventually(async () => expect(await t.logs("grpc")).toContain("asked\n".repeat(3)));
  expect(statusOf(await t.get(Pod, "grpc")).restartCount).toBe(0);
  await t.exec("grpc", "touch", "/tmp/sick");
  await t.until(Pod, "grpc", (pod) => statusOf(pod).restartCount > 0);
  await t.untilList(Event, {}, (events) => events.some(({ message }) => message.includes('"NOT_SERVING"')));
});

behaviour("readiness follows its probe, after the initial delay, and restarts nothing", [296, 297], async (t) => {
  const containers = [
    shell("delayed", IDLE[2], { readinessProbe: often(exec("true"), { initialDelaySeconds: 4 }) }),
    shell("main", IDLE[2], { readinessProbe: often(exec("cat /tmp/ready")) }),
  ];
  await t.create(Pod, { metadata: { name: "ready" }, spec: { containers } });
  const pod = await t.until(Pod, "ready", (now) => statusOf(now, "delayed")?.ready);
  expect(Date.now() - Date.parse(statusOf(pod, "delayed").state.running.startedAt)).toBeGreaterThanOrEqual(4000);
  await t.untilList(Event, {}, (events) => events.some(({ reason, count }) => reason === "Unhealthy" && count >= 3));
  expect(statusOf(await t.get(Pod, "ready"))).toMatchObject({ ready: false, restartCount: 0 });

  await t.kubectl("exec", "ready", "-c", "main", "--", "touch", "/tmp/ready");
  await t.untilReady("ready");
  await t.kubectl("exec", "ready", "-c", "main", "--", "rm", "/tmp/ready");
  expect(statusOf(await t.until(Pod, "ready", (now) => !isPodReady(now))).restartCount).toBe(0);
});

behaviour("a startup probe that times out restarts its container, and holds the other probes back", [], async (t) => {
  const probes = { startupProbe: often(exec("sleep 600"), { timeoutSeconds: 1 }), livenessProbe: often(exec("false")) };
  await t.create(Pod, { metadata: { name: "slow" }, spec: podSpec(probes) });
  await t.until(Pod, "slow", (pod) => statusOf(pod)?.restartCount > 0);
  const events = await t.untilList(Event, {}, (all) =>
    all.some(({ message }) => message.includes("failed startup probe")),
  );
  expect(events.filter(({ message }) => message.startsWith("Liveness"))).toEqual([]);
});

behaviour(
  "hooks run after the start and before the stop, as commands and as requests",
  [238, 239, 240, 241, 287],
  async (t) => {
    const receiver = podSpec({ command: ["sh", "-c", serve(8080)], readinessProbe: listening(8080) });
    const host = (await t.untilReady(await t.create(Pod, { metadata: { name: "receiver" }, spec: receiver }))).status
      .podIP;
    const byCommand = (path) => exec(`wget -q -O- http://${host}:8080${path}; true`);
    const byRequest = (path) => ({ httpGet: { host, port: 8080, path } });
    const containers = [
      shell("exec", IDLE[2], { lifecycle: { postStart: byCommand("/start-exec"), preStop: byCommand("/stop-exec") } }),
      shell("http", IDLE[2], { lifecycle: { postStart: byRequest("/start-http"), preStop: byRequest("/stop-http") } }),
      shell("sleep", IDLE[2], { lifecycle: { preStop: { sleep: { seconds: 2 } } } }),
    ];
    const requests = async () => [...(await t.logs("receiver")).matchAll(/url:\/(\S+)/g)].map(([, path]) => path);

    await t.untilReady(await t.create(Pod, { metadata: { name: "hooked" }, spec: { containers } }));
    await t.eventually(async () => expect(await requests()).toEqual(["start-exec", "start-http"]));
    const deletedAtMs = Date.now();
    await t.remove(Pod, "hooked");
    await t.untilGone(Pod, "hooked");
    expect(Date.now() - deletedAtMs).toBeGreaterThanOrEqual(2000);
    await t.eventually(async () => expect((await requests()).slice(2).toSorted()).toEqual(["stop-exec", "stop-http"]));
  },
);

behaviour("a postStart hook that fails has its container stopped", [], async (t) => {
  const spec = podSpec({ lifecycle: { postStart: exec("false") } }, { terminationGracePeriodSeconds: 1 });
  await t.create(Pod, { metadata: { name: "unhooked" }, spec });
  await t.untilList(Event, {}, (events) => events.some(({ reason }) => reason === "FailedPostStartHook"));
  await t.until(Pod, "unhooked", (pod) => statusOf(pod)?.restartCount > 0);
});
