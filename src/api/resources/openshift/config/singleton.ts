import { equal } from "../../../../model/json.ts";
import type { Draft, KubeObject, Resource } from "../../../../model/object.ts";
import type { ApiContext } from "../../../context.ts";
import { type Kind, statusSubresource } from "../../../kind.ts";
import { ageColumn } from "../../columns.ts";

type Configuration = KubeObject & { spec: object; status: object };

export interface Singleton<T extends Configuration> {
  readonly resource: Resource<T>;
  /** `cluster`, unless given. */
  readonly name?: string;
  /** What is true of this cluster. It is put back at each start, since the settings may have changed. */
  facts(context: ApiContext): { spec?: Partial<T["spec"]>; status?: Partial<T["status"]> };
  /** The rest of the object when it is first made. */
  initial?(context: ApiContext): { spec?: Partial<T["spec"]>; status?: Partial<T["status"]> };
}

function isBlank(value: unknown): boolean {
  return typeof value === "object" && value !== null ? Object.values(value).every(isBlank) : !value;
}

/** A kind with one object, which describes the cluster to those who ask. Nothing reads its spec. */
export function singletonKind<T extends Configuration>(singleton: Singleton<T>): Kind<T> {
  const { resource, name = "cluster", facts, initial } = singleton;
  const withFacts = (object: { spec?: object; status?: object }, context: ApiContext): object => {
    const { spec, status } = facts(context);
    return { ...object, spec: { ...object.spec, ...spec }, status: { ...object.status, ...status } };
  };
  return {
    resource,
    verbs: ["create", "get", "list", "patch", "update", "watch"],
    nameRule: (given) => (given === name ? [] : [`must be "${name}"`]),
    createsWithStatus: true,
    warnings: ({ spec }, old) =>
      Object.entries(spec)
        .filter(([field, value]) => old && !isBlank(value) && !equal(value, Reflect.get(old.spec, field)))
        .map(([field]) => `spec.${field}: has no effect; this object only describes the cluster`),
    generationOf: ({ spec }) => spec,
    subresources: { status: statusSubresource() },
    columns: [ageColumn],
    seeds: (context) => [{ metadata: { name }, ...withFacts(initial?.(context) ?? {}, context) } as Draft<T>],
    async start(context) {
      const stored = context.table(resource).get(name);
      if (!stored || equal(withFacts(stored, context), stored)) return;
      await context.change(resource, { name }, (object) => void Object.assign(object, withFacts(object, context)));
    },
  };
}
