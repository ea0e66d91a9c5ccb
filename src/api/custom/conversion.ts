// Between the version that a client speaks and the one, or ones, in which a custom kind's objects are stored.
import type { CustomResourceDefinition } from "../../model/generated/apiextensions-v1.ts";
import { equal, freeze } from "../../model/json.ts";
import { apiVersionOf, parseApiVersion, type KubeObject, type Resource } from "../../model/object.ts";
import type { ApiContext } from "../context.ts";
import type { Conversion } from "../kind.ts";
import { applyDefaults, prune } from "./prune.ts";
import { schemaOfVersion, type OpenApiSchema } from "./schema.ts";

/** An object stays in the version in which it was last written. Reading it applies that version's present schema. */
export function conversionOf({ spec }: CustomResourceDefinition, resource: Resource): Conversion<KubeObject> {
  const storage = { ...resource, version: spec.versions.find((version) => version.storage)?.name ?? resource.version };
  const webhook = spec.conversion?.strategy === "Webhook" ? spec.conversion.webhook : undefined;

  const schemaFor = ({ apiVersion }: KubeObject): OpenApiSchema =>
    schemaOfVersion(spec.versions.find(({ name }) => name === parseApiVersion(apiVersion).version));
  const pruned = (object: KubeObject): KubeObject =>
    prune(object, schemaFor(object), { isStored: true }).value as KubeObject;

  const readings = new WeakMap<KubeObject, KubeObject>();
  function read(stored: KubeObject): KubeObject {
    let object = readings.get(stored);
    if (!object) {
      const copy = pruned(stored);
      applyDefaults(copy, schemaFor(copy));
      // Most objects come out as they are stored, and then no second copy is kept.
      readings.set(stored, (object = equal(copy, stored) ? stored : freeze(copy)));
    }
    return object;
  }

  async function convert(objects: KubeObject[], target: Resource, context: ApiContext): Promise<KubeObject[]> {
    const apiVersion = apiVersionOf(target);
    const others = objects.filter((object) => object.apiVersion !== apiVersion);
    if (others.length === 0) return objects;
    const converted = webhook
      ? await (await import("./conversion-webhook.ts")).convertByWebhook(webhook, others, apiVersion, context)
      : others.map((object) => ({ ...object, apiVersion }));
    const results = new Map(others.map((object, index) => [object, freeze(pruned(converted[index] ?? object))]));
    return objects.map((object) => results.get(object) ?? object);
  }

  return {
    resource: storage,
    fromStored: (objects, context) => convert(objects.map(read), resource, context),
    toStored: async (object, context) => (await convert([object], storage, context))[0] ?? object,
    isOutdated: (stored) => stored.apiVersion !== apiVersionOf(storage) || read(stored) !== stored,
  };
}
