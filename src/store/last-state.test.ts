import { expect, test } from "vitest";
import { lastStateOf } from "./last-state.ts";

const literal = [{ name: "PIN", value: "hunter2" }];
const annotated = (name, value) => ({ metadata: { annotations: { [name]: value } } });

test.each([
  ["a Route's key, in any form", { spec: { tls: { key: "hunter2" } } }],
  ["a webhook's secret", { spec: { triggers: [{ github: { secret: "hunter2" } }] } }],
  ["the secret that started a build", { spec: { triggeredBy: [{ genericWebHook: { secret: "hunter2" } }] } }],
  [
    "a build's environment and arguments",
    { spec: { strategy: { dockerStrategy: { env: literal, buildArgs: literal } } } },
  ],
  ["a password in a URL", { spec: { source: { git: { uri: "https://me:hunter2@example.com/app.git" } } } }],
  ["a custom strategy's environment", { spec: { strategy: { customParams: { environment: literal } } } }],
  [
    "an instance's template",
    { spec: { template: { parameters: literal, objects: [{ kind: "Secret", data: { a: "hunter2" } }] } } },
  ],
  ["an OAuth client's secrets", { secret: "hunter2", additionalSecrets: ["hunter2"] }],
  [
    "an image's environment",
    { dockerImageMetadata: { Config: { Env: ["PIN=hunter2"] } }, dockerImageConfig: "hunter2" },
  ],
  ["a pull secret's token", annotated("openshift.io/token-secret.value", "hunter2")],
  ["another tool's copy of a pod template", annotated("example.com/original", JSON.stringify({ env: literal }))],
  ["a storage class's key", { parameters: { restuserkey: "hunter2" } }],
  ["a custom kind's environment", { spec: { env: { PIN: "hunter2" }, extraEnv: literal } }],
])("the last state omits %s", (_, object) => {
  const state = JSON.stringify(lastStateOf({ metadata: {}, ...object }));
  expect(state).toContain("(omitted)");
  expect(state).not.toContain("hunter2");
});

test("the last state keeps what only names a secret", () => {
  const env = [{ name: "PIN", valueFrom: { secretKeyRef: { name: "pins", key: "pin" } } }];
  const spec = { env, tolerations: [{ key: "a", value: "b" }], image: "example.com/app@sha256:00" };
  const object = { metadata: { labels: { env: "prod" } }, spec };
  expect(lastStateOf(object)).toEqual(object);
});

test("of a large object only the metadata is kept", () => {
  const object = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "big" } };
  expect(lastStateOf({ ...object, data: { text: "x".repeat(65_536) } })).toEqual(object);
});
