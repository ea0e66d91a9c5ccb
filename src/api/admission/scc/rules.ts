// A SecurityContextConstraints object as it applies in one project, and the order in which they are tried. Pure.
import type { Namespace, SELinuxOptions } from "../../../model/generated/core-v1.ts";
import type {
  FSGroupStrategyOptions,
  SecurityContextConstraints as Constraints,
} from "../../../model/generated/openshift-security-v1.ts";
import { type IdRange, parseIdRanges } from "../../../model/id-ranges.ts";
import { getOwn } from "../../../model/json.ts";
import { GROUP_RANGE, SELINUX_LEVEL, UID_RANGE } from "../../../model/projects.ts";

/** Whatever is undefined may be anything. An empty list of ranges, from a project's broken annotation, allows nothing. */
export interface Rules {
  readonly constraints: Constraints;
  readonly uids?: readonly IdRange[];
  readonly fsGroups?: readonly IdRange[];
  readonly supplementalGroups?: readonly IdRange[];
  readonly seLinux?: SELinuxOptions;
}

/** Fills in, from the project's annotations, what the constraints leave to it. */
export function rulesIn({ metadata: { annotations = {} } }: Namespace, constraints: Constraints): Rules {
  const ownUids = parseIdRanges(annotations[UID_RANGE]) ?? [];
  const ownGroups = parseIdRanges(annotations[GROUP_RANGE]) ?? ownUids;
  const groups = ({ type, ranges }: FSGroupStrategyOptions = {}, own: IdRange[]): IdRange[] | undefined =>
    type === "MustRunAs" ? (ranges?.map(({ min = 0, max = 0 }) => ({ min, max })) ?? own) : undefined;
  const { type, seLinuxOptions } = constraints.seLinuxContext ?? {};
  return {
    constraints,
    uids: uidsOf(constraints, ownUids),
    // Of the project's groups, only the first may own volumes.
    fsGroups: groups(
      constraints.fsGroup,
      ownGroups.slice(0, 1).map(({ min }) => ({ min, max: min })),
    ),
    supplementalGroups: groups(constraints.supplementalGroups, ownGroups),
    seLinux:
      type === "MustRunAs"
        ? { ...seLinuxOptions, level: seLinuxOptions?.level ?? annotations[SELINUX_LEVEL] }
        : undefined,
  };
}

function uidsOf({ runAsUser = {} }: Constraints, own: IdRange[]): IdRange[] | undefined {
  const { type, uid, uidRangeMin: min, uidRangeMax: max } = runAsUser;
  if (type === "MustRunAs") return uid === undefined ? [] : [{ min: uid, max: uid }];
  if (type !== "MustRunAsRange") return undefined;
  return min === undefined || max === undefined ? own : [{ min, max }];
}

/** OpenShift's order: the highest priority, then the most restrictive, then by name. */
export function byPreference(a: Constraints, b: Constraints): number {
  return (b.priority ?? 0) - (a.priority ?? 0) || byRestrictiveness(a, b);
}

export function byRestrictiveness(a: Constraints, b: Constraints): number {
  const [ofA, ofB] = [latitudeOf(a), latitudeOf(b)];
  const difference = ofA.map((value, at) => value - (ofB[at] ?? 0)).find((value) => value !== 0);
  return difference ?? (a.metadata.name < b.metadata.name ? -1 : 1);
}

const STRATEGY_LATITUDE = { MustRunAs: 1, MustRunAsRange: 2, MustRunAsNonRoot: 3, RunAsAny: 4 };
const TRIVIAL_VOLUMES = ["configMap", "downwardAPI", "emptyDir", "none", "projected", "secret"];

/** How much the constraints allow, as measures of which each outweighs all that follow it. */
function latitudeOf(constraints: Constraints): number[] {
  const { volumes = ["*"], runAsUser, seLinuxContext } = constraints;
  const strategy = (type: string = ""): number => getOwn(STRATEGY_LATITUDE, type) ?? 0;
  return [
    Number(constraints.allowPrivilegedContainer),
    Number(constraints.allowHostPorts),
    Number(constraints.allowHostNetwork),
    constraints.allowHostDirVolumePlugin ? 2 : Number(volumes.some((type) => !TRIVIAL_VOLUMES.includes(type))),
    strategy(runAsUser?.type) + strategy(seLinuxContext?.type),
    capabilityLatitudeOf(constraints),
  ];
}

/** The weights are OpenShift's. */
function capabilityLatitudeOf(constraints: Constraints): number {
  const { defaultAddCapabilities = [], allowedCapabilities = [], requiredDropCapabilities = [] } = constraints;
  const hasAll = (names: readonly string[]): boolean => names.some((name) => /^(\*|all)$/i.test(name));
  return (
    300 * defaultAddCapabilities.length +
    (hasAll(allowedCapabilities) ? 4000 : 10 * allowedCapabilities.length) -
    (hasAll(requiredDropCapabilities) ? 3000 : 50 * requiredDropCapabilities.length)
  );
}
