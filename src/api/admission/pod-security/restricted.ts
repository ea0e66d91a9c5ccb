// The restricted standard: baseline, and the container runs as no one special.
import type { PodSpec } from "../../../model/generated/core-v1.ts";
import { BASELINE } from "./baseline.ts";
import {
  addedCapabilities,
  type Check,
  containersMust,
  distinct,
  mustNotSet,
  offenders,
  plural,
  quote,
  unconfinedSeccomp,
  using,
  violation,
} from "./check.ts";

const VOLUME_FIELDS = [
  "name",
  "configMap",
  "csi",
  "downwardAPI",
  "emptyDir",
  "ephemeral",
  "image",
  "persistentVolumeClaim",
  "projected",
  "secret",
];

/** Since 1.25, Windows pods are spared the settings that only Linux has. */
function isSpared(spec: PodSpec, minor: number): boolean {
  return minor >= 25 && spec.os?.name === "windows";
}

const privilegeEscalation: Check = ({ spec }, minor) => {
  if (isSpared(spec, minor)) return undefined;
  const demand = "set securityContext.allowPrivilegeEscalation=false";
  return violation("allowPrivilegeEscalation != false", [
    containersMust(spec, (context) => context.allowPrivilegeEscalation !== false, demand),
  ]);
};

const capabilities: Check = ({ spec }, minor) => {
  if (isSpared(spec, minor)) return undefined;
  return violation("unrestricted capabilities", [
    containersMust(
      spec,
      (context) => !context.capabilities?.drop?.includes("ALL"),
      'set securityContext.capabilities.drop=["ALL"]',
    ),
    addedCapabilities(spec, ["NET_BIND_SERVICE"]),
  ]);
};

const volumeTypes: Check = ({ spec: { volumes = [] } }) => {
  const restrictedIn = (volume: object): string[] =>
    Object.keys(volume).filter((field) => !VOLUME_FIELDS.includes(field));
  const who = using(
    "volume",
    volumes.filter((volume) => restrictedIn(volume).length > 0),
  );
  const types = distinct(volumes.flatMap(restrictedIn));
  return violation("restricted volume types", [
    who && `${who} ${plural("restricted volume type", types)} ${quote(types)}`,
  ]);
};

/** For a setting that the pod has to make unless every container does. */
function unsetIn(spec: PodSpec, field: "runAsNonRoot" | "seccompProfile", value: string): string {
  const finding = containersMust(
    spec,
    (context) => context[field] === undefined,
    `set securityContext.${field}${value}`,
  );
  return spec.securityContext?.[field] === undefined && finding ? `pod or ${finding}` : "";
}

const nonRoot: Check = ({ spec }) => {
  const refusing = offenders(spec, ({ runAsNonRoot }) => (runAsNonRoot === false ? ["false"] : []));
  return violation("runAsNonRoot != true", [
    mustNotSet(refusing, "securityContext.runAsNonRoot=false") || unsetIn(spec, "runAsNonRoot", "=true"),
  ]);
};

const rootUser: Check = ({ spec }) =>
  violation("runAsUser=0", [
    mustNotSet(
      offenders(spec, ({ runAsUser }) => (runAsUser === 0 ? ["0"] : [])),
      "runAsUser=0",
    ),
  ]);

const seccomp: Check = ({ spec }, minor) => {
  if (isSpared(spec, minor)) return undefined;
  return violation("seccompProfile", [
    unconfinedSeccomp(spec) || unsetIn(spec, "seccompProfile", '.type to "RuntimeDefault" or "Localhost"'),
  ]);
};

/** Each check, the version that introduced it, and the weaker one of baseline's that it stands in for. */
const ADDITIONS: readonly { check: Check; since: number; replaces?: Check }[] = [
  { check: privilegeEscalation, since: 8 },
  { check: capabilities, since: 22, replaces: BASELINE.capabilities },
  { check: volumeTypes, since: 0, replaces: BASELINE.hostPaths },
  { check: nonRoot, since: 0 },
  { check: rootUser, since: 23 },
  { check: seccomp, since: 19, replaces: BASELINE.seccomp },
];

export function restrictedChecks(minor: number): Check[] {
  const additions = ADDITIONS.filter(({ since }) => minor >= since);
  const kept = Object.values(BASELINE).filter((check) => !additions.some(({ replaces }) => replaces === check));
  return [...kept, ...additions.map(({ check }) => check)];
}
