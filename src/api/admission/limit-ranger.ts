import {
  type Container,
  LimitRange,
  type LimitRangeItem,
  PersistentVolumeClaim,
  Pod,
  type PodSpec,
} from "../../model/generated/core-v1.ts";
import { getOwn } from "../../model/json.ts";
import { podResources, type ResourceList } from "../../model/pod.ts";
import { compareQuantities, millisOf } from "../../model/quantity.ts";
import { byNamespace } from "../../model/table.ts";
import type { ApiContext } from "../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "./admission.ts";
import { creates, refusal, writes } from "./requests.ts";

interface Amounts {
  readonly requests?: ResourceList;
  readonly limits?: ResourceList;
}

/** Gives containers their namespace's default requests and limits, and keeps pods and claims within its ranges. */
export const limitRanger: AdmissionPlugin = {
  name: "LimitRanger",

  mutate(request, context) {
    if (!creates(request, Pod)) return;
    const { metadata, spec } = request.object;
    for (const item of itemsFor(request, context).filter(({ type }) => type === "Container")) {
      const notes = [
        ...(spec?.containers ?? []).flatMap((container) => applyDefaults(container, item, "container")),
        ...(spec?.initContainers ?? []).flatMap((container) => applyDefaults(container, item, "init container")),
      ];
      if (notes.length > 0)
        metadata.annotations = {
          ...metadata.annotations,
          "kubernetes.io/limit-ranger": `LimitRanger plugin set: ${notes.join("; ")}`,
        };
    }
  },

  validate(request, context) {
    let problems: string[] = [];
    if (writes(request, Pod, "resize") && (!request.oldObject || request.subresource)) {
      const { spec } = request.object;
      problems = itemsFor(request, context).flatMap((item) => (spec ? podProblems(spec, item) : []));
    } else if (writes(request, PersistentVolumeClaim) && !request.oldObject?.metadata.deletionTimestamp) {
      // A claim's limit means nothing, so its request is held against both ends of the range.
      const { requests } = request.object.spec?.resources ?? {};
      const items = itemsFor(request, context).filter(({ type }) => type === "PersistentVolumeClaim");
      problems = items.flatMap((item) => rangeProblems({ requests }, item, "request"));
    }
    const distinct = [...new Set(problems)];
    if (distinct.length > 0) throw refusal(request, distinct.length > 1 ? `[${distinct.join(", ")}]` : distinct.join());
  },
};

function itemsFor({ namespace = "" }: AdmissionRequest, context: ApiContext): LimitRangeItem[] {
  return context
    .table(LimitRange)
    .lookup(byNamespace, namespace)
    .flatMap(({ spec }) => spec?.limits ?? []);
}

/** Returns a note of each thing that it set. */
function applyDefaults(container: Container, item: LimitRangeItem, role: string): string[] {
  const resources = (container.resources ??= {});
  const sides = [
    ["requests", "request", item.defaultRequest],
    ["limits", "limit", item.default],
  ] as const;
  return sides.flatMap(([side, word, defaults = {}]) => {
    const unset = Object.keys(defaults).filter((name) => getOwn(resources[side], name) === undefined);
    if (unset.length === 0) return [];
    resources[side] = { ...defaults, ...resources[side] };
    return `${unset.toSorted().join(", ")} ${word} for ${role} ${container.name}`;
  });
}

function podProblems(spec: PodSpec, item: LimitRangeItem): string[] {
  const check = (amounts: Amounts = {}): string[] => [
    ...rangeProblems(amounts, item, "limit"),
    ...ratioProblems(amounts, item),
  ];
  if (item.type === "Container")
    return [...spec.containers, ...(spec.initContainers ?? [])].flatMap(({ resources }) => check(resources));
  if (item.type !== "Pod") return [];
  const own = { ...spec, overhead: undefined };
  return check({ requests: podResources(own, "requests"), limits: podResources(own, "limits") });
}

/** `capped` is the amount that has to be given where there is a maximum. A minimum always needs a request. */
function rangeProblems({ requests, limits }: Amounts, item: LimitRangeItem, capped: "request" | "limit"): string[] {
  const ends = [
    { word: "minimum", bounds: item.min, needed: "request", outside: -1 },
    { word: "maximum", bounds: item.max, needed: capped, outside: 1 },
  ] as const;
  return ends.flatMap(({ word, bounds = {}, needed, outside }) =>
    Object.entries(bounds).flatMap(([name, bound]) => {
      const rule = `${word} ${name} usage per ${item.type} is ${bound}`;
      const given = { request: getOwn(requests, name), limit: getOwn(limits, name) };
      if (given[needed] === undefined) return `${rule}.  No ${needed} is specified`;
      const sides = [needed, "request", "limit"] as const;
      const wrong = sides.find(
        (side) => given[side] !== undefined && compareQuantities(given[side], bound) === outside,
      );
      return wrong ? `${rule}, but ${wrong} is ${given[wrong]}` : [];
    }),
  );
}

function ratioProblems({ requests, limits }: Amounts, { type, maxLimitRequestRatio = {} }: LimitRangeItem): string[] {
  return Object.entries(maxLimitRequestRatio).flatMap(([name, most]) => {
    const rule = `${name} max limit to request ratio per ${type} is ${most}`;
    const request = millisOf(getOwn(requests, name));
    const limit = millisOf(getOwn(limits, name));
    if (request === 0) return `${rule}, but no request is specified or request is 0`;
    if (limit === 0) return `${rule}, but no limit is specified or limit is 0`;
    return (limit * 1000) / request > millisOf(most)
      ? `${rule}, but provided ratio is ${(limit / request).toFixed(6)}`
      : [];
  });
}
