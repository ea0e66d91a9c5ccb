// What only a real OpenShift can cause, and states that look like trouble and are none.
import { expect, test } from "vitest";
import { emptyCapture } from "../../capture.ts";
import { answer } from "../../report.ts";

const NOW_MS = Date.parse("2026-03-01T12:00:00Z");
const ago = (seconds) => new Date(NOW_MS - seconds * 1000).toISOString();
const CONFIG = "config.openshift.io/v1";
const MACHINES = "machineconfiguration.openshift.io";

const object = (apiVersion, kind, metadata, rest) => ({
  apiVersion,
  kind,
  metadata: { uid: `uid-${kind}`, creationTimestamp: ago(9000), ...metadata },
  ...rest,
});
const condition = (type, status, reason, message) => ({ type, status, reason, message, lastTransitionTime: ago(600) });

function chainsOf(...objects) {
  const listed = ["Pod", "Service"].map((kind) => ({ group: "", kind }));
  const { findings, skipped } = answer({ ...emptyCapture(NOW_MS), objects, listed }, {});
  expect(skipped).toEqual([]);
  return findings.map(({ chain }) => chain.map(({ reason }) => reason));
}

test("an update is followed through its operator and its pool to the node", () => {
  const annotations = { [`${MACHINES}/desiredConfig`]: "rendered-worker-1a2b", [`${MACHINES}/state`]: "Degraded" };
  const relatedObjects = [{ group: MACHINES, resource: "machineconfigpools", name: "" }];
  const degraded = { conditions: [condition("Degraded", "True")] };
  const updating = { desired: { version: "4.20.1" }, conditions: [condition("Progressing", "True")] };
  expect(
    chainsOf(
      object(CONFIG, "ClusterVersion", { name: "version" }, { status: updating }),
      object(CONFIG, "ClusterOperator", { name: "machine-config" }, { status: { ...degraded, relatedObjects } }),
      object(`${MACHINES}/v1`, "MachineConfigPool", { name: "worker" }, { status: degraded }),
      object(
        "v1",
        "Node",
        { name: "a", annotations },
        { spec: {}, status: { conditions: [condition("Ready", "True")] } },
      ),
    ),
  ).toEqual([["UpdateUnfinished", "OperatorDegraded", "PoolUnfinished", "NodeConfigFails"]]);
});

test("an idled Service is healthy, until it is called and nothing wakes it", () => {
  const key = { namespace: "ci", name: "jenkins" };
  const annotations = { "idling.alpha.openshift.io/idled-at": ago(3000) };
  const service = object("v1", "Service", { ...key, annotations }, { spec: { selector: { app: "jenkins" } } });
  const status = { ingress: [{ conditions: [condition("Admitted", "True")] }] };
  const route = object("route.openshift.io/v1", "Route", key, { spec: { to: { name: "jenkins" } }, status });
  const call = (seconds) =>
    object("v1", "Event", key, {
      involvedObject: { kind: "Service", ...key },
      reason: "NeedPods",
      lastTimestamp: ago(seconds),
    });
  expect(chainsOf(service, route, call(4000))).toEqual([]);
  expect(chainsOf(service, route, call(300))).toEqual([["NoBackend", "NotWoken"]]);
});

test("a custom resource that is not Ready by design is no finding", () => {
  const run = (reason) =>
    object("example.com/v1", "Run", { name: "a" }, { status: { conditions: [condition("Ready", "False", reason)] } });
  expect(chainsOf(run("Completed"))).toEqual([]);
  expect(chainsOf(run("NoCredentials"))).toEqual([["ResourceNotReady"]]);
});

test("an autoscaler is a finding without metrics, and not with its target at zero", () => {
  const spec = { scaleTargetRef: { kind: "Deployment", name: "web" } };
  const autoscaler = (reason) =>
    object(
      "autoscaling/v2",
      "HorizontalPodAutoscaler",
      { name: "web" },
      { spec, status: { conditions: [condition("ScalingActive", "False", reason)] } },
    );
  expect(chainsOf(autoscaler("ScalingDisabled"))).toEqual([]);
  expect(chainsOf(autoscaler("FailedGetResourceMetric"))).toEqual([["CannotScale"]]);
});
