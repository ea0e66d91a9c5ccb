// What an ordinary user needs to run a cluster, and what such a cluster lacks.
import { spawnSync } from "node:child_process";
import { readIfPresent } from "../files.ts";
import { isKernelBefore, type Prerequisite, programPrerequisite } from "../prerequisites.ts";
import { findProgram } from "../programs.ts";
import { findDelegation, HOW_TO_DELEGATE } from "./delegation.ts";
import { FEWEST_IDS, subordinateIds, userName } from "./ids.ts";
import { slirpProblem } from "./slirp.ts";

/** The switches by which distributions keep user namespaces from ordinary users: when each is closed, and what opens it. */
const SWITCHES = [
  { name: "kernel.apparmor_restrict_unprivileged_userns", closed: "1", open: "0" },
  { name: "kernel.unprivileged_userns_clone", closed: "0", open: "1" },
  { name: "user.max_user_namespaces", closed: "0", open: "15000" },
];

const sysctl = (name: string): string | undefined => readIfPresent(`/proc/sys/${name.replaceAll(".", "/")}`)?.trim();

export function namespaceNeeds(): Prerequisite[] {
  return [
    { name: "subordinate ids", problem: idsProblem() },
    programPrerequisite("newuidmap", "uidmap"),
    programPrerequisite("nsenter", "util-linux"),
    { name: "user namespaces", problem: kernelProblem() },
  ];
}

function idsProblem(): string | undefined {
  if (subordinateIds()) return undefined;
  const lent = [
    ...["uid", "gid"]
      .map((kind) => readIfPresent(`/etc/sub${kind}`))
      .join("\n")
      .matchAll(/:(\d+):(\d+)/g),
  ];
  const first = Math.max(100_000, ...lent.map(([, start, count]) => Number(start) + Number(count)));
  const range = `${first}-${first + FEWEST_IDS - 1}`;
  return (
    `${userName()} needs ${FEWEST_IDS} subordinate ids in /etc/subuid and /etc/subgid; get them with ` +
    `"sudo usermod --add-subuids ${range} --add-subgids ${range} ${userName()}", or run this with sudo.`
  );
}

function kernelProblem(): string | undefined {
  if (isKernelBefore(5, 11)) return "Without root, overlayfs needs Linux 5.11; run this with sudo.";
  const unshare = findProgram("unshare");
  if (!unshare) return programPrerequisite("unshare", "util-linux").problem;
  const { status, stderr } = spawnSync(unshare, ["--map-root-user", "--mount", "true"], { encoding: "utf8" });
  if (status === 0) return undefined;
  const shut = SWITCHES.find(({ name, closed }) => sysctl(name) === closed);
  const remedy = shut ? `allow them with "sudo sysctl ${shut.name}=${shut.open}", or run` : "run";
  return `User namespaces are closed to ordinary users here (${stderr.trim()}); ${remedy} this with sudo.`;
}

function unavailableLimits(): string[] {
  const delegation = findDelegation();
  const unenforced = "which are accepted with a warning and not enforced";
  if ("problem" in delegation)
    return [`CPU and memory limits, ${unenforced}, and the limit on a pod's processes: ${delegation.problem}`];
  if (delegation.controllers.includes("cpu")) return [];
  const remedy = delegation.place === "scope" ? HOW_TO_DELEGATE : "have it added to the cgroup that this runs in";
  return [`CPU limits, ${unenforced}: the cpu controller is not delegated; ${remedy}`];
}

/** A sentence for each thing that only a cluster of root's has. */
export function unavailableWithoutRoot(): string[] {
  const firstPort = Number(sysctl("net.ipv4.ip_unprivileged_port_start") ?? 1024);
  const lowPorts =
    `ports under ${firstPort}, so Routes answer at 8080 and 8443; ` +
    `"sudo sysctl net.ipv4.ip_unprivileged_port_start=80" opens them`;
  const noWayOut = slirpProblem();
  return [
    ...unavailableLimits(),
    "block and glusterfs volumes",
    "several nodes",
    ...(firstPort > 80 ? [lowPorts] : []),
    ...(noWayOut ? [`a way out of the cluster for pods: ${noWayOut}`] : []),
  ];
}
