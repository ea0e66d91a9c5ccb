import type { Field } from "../../../../model/field.ts";
import {
  type FSGroupStrategyOptions,
  SecurityContextConstraints as Constraints,
} from "../../../../model/generated/openshift-security-v1.ts";
import type { Column, Kind } from "../../../kind.ts";
import { STANDARD_CONSTRAINTS } from "./standard.ts";

const TWO_WAYS = ["MustRunAs", "RunAsAny"];

function validateStrategy(type: string | undefined, at: Field, supported: readonly string[]): void {
  if (type) at.child("type").oneOf(type, supported);
  else at.child("type").required(`one of ${supported.join(", ")}`);
}

function validateUsers({ runAsUser = {} }: Constraints, at: Field): void {
  const { type, uid, uidRangeMin, uidRangeMax } = runAsUser;
  validateStrategy(type, at, [...TWO_WAYS, "MustRunAsNonRoot", "MustRunAsRange"]);
  if (type === "MustRunAs" && uid === undefined) at.child("uid").required("MustRunAs needs a uid");
  for (const name of ["uid", "uidRangeMin", "uidRangeMax"] as const) at.child(name).nonNegative(runAsUser[name]);
  if ((uidRangeMin ?? 0) > (uidRangeMax ?? Infinity))
    at.child("uidRangeMax").invalid(uidRangeMax, "must not be less than uidRangeMin");
}

function validateGroups({ type, ranges }: FSGroupStrategyOptions = {}, at: Field): void {
  validateStrategy(type, at, TWO_WAYS);
  at.child("ranges").each(ranges, ({ min = 0, max = 0 }, range) => {
    range.child("min").nonNegative(min);
    if (min > max) range.child("max").invalid(max, "must not be less than min");
  });
}

function validate(constraints: Constraints, at: Field): void {
  const { requiredDropCapabilities = [], volumes = [] } = constraints;
  at.child("priority").nonNegative(constraints.priority);
  validateUsers(constraints, at.child("runAsUser"));
  validateStrategy(constraints.seLinuxContext?.type, at.child("seLinuxContext"), TWO_WAYS);
  for (const name of ["fsGroup", "supplementalGroups"] as const) validateGroups(constraints[name], at.child(name));
  at.child("userNamespaceLevel").oneOf(constraints.userNamespaceLevel, ["AllowHostLevel", "RequirePodLevel"]);
  for (const list of ["allowedCapabilities", "defaultAddCapabilities"] as const) {
    at.child(list).each(constraints[list], (name, item) => {
      if (requiredDropCapabilities.includes(name)) item.invalid(name, "is also in requiredDropCapabilities");
    });
  }
  if (constraints.defaultAllowPrivilegeEscalation && constraints.allowPrivilegeEscalation === false)
    at.child("defaultAllowPrivilegeEscalation").invalid(true, "cannot be true while allowPrivilegeEscalation is false");
  if (volumes.includes("none") && volumes.length > 1)
    at.child("volumes").invalid(volumes, 'if "none" is listed, nothing else may be');
  at.child("seccompProfiles").each(constraints.seccompProfiles, (name, item) => {
    if (!/^(\*|unconfined|(runtime|docker)\/default|localhost\/.+)$/.test(name))
      item.invalid(name, "must be *, runtime/default, unconfined or localhost/PATH");
  });
}

const column = (name: string, of: (constraints: Constraints) => unknown): Column<Constraints> => ({
  name,
  cell(constraints) {
    const value = of(constraints) ?? "<no value>";
    return typeof value === "string" ? value : JSON.stringify(value);
  },
});

export const constraintsKind: Kind<Constraints> = {
  resource: Constraints,
  shortNames: ["scc"],
  defaults(constraints) {
    (constraints.fsGroup ??= {}).type ||= "RunAsAny";
    (constraints.supplementalGroups ??= {}).type ||= "RunAsAny";
    constraints.allowPrivilegeEscalation ??= true;
    constraints.userNamespaceLevel ||= "AllowHostLevel";
  },
  validate,
  columns: [
    column("Priv", ({ allowPrivilegedContainer }) => allowPrivilegedContainer),
    column("Caps", ({ allowedCapabilities }) => allowedCapabilities),
    column("SELinux", ({ seLinuxContext }) => seLinuxContext?.type),
    column("RunAsUser", ({ runAsUser }) => runAsUser?.type),
    column("FSGroup", ({ fsGroup }) => fsGroup?.type),
    column("SupGroup", ({ supplementalGroups }) => supplementalGroups?.type),
    column("Priority", ({ priority }) => priority),
    column("ReadOnlyRootFS", ({ readOnlyRootFilesystem }) => readOnlyRootFilesystem),
    column("Volumes", ({ volumes }) => volumes),
  ],
  seeds: () => STANDARD_CONSTRAINTS,
};
