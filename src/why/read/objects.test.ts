import { expect, test } from "vitest";
import { captureObject } from "./objects.ts";

const metadata = { name: "a", namespace: "shop" };

test("a Secret keeps its keys, and no copy of a value", () => {
  const annotations = {
    "kubectl.kubernetes.io/last-applied-configuration": "hunter2",
    "openshift.io/token-secret.value": "hunter2",
  };
  const secret = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { ...metadata, annotations },
    data: { a: "hunter2" },
    stringData: { b: "hunter2" },
  };
  const record = { apiVersion: "underway.dev/v1", kind: "DeletionRecord", metadata, lastState: secret };
  const route = { apiVersion: "v1", kind: "Route", metadata, spec: { tls: { key: "hunter2" } } };
  expect(captureObject(secret)).toMatchObject({ data: { a: "" }, stringData: { b: "" } });
  expect(captureObject(record)).toMatchObject({ lastState: { data: { a: "" } } });
  expect(JSON.stringify([secret, record, route].map((raw) => captureObject(raw)))).not.toContain("hunter2");
});

test("a field of the wrong type is left out, and the rest stands", () => {
  const status = {
    phase: "Running",
    conditions: "gone",
    startTime: "xxx",
    containerStatuses: [null, { name: 7, restartCount: "x" }],
  };
  const pod = captureObject({ metadata, spec: "gone", status }, { apiVersion: "v1", kind: "Pod" });
  expect(pod).toMatchObject({
    spec: { containers: [] },
    status: { phase: "Running", containerStatuses: [{ name: "7", restartCount: 0 }] },
  });
  expect(Object.keys(pod.status)).toEqual(["phase", "containerStatuses"]);
});

test("old versions become today's", () => {
  const ownerReferences = [{ apiVersion: "extensions/v1beta1", kind: "Deployment", name: "a" }];
  expect(
    captureObject({ apiVersion: "extensions/v1beta1", kind: "ReplicaSet", metadata: { ...metadata, ownerReferences } }),
  ).toMatchObject({
    apiVersion: "apps/v1",
    metadata: { ownerReferences: [{ apiVersion: "apps/v1" }] },
  });
  expect(captureObject({ apiVersion: "v1", kind: "DeploymentConfig", metadata }).apiVersion).toBe(
    "apps.openshift.io/v1",
  );
  expect(
    captureObject({
      apiVersion: "extensions/v1beta1",
      kind: "Ingress",
      metadata,
      spec: { backend: { serviceName: "web", servicePort: 80 } },
    }),
  ).toMatchObject({
    apiVersion: "networking.k8s.io/v1",
    spec: { defaultBackend: { service: { name: "web", port: { number: 80 } } } },
  });
  expect(
    captureObject({ apiVersion: "events.k8s.io/v1", kind: "Event", metadata, note: "hello", regarding: { name: "b" } }),
  ).toMatchObject({
    apiVersion: "v1",
    message: "hello",
    involvedObject: { name: "b" },
  });
});

test("a custom kind with a built-in kind's name stays what it is", () => {
  expect(captureObject({ apiVersion: "longhorn.io/v1beta1", kind: "Node", metadata }).apiVersion).toBe(
    "longhorn.io/v1beta1",
  );
});

test("numbers and truth values in quotes count", () => {
  const raw = { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: { replicas: "3", paused: "true" } };
  expect(captureObject(raw).spec).toMatchObject({ replicas: 3, paused: true });
});
