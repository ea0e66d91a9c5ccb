// The objects of a new application: what `oc new-app` and `oc expose` would make.
import { Deployment } from "../../../../model/generated/apps-v1.ts";
import { type ObjectReference, Service } from "../../../../model/generated/core-v1.ts";
import { BuildConfig } from "../../../../model/generated/openshift-build-v1.ts";
import { ImageStream } from "../../../../model/generated/openshift-image-v1.ts";
import { Route } from "../../../../model/generated/openshift-route-v1.ts";
import { TRIGGERS } from "../../../../model/image-triggers.ts";
import { apiVersionOf, type Resource } from "../../../../model/object.ts";
import type { Manifest } from "./create.ts";

export interface Application {
  readonly name: string;
  /** Absent: it gets no Service. */
  readonly port?: number;
  readonly hasRoute: boolean;
}

export interface GitSource {
  readonly uri: string;
  readonly ref?: string;
  readonly contextDir?: string;
  /** Absent: the repository has a Dockerfile. */
  readonly builder?: ObjectReference;
}

function manifest(resource: Resource, name: string, spec: object, annotations?: object): Manifest {
  const metadata = { name, labels: { app: name }, annotations };
  return { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, spec };
}

export function fromImage({ name, port, hasRoute }: Application, image: string, annotations?: object): Manifest[] {
  const labels = { app: name };
  const listening = port && { ports: [{ containerPort: port }], readinessProbe: { tcpSocket: { port } } };
  const template = { metadata: { labels }, spec: { containers: [{ name, image, ...listening }] } };
  const tls = { termination: "edge", insecureEdgeTerminationPolicy: "Allow" };
  return [
    manifest(Deployment, name, { selector: { matchLabels: labels }, template }, annotations),
    ...(port ? [manifest(Service, name, { selector: labels, ports: [{ name: `${port}-tcp`, port }] })] : []),
    ...(port && hasRoute ? [manifest(Route, name, { to: { kind: Service.kind, name }, tls })] : []),
  ];
}

export function fromGit(application: Application, { uri, ref, contextDir, builder }: GitSource): Manifest[] {
  const { name } = application;
  const output = { kind: "ImageStreamTag", name: `${name}:latest` };
  const build = {
    source: { type: "Git", git: { uri, ref }, contextDir },
    strategy: builder ? { type: "Source", sourceStrategy: { from: builder } } : { type: "Docker", dockerStrategy: {} },
    output: { to: output },
    triggers: [{ type: "ConfigChange" }, ...(builder ? [{ type: "ImageChange", imageChange: {} }] : [])],
  };
  const triggers = [{ from: output, fieldPath: `spec.template.spec.containers[?(@.name=="${name}")].image` }];
  return [
    manifest(ImageStream, name, {}),
    manifest(BuildConfig, name, build),
    // The trigger fills in the blank image when the first build is done.
    ...fromImage(application, " ", { [TRIGGERS]: JSON.stringify(triggers) }),
  ];
}

/** From the last part of a repository's or an image's name. */
export function suggestedName(source: string): string {
  const last =
    source
      .replace(/@sha256:.*|\/+$/, "")
      .split("/")
      .at(-1) ?? "";
  const name = last
    .toLowerCase()
    .replace(/\.git$|:.*/, "")
    .replaceAll(/[^a-z\d]+/g, "-");
  return name
    .replace(/^[^a-z]+/, "")
    .slice(0, 40)
    .replace(/-$/, "");
}
