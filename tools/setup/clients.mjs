// The stock clients and upstream's servers, from conda-forge, at the versions that Underway is tested against.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { toolsPrefix } from "./paths.mjs";
import { fail, findProgram, must, say } from "./steps.mjs";

export const TEST_CLIENTS = {
  "kubernetes-client": "1.34",
  "kubernetes-node": "1.34",
  "kubernetes-server": "1.34",
  "openshift-cli": "4.20",
  "kubernetes-helm": "4",
  stern: "1.34",
};

/** Debian builds its Prometheus without Kubernetes discovery. */
export const SOAK_CLIENTS = { prometheus: "2.34", traefik: "3.7" };

export function installClients(versions, prefix = toolsPrefix) {
  const records = join(prefix, "conda-meta");
  const installed = existsSync(records) ? readdirSync(records) : [];
  const isPresent = ([name, version]) => installed.some((record) => record.startsWith(`${name}-${version}.`));
  if (Object.entries(versions).every(isPresent)) return;

  const conda = ["micromamba", "conda", "mamba"].map(findProgram).find(Boolean);
  if (!conda)
    fail("The tests get kubectl, oc and Helm from conda-forge; install micromamba (or conda) on root's PATH.");
  const specs = Object.entries(versions).map(([name, version]) => `${name}=${version}`);
  say(`Installing into ${prefix}: ${specs.join(" ")}`);
  const verb = installed.length > 0 ? "install" : "create";
  must(conda, [verb, "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge", ...specs]);
}
