// Pods that send and answer traffic. Busybox has no UDP server, so they borrow this machine's Node through host paths.
import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { expect } from "vitest";
import { Pod, Service } from "../../src/model/generated/core-v1.ts";
import { podSpec } from "./behaviour.ts";

const libraries = execFileSync("ldd", [process.execPath], { encoding: "utf8" }).match(/\/\S+/g);
const files = [...new Set([process.execPath, ...libraries].map((path) => resolve(path)))];

/** Answers HTTP and UDP on ports 8080 and 8081 with the pod's name and the port, as in `web-1:8080`. */
const ANSWER = `
  process.on("SIGTERM", () => process.exit());
  for (const port of [8080, 8081]) {
    const answer = process.env.NAME + ":" + port;
    http.createServer((request, response) => response.end(answer)).listen(port);
    const udp = dgram.createSocket("udp4", (_, from) => udp.send(answer, from.port, from.address)).bind(port);
  }`;

/** Makes `count` new connections to each target, and prints each target's distinct answers. */
const ASK = `
  const [count, ...targets] = process.argv.slice(1);
  const ask = ({ protocol, hostname, port }) => new Promise((done) => {
    setTimeout(done, 2000, "no answer");
    const failed = (error) => done(error.code);
    if (protocol === "udp:") {
      const udp = dgram.createSocket("udp4", (reply) => done(String(reply))).on("error", failed);
      return udp.connect(port, hostname, (error) => (error ? failed(error) : udp.send("?")));
    }
    http.get({ hostname, port, agent: false }, (reply) => reply.on("data", (body) => done(String(body)))).on("error", failed);
  });
  const askInTurn = async (target) => {
    const answers = new Set();
    for (let n = 0; n < count && !answers.has("no answer"); n++) answers.add(await ask(new URL(target)));
    return [...answers].sort().join(" ");
  };
  Promise.all(targets.map(askInTurn)).then((all) => process.stdout.write(JSON.stringify(all), () => process.exit()));`;

export function trafficTools({ create, untilReady, exec, eventually }) {
  /** Runs a script in a pod, and parses the JSON that it prints. Node's modules are there as globals. */
  const evaluate = async (pod, script, ...args) => JSON.parse(await exec(pod, process.execPath, "-e", script, ...args));
  return {
    evaluate,
    /** A ready pod that answers, unless `script` gives it another job. Services select it by `app`. */
    async pod(name, { app = "web", script = ANSWER, ports, ...spec } = {}) {
      const container = {
        command: [process.execPath, "-e", script],
        env: [{ name: "NAME", value: name }],
        ports,
        volumeMounts: files.map((mountPath, n) => ({ name: `file-${n}`, mountPath, readOnly: true })),
      };
      const volumes = files.map((path, n) => ({ name: `file-${n}`, hostPath: { path } }));
      const metadata = { name, labels: { app } };
      return untilReady(await create(Pod, { metadata, spec: podSpec(container, { volumes, ...spec }) }));
    },
    service: (name, spec = {}) =>
      create(Service, {
        metadata: { name },
        spec: { selector: { app: "web" }, ports: [{ name: "http", port: 80, targetPort: 8080 }], ...spec },
      }),
    /** Waits until each `tcp://` or `udp://` target, asked from the pod, gives just the answers expected of it. */
    expectAnswers: (pod, expected, count = 30) =>
      eventually(async () => {
        const targets = Object.keys(expected);
        const answers = await evaluate(pod, ASK, String(count), ...targets);
        expect(Object.fromEntries(targets.map((target, n) => [target, answers[n]]))).toEqual(expected);
      }),
  };
}

/** Options for a pod that only asks. */
export const CLIENT = {
  app: "client",
  script: 'process.on("SIGTERM", () => process.exit()); setInterval(() => {}, 1e6)',
};
