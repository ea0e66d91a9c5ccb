// The router beside HAProxy. Each has one thread on the node, takes wrk's requests over loopback, and leads to one pod.
import { execFile, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { readSettings } from "../../src/cluster/settings.ts";
import { dialFrom } from "../../src/linux/sockets.ts";
import { Pod, Secret } from "../../src/model/generated/core-v1.ts";
import { Route } from "../../src/model/generated/openshift-route-v1.ts";
import { materialIn } from "../../src/model/route-tls.ts";
import { DEFAULT_CERTIFICATE } from "../../src/model/routes.ts";
import { keyOf } from "../../src/model/object.ts";
import { busyboxImage, programFiles } from "../../test/support/images.ts";
import { createProject, deploy, expose, fetchText, onRealNode, PORT } from "./apps.ts";
import { footprintOf } from "./footprint.ts";
import { printHead, printRow } from "./report.ts";
import { onRig, REAL_NODE, type Rig } from "./rig.ts";

const run = promisify(execFile);

const IMAGE = "localhost/haproxy:1";
const web = { namespace: "routed", name: "web" };
const host = "web.apps.localhost";
const CONNECTIONS = 32;
const SECONDS = { warming: 6, throughput: 5, latency: 2 };
/** In the node's own network namespace, where they are free. */
const HAPROXY_PORTS = { http: 9080, https: 9443 };

const PREAMBLE = `global
  nbthread 1
  maxconn 200
defaults
  mode http
  timeout connect 5s
  timeout client 30s
  timeout server 30s`;

/** The application is an HAProxy too, since that answers for less than any proxy forwards. */
const APPLICATION = `${PREAMBLE}
frontend application
  bind :${PORT}
  http-request return status 200 content-type text/plain string ${"x".repeat(1024)}`;

/** It does what the router does by default: it chooses by host, adds the forwarding headers and sets a cookie. */
const proxyTo = (address: string, certificateFile: string): string => `${PREAMBLE}
frontend public
  bind 127.0.0.1:${HAPROXY_PORTS.http}
  bind 127.0.0.1:${HAPROXY_PORTS.https} ssl crt ${certificateFile}
  use_backend web if { hdr(host) -i ${host} }
backend web
  option forwardfor
  http-request add-header X-Forwarded-Host %[req.hdr(host)]
  http-request add-header X-Forwarded-Port %[dst_port]
  http-request add-header X-Forwarded-Proto %[ssl_fc,iif(https,http)]
  http-request add-header Forwarded for=%[src];host=%[req.hdr(host)];proto=%[ssl_fc,iif(https,http)]
  cookie route insert indirect nocache httponly
  server pod ${address}:${PORT} cookie pod
`;

interface Target {
  readonly name: string;
  readonly url: string;
  /** The command that enters the network namespace of the URL. */
  readonly within: readonly string[];
  /** The proxy's. */
  readonly pid?: number;
}

export function router(interrupted: AbortSignal): Promise<string | undefined> {
  const images = [busyboxImage(IMAGE, { files: programFiles(["haproxy"]) })];
  return onRig({ minutes: 5, images, interrupted }, async (rig) => {
    const address = await startApplication(rig);
    const agent = rig.footprint(REAL_NODE).pid;
    const nodeNetwork = `/proc/${agent}/ns/net`;
    const onNode = ["nsenter", `--net=${nodeNetwork}`];
    const haproxy = await startHaproxy(rig, nodeNetwork, address);
    const { httpPort, httpsPort } = readSettings(rig.dir);
    const routerPorts = { http: httpPort, https: httpsPort };
    const proxies = (["http", "https"] as const).flatMap((scheme): Target[] => {
      const [url, suffix] = [`${scheme}://127.0.0.1`, scheme.toUpperCase()];
      return [
        { name: `Underway, ${suffix}`, url: `${url}:${routerPorts[scheme]}/`, within: [], pid: agent },
        { name: `HAProxy, ${suffix}`, url: `${url}:${HAPROXY_PORTS[scheme]}/`, within: onNode, pid: haproxy },
      ];
    });

    printHead("Through", "Requests a second", "Proxy's CPU for each, µs", "Median latency, µs", "Added, µs");
    const direct: Target = { name: "No proxy", url: `http://${address}:${PORT}/`, within: onNode };
    let directMicros: number | undefined;
    for (const target of [direct, ...proxies]) {
      rig.begin(`loading ${target.name}`);
      const cpuSeconds = (): number => (target.pid ? footprintOf(target.pid).cpuSeconds : 0);
      await wrk(rig, target, CONNECTIONS, SECONDS.warming);
      const before = cpuSeconds();
      const { requests, seconds } = await wrk(rig, target, CONNECTIONS, SECONDS.throughput);
      const cpuMicros = ((cpuSeconds() - before) * 1e6) / requests;
      const { medianMicros } = await wrk(rig, target, 1, SECONDS.latency);
      directMicros ??= medianMicros;
      printRow(target.name, requests / seconds, cpuMicros, medianMicros, medianMicros - directMicros);
    }
  });
}

/** Resolves to the pod's address, once its Route answers. */
async function startApplication(rig: Rig): Promise<string> {
  const { client, signal } = rig;
  rig.begin("starting the application");
  await createProject(rig, web.namespace);
  await deploy(rig, web, 1, onRealNode(IMAGE, `echo '${APPLICATION}' >/tmp/config; exec haproxy -f /tmp/config`));
  await expose(rig, web);
  const tls = { termination: "edge", insecureEdgeTerminationPolicy: "Allow" } as const;
  await client.create(Route, { metadata: web, spec: { host, tls, to: { kind: "Service", name: web.name } } });
  const request = { host: "127.0.0.1", port: readSettings(rig.dir).httpPort, headers: { host }, signal };
  while (!(await fetchText(request))) await delay(100, undefined, { signal });
  const address = (await client.list(Pod, { namespace: web.namespace })).items[0]?.status?.podIP;
  if (!address) throw new Error("the application's pod has no address");
  return address;
}

/** Resolves to its process id, once it listens. It has the router's certificate, and ends with the rig. */
async function startHaproxy(rig: Rig, network: string, address: string): Promise<number | undefined> {
  const { scratch, signal } = rig;
  rig.begin("starting HAProxy");
  await rig.until(Secret, (table) => table.get(keyOf(DEFAULT_CERTIFICATE)) !== undefined);
  const { certificate, key } = materialIn(await rig.client.get(Secret, DEFAULT_CERTIFICATE));
  const [certificateFile, configFile] = [join(scratch, "haproxy.pem"), join(scratch, "haproxy.cfg")];
  writeFileSync(certificateFile, `${certificate}\n${key}`);
  writeFileSync(configFile, proxyTo(address, certificateFile));
  const child = spawn("nsenter", [`--net=${network}`, "haproxy", "-f", configFile], {
    signal,
    stdio: ["ignore", 2, 2],
  });
  child.on("error", () => {}); // The signal's end of it counts as one.
  while (child.exitCode === null) {
    const socket = await dialFrom(network)("127.0.0.1", HAPROXY_PORTS.http).catch(() => undefined);
    if (socket?.destroy()) return child.pid;
    await delay(100, undefined, { signal });
  }
  throw new Error(`HAProxy ended with status ${child.exitCode}`);
}

interface Load {
  readonly requests: number;
  readonly seconds: number;
  readonly medianMicros: number;
}

const REPORT = `done = function(summary, latency)
  local errors = summary.errors
  io.write(string.format("\\n%d %d %d %d", summary.requests, summary.duration, latency:percentile(50),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end`;

async function wrk(
  { scratch, signal }: Rig,
  { name, url, within }: Target,
  connections: number,
  seconds: number,
): Promise<Load> {
  const script = join(scratch, "report.lua");
  writeFileSync(script, REPORT);
  const load = ["-t1", `-c${connections}`, `-d${seconds}s`, "-H", `Host: ${host}`, "-s", script, url];
  const [program = "", ...args] = [...within, "wrk", ...load];
  const { stdout } = await run(program, args, { signal });
  const [requests = 0, micros = 0, medianMicros = 0, errors] = (stdout.split("\n").at(-1) ?? "").split(" ").map(Number);
  if (errors !== 0 || requests === 0) throw new Error(`requests failed at ${name}:\n${stdout}`);
  return { requests, seconds: micros / 1e6, medianMicros };
}
