import { expect, test } from "vitest";
import { body } from "../../test/fuzz/protobuf.ts";
import { decodeProtobuf } from "./protobuf.ts";

const probe = { 1: { 2: { 2: { 1: 1, 3: "http" } } }, 2: 5 };
const pod = body("v1", "Pod", {
  1: { 1: "web", 8: {}, 9: { 1: 86_400 }, 11: [{ 1: "a", 2: "é" }, { 1: "b" }], 17: { 7: { 1: '{"f:spec":{}}' } } },
  2: { 2: { 1: "main", 8: { 1: { 1: "cpu", 2: { 1: "1m" } } }, 10: probe }, 14: { 4: [1, 2] }, 25: -1, 999: "unknown" },
});

test("a pod's times, maps, quantities, inlined structs and negative numbers are decoded", () => {
  expect(decodeProtobuf(pod)).toEqual({
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name: "web",
      deletionTimestamp: "1970-01-02T00:00:00Z",
      labels: { a: "é", b: "" },
      managedFields: [{ fieldsV1: { "f:spec": {} } }],
    },
    spec: {
      containers: [
        {
          name: "main",
          resources: { limits: { cpu: "1m" } },
          livenessProbe: { httpGet: { port: "http" }, initialDelaySeconds: 5 },
        },
      ],
      securityContext: { supplementalGroups: [1, 2] },
      priority: -1,
    },
  });
});

test("bytes, microseconds, wrapped lists and delete options of any group are decoded", () => {
  expect(decodeProtobuf(body("v1", "Secret", { 2: { 1: "a", 2: "hi" } })).data).toEqual({ a: "aGk=" });
  const lease = body("coordination.k8s.io/v1", "Lease", { 2: { 4: { 1: 1, 2: 42_000 } } });
  expect(decodeProtobuf(lease).spec).toEqual({ renewTime: "1970-01-01T00:00:01.000042Z" });
  const review = body("authorization.k8s.io/v1", "SubjectAccessReview", { 2: { 5: { 1: "k", 2: { 1: ["x", "y"] } } } });
  expect(decodeProtobuf(review).spec).toEqual({ extra: { k: ["x", "y"] } });
  expect(decodeProtobuf(body("example.com/v1", "DeleteOptions", { 1: 0 })).gracePeriodSeconds).toBe(0);
});

test("a CRD's unions are decoded", () => {
  const schema = { 8: { 1: "[1]" }, 24: { 1: { 5: "string" } }, 30: { 1: 1 } };
  const crd = body("apiextensions.k8s.io/v1", "CustomResourceDefinition", {
    2: { 7: { 4: { 1: schema }, 5: { 1: {} } } },
  });
  expect(decodeProtobuf(crd).spec.versions).toEqual([
    {
      schema: { openAPIV3Schema: { default: [1], items: { type: "string" }, additionalProperties: true } },
      subresources: { status: {} },
    },
  ]);
});

test("a body that is cut short is refused", () => {
  expect(() => decodeProtobuf(pod.subarray(0, -1))).toThrow("not valid protobuf");
});
