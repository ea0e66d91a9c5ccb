// The workloads of the parts that measure Underway alone.
import { get, type RequestOptions } from "node:http";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Namespace, type PodSpec, Service, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { HOSTNAME_LABEL } from "../../src/model/hostnames.ts";
import { FAKE_NODE } from "../../src/model/nodes.ts";
import { keyOf, type ObjectKey } from "../../src/model/object.ts";
import { BUSYBOX } from "../../test/support/images.ts";
import { REAL_NODE, type Rig } from "./rig.ts";

export const PORT = 8080;

export const ON_FAKE_NODES: PodSpec = {
  nodeSelector: { [FAKE_NODE]: "true" },
  containers: [{ name: "main", image: BUSYBOX, resources: { requests: { cpu: "100m", memory: "128Mi" } } }],
};

export function onRealNode(image: string, script: string): PodSpec {
  return {
    nodeSelector: { [HOSTNAME_LABEL]: REAL_NODE },
    containers: [{ name: "main", image, command: ["sh", "-c", script] }],
  };
}

/** It answers with the word. */
export function webServer(word: string): PodSpec {
  return onRealNode(BUSYBOX, `trap 'exit 0' TERM; echo ${word} >/tmp/index.html; httpd -fp ${PORT} -h /tmp & wait`);
}

export async function createProject(rig: Rig, name: string): Promise<void> {
  await rig.client.create(Namespace, { metadata: { name }, spec: {} });
  await rig.until(ServiceAccount, (table) => table.get(`${name}/default`) !== undefined);
}

/** The label `app` of its pods is its name. */
export async function createDeployment(rig: Rig, metadata: ObjectKey, replicas: number, spec: PodSpec): Promise<void> {
  const labels = { app: metadata.name };
  const template = { metadata: { labels }, spec };
  await rig.client.create(Deployment, { metadata, spec: { replicas, selector: { matchLabels: labels }, template } });
}

/** Resolves when all of the pods are ready. */
export async function deploy(rig: Rig, metadata: ObjectKey, replicas: number, spec: PodSpec): Promise<void> {
  await createDeployment(rig, metadata, replicas, spec);
  const key = keyOf(metadata);
  await rig.until(Deployment, (table) => table.get(key)?.status?.readyReplicas === replicas);
}

export function expose({ client }: Rig, metadata: ObjectKey, app: string = metadata.name): Promise<Service> {
  return client.create(Service, { metadata, spec: { selector: { app }, ports: [{ port: PORT }] } });
}

/** Over a new connection. Resolves to the body, or to undefined unless the answer is a 200. */
export function fetchText(options: RequestOptions): Promise<string | undefined> {
  return new Promise((resolve) => {
    const fail = (): void => resolve(undefined);
    get({ ...options, headers: { ...options.headers, connection: "close" } }, (response) => {
      const finish = (chunks: string[]): void =>
        response.statusCode === 200 ? resolve(chunks.join("").trim()) : fail();
      response.setEncoding("utf8").toArray().then(finish, fail);
    }).on("error", fail);
  });
}
