// What the console's tests deploy.
import { BUSYBOX } from "./images.ts";

export const SERVE = ["sh", "-c", "trap exit TERM; echo hello >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait"];

export function deployment(name, container = {}, pod = {}) {
  const labels = { app: name };
  const spec = { containers: [{ name, image: BUSYBOX, command: SERVE, ...container }], ...pod };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

export function exposed(name) {
  const metadata = { name };
  return [
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: { app: name }, ports: [{ port: 8080 }] } },
    { apiVersion: "route.openshift.io/v1", kind: "Route", metadata, spec: { to: { kind: "Service", name } } },
  ];
}

/** Builds a repository on the stream `httpd`, and serves it, with a volume. */
export function siteTemplate() {
  const name = "${NAME}";
  const metadata = { name };
  const built = { kind: "ImageStreamTag", name: `${name}:latest` };
  const container = {
    name: "web",
    image: " ",
    readinessProbe: { tcpSocket: { port: 8080 } },
    volumeMounts: [{ name: "data", mountPath: "/data" }],
  };
  const build = {
    source: { git: { uri: "${REPOSITORY}" } },
    strategy: { sourceStrategy: { from: { kind: "ImageStreamTag", name: "httpd:latest" } } },
    output: { to: built },
    triggers: [{ type: "ConfigChange" }],
  };
  const config = {
    replicas: 1,
    selector: { app: name },
    template: {
      metadata: { labels: { app: name } },
      spec: { containers: [container], volumes: [{ name: "data", persistentVolumeClaim: { claimName: name } }] },
    },
    triggers: [
      { type: "ConfigChange" },
      { type: "ImageChange", imageChangeParams: { automatic: true, containerNames: ["web"], from: built } },
    ],
  };
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  return {
    apiVersion: "template.openshift.io/v1",
    kind: "Template",
    metadata: {
      name: "site",
      annotations: { "openshift.io/display-name": "Static site", description: "Serves the files of a repository." },
    },
    message: "The key of ${NAME} is ${KEY}.",
    parameters: [
      { name: "NAME", displayName: "Name", value: "site", required: true },
      { name: "REPOSITORY", displayName: "Repository", description: "The URL of its source.", required: true },
      { name: "KEY", displayName: "Key", generate: "expression", from: "[a-z]{12}" },
    ],
    objects: [
      { apiVersion: "image.openshift.io/v1", kind: "ImageStream", metadata },
      { apiVersion: "build.openshift.io/v1", kind: "BuildConfig", metadata, spec: build },
      { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec: claim },
      { apiVersion: "apps.openshift.io/v1", kind: "DeploymentConfig", metadata, spec: config },
      ...exposed(name),
    ],
  };
}

export const WIDGETS = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "widgets.example.com" },
  spec: {
    group: "example.com",
    scope: "Namespaced",
    names: { kind: "Widget", plural: "widgets" },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
        additionalPrinterColumns: [{ name: "Colour", type: "string", jsonPath: ".colour" }],
      },
    ],
  },
};
