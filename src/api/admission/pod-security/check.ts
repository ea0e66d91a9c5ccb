// The vocabulary in which the Pod Security Standards are written down. Tools parse the findings, so they read as upstream's.
import type { Container, PodSecurityContext, PodSpec, SecurityContext } from "../../../model/generated/core-v1.ts";
import { allContainers } from "../../../model/pod.ts";

/** A pod, or a workload's template for one. */
export interface PodLike {
  readonly annotations: Readonly<Record<string, string>>;
  readonly spec: PodSpec;
}

export interface Violation {
  readonly reason: string;
  readonly detail: string;
}

/** `minor` is the Kubernetes 1.x whose standard applies. */
export type Check = (pod: PodLike, minor: number) => Violation | undefined;

/** A violation made of the findings that are there, or nothing if none is. */
export function violation(
  reason: string,
  findings: readonly (string | false | undefined)[],
  separator: string = "; ",
): Violation | undefined {
  const detail = findings.filter(Boolean).join(separator);
  return detail ? { reason, detail } : undefined;
}

export function quote(values: readonly string[]): string {
  return values.map((value) => JSON.stringify(value)).join(", ");
}

export function distinct(values: readonly string[]): string[] {
  return [...new Set(values)].toSorted();
}

export function plural(noun: string, items: readonly unknown[]): string {
  return items.length === 1 ? noun : `${noun}s`;
}

/** `container "a"` or `containers "a", "b"`; empty if there are none. */
export function named(noun: string, items: readonly { name: string }[]): string {
  return items.length > 0 ? `${plural(noun, items)} ${quote(items.map(({ name }) => name))}` : "";
}

/** `volume "a" uses`, or `volumes "a", "b" use`. */
export function using(noun: string, items: readonly { name: string }[]): string {
  return items.length > 0 ? `${named(noun, items)} ${items.length === 1 ? "uses" : "use"}` : "";
}

export function containersWhere(
  spec: PodSpec,
  test: (context: SecurityContext, container: Container) => unknown,
): Container[] {
  return allContainers(spec).filter((container) => test(container.securityContext ?? {}, container));
}

/** `container "a" must ...`, if any container fails the test. */
export function containersMust(spec: PodSpec, fails: (context: SecurityContext) => unknown, demand: string): string {
  const who = named("container", containersWhere(spec, fails));
  return who && `${who} must ${demand}`;
}

/** For a setting that both a pod and its containers have: who gives it a forbidden value, and the values. */
export function offenders(
  spec: PodSpec,
  forbiddenIn: (context: PodSecurityContext | SecurityContext) => readonly string[],
): { who: string[]; values: string[] } {
  const ofPod = forbiddenIn(spec.securityContext ?? {});
  const containers = containersWhere(spec, (context) => forbiddenIn(context).length > 0);
  return {
    who: [ofPod.length > 0 ? "pod" : "", named("container", containers)].filter(Boolean),
    values: distinct([...ofPod, ...containers.flatMap(({ securityContext = {} }) => forbiddenIn(securityContext))]),
  };
}

/** `pod and container "a" must not set ...`, if anyone does. */
export function mustNotSet({ who }: { who: readonly string[] }, what: string): string {
  return who.length > 0 ? `${who.join(" and ")} must not set ${what}` : "";
}

export function isConfining(profileType: string): boolean {
  return profileType === "RuntimeDefault" || profileType === "Localhost";
}

/** The finding about seccomp profiles that confine nothing. */
export function unconfinedSeccomp(spec: PodSpec): string {
  const found = offenders(spec, ({ seccompProfile: profile }) =>
    profile && !isConfining(profile.type) ? [profile.type] : [],
  );
  return mustNotSet(found, `securityContext.seccompProfile.type to ${quote(found.values)}`);
}

/** The finding about capabilities that are added and are not among those allowed. */
export function addedCapabilities(spec: PodSpec, allowed: readonly string[]): string {
  const extra = ({ capabilities }: SecurityContext): string[] =>
    capabilities?.add?.filter((name) => !allowed.includes(name)) ?? [];
  const names = distinct(allContainers(spec).flatMap(({ securityContext = {} }) => extra(securityContext)));
  return containersMust(
    spec,
    (context) => extra(context).length > 0,
    `not include ${quote(names)} in securityContext.capabilities.add`,
  );
}
