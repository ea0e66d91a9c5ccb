import { Field } from "../../../../model/field.ts";
import type { Container, PodSpec, PodTemplateSpec } from "../../../../model/generated/core-v1.ts";
import { getOwn } from "../../../../model/json.ts";
import { ADMITTED_BY } from "../../../../model/projects.ts";
import { millisOf } from "../../../../model/quantity.ts";
import { setFields } from "../../rules.ts";
import { eachContainer } from "./containers.ts";
import { eachPodTerm, REQUIRED } from "./placement.ts";
import { APPARMOR_ANNOTATION } from "./spec.ts";
import { VOLUME_TYPES } from "./volumes.ts";

type Warn = (at: Field, message: string) => void;

/** The volume types that a node can mount. */
const MOUNTED_TYPES: readonly string[] = [
  "emptyDir",
  "configMap",
  "secret",
  "projected",
  "downwardAPI",
  "hostPath",
  "persistentVolumeClaim",
  "ephemeral",
];
const IGNORED_OPTIONS = ["seLinuxOptions", "appArmorProfile", "windowsOptions"] as const;

const RENAMED_NODE_LABELS: Readonly<Record<string, string>> = {
  "beta.kubernetes.io/arch": "kubernetes.io/arch",
  "beta.kubernetes.io/os": "kubernetes.io/os",
  "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
  "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
  "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
  "node-role.kubernetes.io/master": "node-role.kubernetes.io/control-plane",
};

const RETIRED_ANNOTATIONS = [
  ["seccomp.security.alpha.kubernetes.io/pod", "seccompProfile"],
  ["container.seccomp.security.alpha.kubernetes.io/", "seccompProfile"],
  [APPARMOR_ANNOTATION, "appArmorProfile"],
  ["scheduler.alpha.kubernetes.io/critical-pod", "priorityClassName"],
] as const;

/** Each of these has a row in docs/compatibility.md. */
function warnOfNoEffect(spec: PodSpec, at: Field, warn: Warn, isConstrained: boolean): void {
  const ignored = (field: Field): void => warn(field, "has no effect on Underway");
  at.child("volumes").each(spec.volumes, (volume, item) => {
    for (const type of setFields(volume, VOLUME_TYPES)) {
      if (!MOUNTED_TYPES.includes(type)) warn(item.child(type), "Underway's nodes cannot mount this type of volume");
    }
  });
  if (spec.resourceClaims) ignored(at.child("resourceClaims"));
  for (const name of setFields(spec.securityContext, [...IGNORED_OPTIONS, "seLinuxChangePolicy"])) {
    // Security context constraints assign the level themselves.
    const isAssigned =
      isConstrained && name === "seLinuxOptions" && Object.keys(spec.securityContext?.[name] ?? {}).join() === "level";
    if (!isAssigned) ignored(at.child("securityContext", name));
  }
  eachContainer(spec, at, ({ securityContext, ports, volumeDevices }, container) => {
    if (volumeDevices) warn(container.child("volumeDevices"), "Underway's nodes have no raw block volumes");
    for (const name of setFields(securityContext, IGNORED_OPTIONS)) ignored(container.child("securityContext", name));
    container.child("ports").each(ports, ({ hostPort, protocol }, item) => {
      if (hostPort && protocol === "SCTP" && !spec.hostNetwork)
        warn(item.child("hostPort"), "Underway's host ports do not carry SCTP");
    });
  });
}

function warnOfPlacement(spec: PodSpec, at: Field, warn: Warn): void {
  const checkLabel = (field: Field, key: string): void => {
    const successor = getOwn(RENAMED_NODE_LABELS, key);
    if (successor) warn(field, `${key} is deprecated; use "${successor}" instead`);
  };
  const checkSelector = ({ labelSelector }: { labelSelector?: unknown }, field: Field): void => {
    if (!labelSelector) warn(field.child("labelSelector"), "a null labelSelector results in matching no pod");
  };
  for (const key of Object.keys(spec.nodeSelector ?? {})) checkLabel(at.child("nodeSelector").index(key), key);
  const terms = spec.affinity?.nodeAffinity?.[REQUIRED]?.nodeSelectorTerms;
  at.child("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms").each(terms, ({ matchExpressions }, term) =>
    term.child("matchExpressions").each(matchExpressions, ({ key }, item) => checkLabel(item.child("key"), key)),
  );
  at.child("topologySpreadConstraints").each(spec.topologySpreadConstraints, (constraint, item) => {
    checkLabel(item.child("topologyKey"), constraint.topologyKey);
    checkSelector(constraint, item);
  });
  eachPodTerm(spec, at, checkSelector);
}

/** Visits each value that an earlier item of the list had too. */
function eachRepeat(values: readonly string[] | undefined, at: Field, visit: (value: string, at: Field) => void): void {
  const seen = new Set<string>();
  at.each(values, (value, item) => {
    if (seen.has(value)) visit(value, item);
    seen.add(value);
  });
}

function warnOfContainer({ resources, env, ports }: Container, at: Field, warn: Warn): void {
  for (const list of ["limits", "requests"] as const) {
    for (const name of ["memory", "ephemeral-storage"]) {
      const amount = resources?.[list]?.[name];
      if (millisOf(amount) % 1000 !== 0)
        warn(
          at.child("resources", list).index(name),
          `fractional byte value "${amount}" is invalid, must be an integer`,
        );
    }
  }
  eachRepeat(
    env?.map(({ name }) => name),
    at.child("env"),
    (name, item) => warn(item, `hides previous definition of "${name}", which may be dropped when using apply`),
  );
  eachRepeat(
    ports?.map((port) => `${port.containerPort}/${port.protocol}`),
    at.child("ports"),
    (port, item) => warn(item, `duplicate port definition of ${port}`),
  );
}

/** The warnings for a pod, or for a template at the given path. */
export function podWarnings({ metadata, spec }: PodTemplateSpec, path: string = ""): string[] {
  if (!spec) return [];
  const warnings: string[] = [];
  const warn: Warn = (field, message) => warnings.push(`${field.path}: ${message}`);
  const root = new Field(path);
  const at = root.child("spec");
  for (const key of Object.keys(metadata?.annotations ?? {})) {
    const [, successor] = RETIRED_ANNOTATIONS.find(([prefix]) => key.startsWith(prefix)) ?? [];
    if (successor)
      warn(root.child("metadata", "annotations").index(key), `has no effect; use the "${successor}" field instead`);
  }
  warnOfPlacement(spec, at, warn);
  eachContainer(spec, at, (container, item) => warnOfContainer(container, item, warn));
  eachRepeat(
    spec.hostAliases?.map(({ ip }) => ip),
    at.child("hostAliases"),
    (ip, item) => warn(item.child("ip"), `duplicate ip "${ip}"`),
  );
  const secrets = spec.imagePullSecrets?.map(({ name = "" }) => name);
  at.child("imagePullSecrets").each(secrets, (name, item) => name || warn(item.child("name"), 'invalid empty name ""'));
  eachRepeat(secrets, at.child("imagePullSecrets"), (name, item) =>
    warn(item.child("name"), `duplicate name "${name}"`),
  );
  if ((spec.terminationGracePeriodSeconds ?? 0) < 0)
    warn(
      at.child("terminationGracePeriodSeconds"),
      "must be >= 0; negative values are invalid and will be treated as 1",
    );
  warnOfNoEffect(spec, at, warn, !path && metadata?.annotations?.[ADMITTED_BY] !== undefined);
  return warnings;
}
