import { expect, test } from "vitest";
import { waitUntilGone } from "./deletion-wait.ts";

const resource = { group: "example.com", version: "v1", kind: "Widget", plural: "widgets", namespaced: true };

test.each([
  [[null, { type: "Waiting", message: "for a bolt" }], /is not gone yet: for a bolt$/],
  [{ ready: true }, /is not gone yet$/],
])("a custom object whose conditions are %j can be waited for", (conditions, message) => {
  const object = { kind: "Widget", metadata: { namespace: "a", name: "one" }, status: { conditions } };
  expect(waitUntilGone([{ resource, object }]).message).toMatch(message);
});
