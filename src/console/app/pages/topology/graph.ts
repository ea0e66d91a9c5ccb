// From a project's objects to a drawing: what leads to what, and where each goes. It is pure.
import { groupBy } from "../../../../controllers/lists.ts";
import { type PersistentVolumeClaim, Pod, type Service } from "../../../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../../../model/generated/openshift-apps-v1.ts";
import type { BuildConfig } from "../../../../model/generated/openshift-build-v1.ts";
import type { Route } from "../../../../model/generated/openshift-route-v1.ts";
import { triggersOf } from "../../../../model/image-triggers.ts";
import { controllerOf, isKind, type KubeObject } from "../../../../model/object.ts";
import { targetsOf } from "../../../../model/routes.ts";
import { selects, templateOf } from "../../workloads.ts";

export interface Contents {
  readonly routes: readonly Route[];
  readonly services: readonly Service[];
  /** Of every kind, with their pods and the ReplicaSets and Jobs between. */
  readonly workloads: readonly KubeObject[];
  readonly buildConfigs: readonly BuildConfig[];
  readonly claims: readonly PersistentVolumeClaim[];
}

export interface Vertex {
  readonly object: KubeObject;
  /** Routes, Services, workloads, and then what those are made from and keep. */
  readonly column: number;
  readonly row: number;
  readonly pods: readonly Pod[];
}

export interface Graph {
  readonly vertices: readonly Vertex[];
  readonly edges: readonly (readonly [from: Vertex, to: Vertex])[];
  /** Each set of connected objects has rows of its own. */
  readonly bands: readonly { readonly row: number; readonly rows: number }[];
}

/** The workloads that no other controls, each with the pods that it does, at any remove. */
function podsByTop(workloads: readonly KubeObject[]): Map<KubeObject, Pod[]> {
  const byUid = new Map(workloads.map((each) => [each.metadata.uid, each]));
  const tops = new Map<KubeObject, Pod[]>();
  for (const object of workloads) {
    if (controllerOf(object)?.kind === "Build") continue;
    const line = new Set([object]);
    for (const each of line) line.add(byUid.get(controllerOf(each)?.uid ?? "") ?? each);
    const top = [...line].at(-1) ?? object;
    if (!tops.has(top)) tops.set(top, []);
    if (isKind(object, Pod)) tops.get(top)?.push(object);
  }
  return tops;
}

function isBuiltBy({ spec, metadata }: BuildConfig, workload: KubeObject): boolean {
  const output = spec.output?.to;
  const sources = isKind(workload, DeploymentConfig)
    ? (workload.spec.triggers ?? []).flatMap(({ imageChangeParams }) => imageChangeParams?.from ?? [])
    : triggersOf(workload, ["spec", "template"]).triggers.map(({ from }) => from);
  const home = (namespace: string | undefined): string | undefined => namespace || metadata.namespace;
  const isTriggered = sources.some(
    ({ name, namespace }) => name === output?.name && home(namespace) === home(output?.namespace),
  );
  return (
    isTriggered || (!!output && !!templateOf(workload)?.spec?.containers.some(({ image }) => image === output.name))
  );
}

function mounts(object: KubeObject, { metadata }: PersistentVolumeClaim): boolean {
  return !!templateOf(object)?.spec?.volumes?.some((each) => each.persistentVolumeClaim?.claimName === metadata.name);
}

function pairs<A, B>(from: readonly A[], to: readonly B[], leads: (a: A, b: B) => boolean): [A, B][] {
  return from.flatMap((a) => to.filter((b) => leads(a, b)).map((b): [A, B] => [a, b]));
}

export function graphOf({ routes, services, workloads, buildConfigs, claims }: Contents): Graph {
  const pods = podsByTop(workloads);
  const tops = [...pods.keys()];
  const withPods = (top: KubeObject): KubeObject[] => [top, ...(pods.get(top) ?? [])];
  const links: [KubeObject, KubeObject][] = [
    ...pairs(routes, services, (route, service) => targetsOf(route).some(({ name }) => name === service.metadata.name)),
    ...pairs(services, tops, (service, top) => withPods(top).some((each) => selects(service, each))),
    ...pairs(tops, buildConfigs, (top, config) => isBuiltBy(config, top)),
    ...pairs(tops, claims, (top, claim) => withPods(top).some((each) => mounts(each, claim))),
  ];
  const columns = [routes, services, tops, [...buildConfigs, ...claims]];
  const columnOf = new Map<KubeObject, number>(
    columns.flatMap((objects, column) => objects.toSorted(byName).map((object) => [object, column] as const)),
  );
  const neighbours = groupBy([...links, ...links.map(([a, b]) => [b, a] as const)], ([a]) => a);

  const vertices = new Map<KubeObject, Vertex>();
  const bands: { row: number; rows: number }[] = [];
  let nextRow = 0;
  for (const first of columnOf.keys()) {
    if (vertices.has(first)) continue;
    // In the order in which a walk meets them, so that neighbours lie near each other.
    const members = new Set([first]);
    for (const member of members) for (const [, next] of neighbours.get(member) ?? []) members.add(next);
    const stacks = groupBy(members, (member) => columnOf.get(member) ?? 0);
    const rows = Math.max(...[...stacks.values()].map(({ length }) => length));
    for (const [column, stack] of stacks) {
      const top = nextRow + (rows - stack.length) / 2;
      for (const [index, object] of stack.entries())
        vertices.set(object, { object, column, row: top + index, pods: pods.get(object) ?? [] });
    }
    bands.push({ row: nextRow, rows });
    nextRow += rows + BAND_GAP;
  }
  const edges = links.flatMap(([a, b]) => {
    const [from, to] = [vertices.get(a), vertices.get(b)];
    return from && to ? [[from, to] as const] : [];
  });
  return { vertices: [...vertices.values()].toSorted((a, b) => a.row - b.row || a.column - b.column), edges, bands };
}

/** In rows. */
const BAND_GAP = 0.125;

function byName(a: KubeObject, b: KubeObject): number {
  return a.metadata.name.localeCompare(b.metadata.name);
}
