// The example's objects: what `oc new-build`, `oc new-app` and `oc expose` would make.
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Service } from "../../src/model/generated/core-v1.ts";
import { BuildConfig } from "../../src/model/generated/openshift-build-v1.ts";
import { ImageStream } from "../../src/model/generated/openshift-image-v1.ts";
import { Route } from "../../src/model/generated/openshift-route-v1.ts";
import { RoleBinding } from "../../src/model/generated/rbac-v1.ts";
import type { Resource } from "../../src/model/object.ts";

export const PROJECT = "example";
export const APP = "hello";
export const BASE = "busybox";

type Part = [resource: Resource, name: string, fields: { metadata?: object; [field: string]: unknown }];

const labels = { app: APP };
const latest = (stream: string): object => ({ kind: "ImageStreamTag", name: `${stream}:latest` });

function buildOf(name: string, from?: object): Part[] {
  const spec = { source: { binary: {} }, strategy: { dockerStrategy: { from } }, output: { to: latest(name) } };
  return [
    [ImageStream, name, {}],
    [BuildConfig, name, { spec }],
  ];
}

const triggers = [{ from: latest(APP), fieldPath: 'spec.template.spec.containers[?(@.name=="web")].image' }];
const container = {
  name: "web",
  image: " ",
  ports: [{ containerPort: 8080 }],
  readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
};

export const OBJECTS: readonly Part[] = [
  [
    RoleBinding,
    "developer",
    { roleRef: { kind: "ClusterRole", name: "admin" }, subjects: [{ kind: "User", name: "developer" }] },
  ],
  ...buildOf(BASE),
  ...buildOf(APP, latest(BASE)),
  [
    Deployment,
    APP,
    {
      metadata: { annotations: { "image.openshift.io/triggers": JSON.stringify(triggers) } },
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    },
  ],
  [Service, APP, { spec: { selector: labels, ports: [{ port: 8080 }] } }],
  [Route, APP, { spec: { to: { name: APP }, tls: { termination: "edge", insecureEdgeTerminationPolicy: "Allow" } } }],
];
