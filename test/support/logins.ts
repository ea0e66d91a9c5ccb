// Ordinary users for tests, each logged in by the real oc with a kubeconfig of their own.
import { createHash, randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { attempt, run } from "./commands.ts";

/**
 * Returns `login(name)`, which resolves to `{oc, tryOc, kubeconfig, token, password}`. `developer` and `kubeadmin` exist
 * already; any other name is added to the htpasswd Secret first. A last argument of `oc` that is an object holds options,
 * such as `input`.
 */
export function logins({ scratch, kubeconfig: adminConfig, caFile, within = [], access }) {
  const added = new Map();
  let lastWrite = Promise.resolve();
  const ocWith =
    (runner, kubeconfig) =>
    (...args) => {
      const options = typeof args.at(-1) === "object" ? args.pop() : {};
      // `oc new-app` would otherwise search the images of the machine's own Docker.
      const DOCKER_HOST = `unix://${join(scratch, "no-docker")}`;
      const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(scratch, "cache"), DOCKER_HOST, ...options.env };
      return runner([...within, "oc", ...args], { cwd: scratch, ...options, env });
    };

  function writeUsers() {
    const lines = [...added].map(
      ([name, password]) => `${name}:{SHA}${createHash("sha1").update(password).digest("base64")}\n`,
    );
    const metadata = { namespace: "openshift-config", name: "htpass-secret" };
    const input = JSON.stringify({
      apiVersion: "v1",
      kind: "Secret",
      metadata,
      stringData: { htpasswd: lines.join("") },
    });
    return ocWith(run, adminConfig)("apply", "--validate=false", "--server-side", "--force-conflicts", "-f", "-", {
      input,
    });
  }

  return async (name = "developer") => {
    const { api, passwords } = await access();
    if (!passwords[name] && !added.has(name)) {
      added.set(name, randomUUID());
      lastWrite = lastWrite.then(writeUsers);
    }
    await lastWrite;
    const password = passwords[name] ?? added.get(name);
    const kubeconfig = join(mkdtempSync(join(scratch, "user-")), "kubeconfig");
    const oc = ocWith(run, kubeconfig);
    await oc("login", "-u", name, "-p", password, api, "--certificate-authority", caFile);
    const [token] = /sha256~[\w-]+/.exec(readFileSync(kubeconfig, "utf8"));
    return { oc, tryOc: ocWith(attempt, kubeconfig), kubeconfig, token, password };
  };
}
