import { expect, test } from "vitest";
import { graphOf } from "./graph.ts";

function object(apiVersion, kind, name, spec = {}, owner?) {
  const ownerReferences = owner && [{ kind: owner.split("/")[0], uid: owner, controller: true }];
  return { apiVersion, kind, metadata: { namespace: "shop", name, uid: `${kind}/${name}`, ownerReferences }, spec };
}
const uid = ({ object: { metadata } }) => metadata.uid;
const NOTHING = { routes: [], services: [], workloads: [], buildConfigs: [], claims: [] };

test("a Route leads through its Service to a workload, and on to its build and its pods' claims", () => {
  const template = { metadata: { labels: { app: "web" } }, spec: { containers: [{ image: "quay.io/web" }] } };
  const volumes = [{ persistentVolumeClaim: { claimName: "data" } }];
  const { vertices, edges, bands } = graphOf({
    routes: [object("route.openshift.io/v1", "Route", "web", { to: { name: "web" } })],
    services: [object("v1", "Service", "web", { selector: { app: "web" } }), object("v1", "Service", "bare")],
    workloads: [
      object("apps/v1", "Deployment", "web", { template }),
      object("apps/v1", "ReplicaSet", "web-1", { template }, "Deployment/web"),
      object("v1", "Pod", "web-1-a", { containers: [], volumes }, "ReplicaSet/web-1"),
      object("v1", "Pod", "web-1-build", { containers: [] }, "Build/web-1"),
    ],
    buildConfigs: [object("build.openshift.io/v1", "BuildConfig", "web", { output: { to: { name: "quay.io/web" } } })],
    claims: [object("v1", "PersistentVolumeClaim", "data")],
  });
  expect(edges.map((edge) => edge.map(uid).join(" > "))).toEqual([
    "Route/web > Service/web",
    "Service/web > Deployment/web",
    "Deployment/web > BuildConfig/web",
    "Deployment/web > PersistentVolumeClaim/data",
  ]);
  expect(vertices.flatMap(({ pods }) => pods.map(({ metadata }) => metadata.name))).toEqual(["web-1-a"]);
  expect(new Set(vertices.map(({ row, column }) => `${row} ${column}`)).size).toBe(6);
  expect(bands.map(({ rows }) => rows)).toEqual([2, 1]);
});

test("objects that own each other are still drawn", () => {
  const workloads = [object("batch/v1", "Job", "a", {}, "Job/b"), object("batch/v1", "Job", "b", {}, "Job/a")];
  expect(graphOf({ ...NOTHING, workloads }).vertices.map(uid)).toEqual(["Job/a", "Job/b"]);
});
