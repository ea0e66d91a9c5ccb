// The harness of test/behaviour. A behaviour test knows only KUBECONFIG, so the same file runs on Underway and on upstream.
//
//     behaviour("a ConfigMap keeps its data", [233], async ({ create, client }) => { ... });
//
// The numbers are the rows of Kubernetes 1.34's list of 424 conformance tests whose behaviour the test exercises.
import { spawn } from "node:child_process";
import { setMaxListeners } from "node:events";
import { expect, test } from "vitest";
import { Client, pathOf } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { ConfigMap, Namespace, Pod, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { randomSuffix } from "../../src/model/names.ts";
import { isPodFinished, isPodReady } from "../../src/model/pod.ts";
import { isProject, UNCONSTRAINED } from "../../src/model/projects.ts";
import { isStatus, StatusError } from "../../src/model/status.ts";

export const BUSYBOX = "localhost/busybox:1";

/** A command that stays up and ends at once on SIGTERM, which a bare `sleep` as process 1 would ignore. */
export const IDLE = ["sh", "-c", "trap 'exit 0' TERM; sleep 3600 & wait"];

const settings = await readKubeconfig(process.env.KUBECONFIG);
const admin = new Client(httpTransport({ ...settings, userAgent: "behaviour" }));
const { gitVersion } = await admin.request({ method: "GET", path: "/version" });

export const isUnderway = gitVersion.includes("underway");

/**
 * Declares a test with a namespace of its own. Tests run concurrently. Options:
 * - `exclusive`: it changes what others depend on, such as the one node's taints. It runs in a second pass, on its own.
 * - `underwayOnly`: the reason why the peer cannot run it, such as "the peer has no cluster DNS".
 */
export function behaviour(title, rows, body, { exclusive = false, underwayOnly, timeout } = {}) {
  const name = `${title}${rows.length > 0 ? ` [${rows.join(", ")}]` : ""}${exclusive ? " (exclusive)" : ""}`;
  const options = { concurrent: !exclusive, skip: Boolean(underwayOnly) && !isUnderway, timeout };
  // oxlint-disable-next-line vitest/expect-expect, vitest/valid-title -- the caller gives the title and the assertions
  test(name, options, async ({ signal, onTestFinished }) => {
    const cleanUps = [];
    const ended = new AbortController();
    setMaxListeners(0, ended.signal);
    signal.addEventListener("abort", () => ended.abort());
    const tools = toolsFor(`test-${randomSuffix(8)}`, ended.signal, (cleanUp) => cleanUps.push(cleanUp));
    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail")
        console.error(`${name}: still waiting for ${[...tools.pending].join("; ") || "nothing"}`);
      ended.abort();
      for (const cleanUp of cleanUps.toReversed()) await cleanUp();
    });
    await tools.createNamespace({ name: tools.namespace });
    await body(tools);
  });
}

function toolsFor(namespace, signal, cleanUp) {
  const client = admin;
  /** What the test is waiting for now, to be printed if it fails. */
  const pending = new Set();
  const keyIn = (resource, key) => ({
    namespace: resource.namespaced ? namespace : undefined,
    ...(typeof key === "string"
      ? { name: key }
      : { name: (key.metadata ?? key).name, ...namespaceOf(key.metadata ?? key) }),
  });
  const namespaceOf = (key) => (key.namespace ? { namespace: key.namespace } : {});

  /** Watches a selection, in the test's namespace unless it names one, until its items satisfy the condition. */
  async function untilList(resource, selection, condition) {
    const options = { namespace, ...selection, signal };
    let items = new Map();
    const holds = () => condition([...items.values()]);
    const note = {
      toString: () =>
        `${resource.plural} ${JSON.stringify(selection)}: ${condition}, seeing ${summary([...items.values()])}`,
    };
    pending.add(note);
    while (!signal.aborted) {
      const list = await client.list(resource, options);
      items = new Map(list.items.map((item) => [item.metadata.uid, item]));
      let done = holds();
      try {
        for await (const { type, object } of done
          ? []
          : client.watch(resource, { ...options, resourceVersion: list.metadata.resourceVersion })) {
          if (type === "DELETED") items.delete(object.metadata.uid);
          else items.set(object.metadata.uid, object);
          if ((done = holds())) break;
        }
      } catch (error) {
        if (!isStatus(error, "Expired", "Gone", "Timeout")) throw error;
      }
      if (done) {
        pending.delete(note);
        return [...items.values()];
      }
    }
    throw new Error(`gave up waiting for ${note}`);
  }

  function untilOne(resource, key, condition, text) {
    const { name, ...scope } = keyIn(resource, key);
    const holds = Object.assign(([item]) => condition(item), { toString: () => String(text) });
    return untilList(resource, { ...scope, fieldSelector: `metadata.name=${name}` }, holds);
  }

  /** Watches one object, given by name, key or itself, until it exists and satisfies the condition. Returns it. */
  async function until(resource, key, condition = () => true) {
    const [object] = await untilOne(resource, key, (item) => item && condition(item), condition);
    return object;
  }

  /** Creates an object, in the test's namespace unless it names one. One outside any namespace is deleted afterwards. */
  async function create(resource, draft, options) {
    const scope = resource.namespaced ? { namespace } : {};
    const created = await client.create(resource, { ...draft, metadata: { ...scope, ...draft.metadata } }, options);
    if (!resource.namespaced) cleanUp(() => client.delete(resource, created.metadata).catch(unlessGone));
    return created;
  }

  /** Runs a stock client and resolves to its output. Throws unless it exits 0; the error has `code`, `stdout` and `stderr`. */
  function run(program, args, { input, env } = {}) {
    return new Promise((resolve, reject) => {
      const child = spawn(program, args, { signal, env: { ...process.env, ...env } });
      const output = { stdout: "", stderr: "" };
      for (const name of ["stdout", "stderr"])
        child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
      child.stdin.on("error", () => {}).end(input);
      child.on("error", reject).on("close", (code) => {
        if (code === 0) resolve(output.stdout);
        else
          reject(
            Object.assign(new Error(`${program} ${args.join(" ")} exited ${code}: ${output.stderr}`), {
              code,
              ...output,
            }),
          );
      });
    });
  }

  /** `kubectl("get", "pods")`, in the test's namespace. A last argument that is an object gives `input` and `env`. */
  function kubectl(...args) {
    const options = typeof args.at(-1) === "object" ? args.pop() : undefined;
    return run("kubectl", ["-n", namespace, ...args], options);
  }

  const logs = (pod, query = {}) => client.request({ method: "GET", path: pathOf(Pod, keyIn(Pod, pod), "log"), query });

  return {
    namespace,
    client,
    /** The server's address, CA and the administrator's credentials. */
    settings,
    /** Aborts when the test ends. */
    signal,
    pending,
    cleanUp,
    create,
    until,
    untilList,
    run,
    kubectl,
    logs,
    get: (resource, key) => client.get(resource, keyIn(resource, key)),
    patch: (resource, key, patch, options) => client.patch(resource, keyIn(resource, key), patch, options),
    remove: (resource, key, options) => client.delete(resource, keyIn(resource, key), options),
    untilGone: (resource, key) => untilOne(resource, key, (item) => !item, "gone"),
    untilReady: (pod) => until(Pod, pod, isPodReady),
    exec: (pod, ...command) => kubectl("exec", keyIn(Pod, pod).name, "--", ...command),

    /** Another namespace, ready for pods. */
    async createNamespace(metadata = {}) {
      // As in OpenShift's own conformance runs, since Kubernetes' behaviour includes pods that run as root.
      const labels = { [UNCONSTRAINED]: "true", ...metadata.labels };
      const created = await create(Namespace, {
        metadata: { name: `${namespace}-${randomSuffix()}`, ...metadata, labels },
      });
      const inside = { namespace: created.metadata.name };
      await until(ServiceAccount, { ...inside, name: "default" });
      await until(ConfigMap, { ...inside, name: "kube-root-ca.crt" });
      if (isProject(created)) await until(ConfigMap, { ...inside, name: "openshift-service-ca.crt" });
      return created.metadata.name;
    },

    /** Reads, edits and writes an object, again after each conflict. */
    async edit(resource, key, change, options) {
      for (;;) {
        const object = structuredClone(await client.get(resource, keyIn(resource, key)));
        change(object);
        try {
          return await client.update(resource, object, options);
        } catch (error) {
          if (!isStatus(error, "Conflict")) throw error;
        }
      }
    },

    /** Runs a pod to its end, expects it to succeed, and returns each container's output by name. */
    async runToEnd(draft) {
      const created = await create(Pod, { ...draft, spec: { restartPolicy: "Never", ...draft.spec } });
      const ended = await until(Pod, created, isPodFinished);
      const names = ended.spec.containers.map(({ name }) => name);
      const output = Object.fromEntries(
        await Promise.all(names.map(async (container) => [container, await logs(ended, { container }).catch(String)])),
      );
      expect(ended.status.phase, JSON.stringify({ output, status: ended.status })).toBe("Succeeded");
      return output;
    },

    /** For a condition that nothing can watch, such as a file in a container: repeats the check until it stops throwing. */
    async eventually(check) {
      let failure;
      const note = { toString: () => `${check} (${failure})` };
      pending.add(note);
      for (let delayMs = 25; ; delayMs = Math.min(delayMs * 1.5, 1000)) {
        try {
          const result = await check();
          pending.delete(note);
          return result;
        } catch (error) {
          failure = error;
          if (signal.aborted) throw error;
          await new Promise((resolve) => setTimeout(resolve, delayMs));
        }
      }
    },

    /** A client with other settings: `{ token }` for another identity, `{ headers }`, `{ onWarning }`. */
    clientWith(changes) {
      const identity =
        "token" in changes || "cert" in changes ? { token: undefined, cert: undefined, key: undefined } : {};
      const other = new Client(httpTransport({ ...settings, userAgent: "behaviour", ...identity, ...changes }));
      cleanUp(() => other.close());
      return other;
    },
  };
}

function unlessGone(error) {
  if (!isStatus(error, "NotFound", "Conflict")) throw error;
}

function summary(items) {
  return JSON.stringify(items.slice(0, 3).map(({ metadata, status }) => ({ name: metadata.name, status }))).slice(
    0,
    3000,
  );
}

/** The Status with which the API refuses a request. Fails the test if the request succeeds. */
export async function refusal(request) {
  const outcome = await request.then(
    (answer) => answer,
    (error) => error,
  );
  expect(outcome).toBeInstanceOf(StatusError);
  return outcome.status;
}

/** A pod's spec with one idle busybox container. `container` and `spec` add to it. */
export function podSpec(container = {}, spec = {}) {
  return { containers: [{ name: "main", image: BUSYBOX, command: IDLE, ...container }], ...spec };
}
