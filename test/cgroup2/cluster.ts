// A cluster in the guest, through bin/underway and plain requests: under emulation each start of kubectl takes seconds.
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { WebSocket } from "ws";
import { attempt, run } from "../support/commands.ts";

export const ROOT = "/sys/fs/cgroup";
export const PODS = "/api/v1/namespaces/default/pods";
export const IMAGE_ARCHIVE = join(process.env.WORK, "busybox.tar");

export const read = (...path) => readFileSync(join(...path), "utf8").trim();
export const cgroupOf = (pid) => read(`/proc/${pid}/cgroup`).replace("0::", "");
export const clustersIn = (dir) => readdirSync(dir).filter((name) => name.startsWith("underway-"));

/** Repeats a check until it no longer throws. The limit, in the guest's time, only ends one that would never pass. */
export async function until(check) {
  for (const deadline = Date.now() + 120_000; ; await pause(500)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** `within` is a command that `underway` runs under. */
export function clusterAt(name, within = []) {
  const dir = join(tmpdir(), name);
  const command = (...args) => [...within, process.execPath, "bin/underway", ...args];
  const env = { UNDERWAY_DIR: dir };

  function access() {
    const field = (key) => new RegExp(`${key}: (\\S+)`).exec(read(dir, "kubeconfig"))[1];
    const pem = (key) => Buffer.from(field(`${key}-data`), "base64");
    const tls = { ca: pem("certificate-authority"), cert: pem("client-certificate"), key: pem("client-key") };
    return { server: field("server"), tls };
  }

  async function exchange(method, path, body, type = "application/json") {
    const { server, tls } = access();
    const sent = request(server + path, { method, ...tls, headers: { "content-type": type } });
    const [answer] = await once(sent.end(Buffer.isBuffer(body) ? body : JSON.stringify(body)), "response");
    const said = await text(answer);
    if (answer.statusCode >= 400) throw new Error(`${method} ${path}: ${said}`);
    return { headers: answer.headers, said };
  }

  async function send(...parts) {
    const { headers, said } = await exchange(...parts);
    return headers["content-type"]?.includes("json") ? JSON.parse(said) : said;
  }

  const get = (path) => send("GET", path);
  const statusOf = async (pod) => (await get(`${PODS}/${pod}`)).status;

  return {
    dir,
    send,
    get,
    statusOf,
    underway: (...args) => run(command(...args), { env }),
    tryUnderway: (...args) => attempt(command(...args), { env }),
    pidOf: (component) => Number(read(dir, "run", `${component}.pid`)),

    /** Resolves to the API's warnings about a pod with these limits. */
    async warningsAbout(limits) {
      const containers = [{ name: "main", image: "localhost/busybox:1", resources: { limits } }];
      const pod = { metadata: { name: "tried" }, spec: { containers } };
      return (await exchange("POST", `${PODS}?dryRun=All`, pod)).headers.warning ?? "";
    },

    /** Resolves to the status of its container, once that has started. */
    async startPod(pod, script, resources, spec = {}) {
      const containers = [{ name: "main", image: "localhost/busybox:1", command: ["sh", "-c", script], resources }];
      const whole = { containers, restartPolicy: "Never", terminationGracePeriodSeconds: 0, ...spec };
      await until(() => send("POST", PODS, { metadata: { name: pod }, spec: whole }));
      return until(async () => {
        const status = await statusOf(pod);
        if (status.phase === "Pending") throw new Error(JSON.stringify(status));
        return status.containerStatuses[0];
      });
    },

    /** Resolves to the lines that a script prints in a pod. */
    async exec(pod, script) {
      const { server, tls } = access();
      const query = new URLSearchParams([...["sh", "-c", script].map((word) => ["command", word]), ["stdout", "true"]]);
      const socket = new WebSocket(`${server}${PODS}/${pod}/exec?${query}`, "v4.channel.k8s.io", tls);
      const channels = ["", "", "", ""];
      socket.on("message", (message) => (channels[message[0]] += message.subarray(1)));
      await once(socket, "close");
      if (JSON.parse(channels[3]).status !== "Success") throw new Error(channels[3]);
      return channels[1].trim().split("\n");
    },

    /** Prints the warnings of the components and of the Events, and deletes the cluster, unless a check has. */
    async dispose() {
      if (!existsSync(dir)) return;
      console.error((await attempt(["grep", "-rv", "--exclude=audit.*", '"level":"info"', join(dir, "logs")])).stdout);
      const { items = [] } = await get("/api/v1/events?fieldSelector=type=Warning").catch(() => ({}));
      for (const { involvedObject, message } of items) console.error(`${involvedObject.name}: ${message}`);
      await run(command("delete"), { env });
    },
  };
}
