// The generated OpenShift kinds, against the schemas that OpenShift publishes. Those are not part of this project.
import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { definitions } from "../src/model/definitions.ts";

const PUBLISHED = "../shared/reference/openshift-4.20-openapi.json";

/** Added to the release branch after the packaged `oc` was built. */
const LATER = new Set(["com.github.openshift.api.config.v1.AzurePlatformStatus.cloudLoadBalancerConfig"]);

const publishedShape = (schema) => ({
  of: schema.items ? [publishedShape(schema.items)] : schema.$ref ? undefined : schema.type,
  mergeKey: schema["x-kubernetes-patch-merge-key"],
});

const ourShape = (schema, published) => ({
  of: schema.items ? [ourShape(schema.items, published.items)] : published.$ref ? undefined : schema.type,
  mergeKey: schema.patchMergeKey,
});

test.skipIf(!existsSync(PUBLISHED))("every OpenShift type has the published fields, types and merge keys", () => {
  const published = JSON.parse(readFileSync(PUBLISHED, "utf8")).definitions;
  const ours = Object.entries(definitions).filter(([name]) => name.startsWith("com.github.openshift."));
  expect(ours.length).toBeGreaterThan(250);
  for (const [name, { properties }] of ours) {
    const theirs = published[name].properties ?? {};
    const fields = Object.keys(theirs).filter((field) => !LATER.has(`${name}.${field}`));
    expect.soft(Object.keys(properties).toSorted(), name).toEqual(fields.toSorted());
    for (const field of Object.keys(properties).filter((key) => key in theirs))
      expect
        .soft(ourShape(properties[field], theirs[field]), `${name}.${field}`)
        .toEqual(publishedShape(theirs[field]));
  }
});
