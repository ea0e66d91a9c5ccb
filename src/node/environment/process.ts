import { ConfigMap, type Container, type EnvVarSource, type Pod, Secret } from "../../model/generated/core-v1.ts";
import { getOwn } from "../../model/json.ts";
import { keyOf } from "../../model/object.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { Image } from "../images/images.ts";
import { podField, resourceField } from "./downward.ts";
import { expand } from "./expand.ts";
import { Blocked, type EnvironmentInputs, type Planned, planned, required } from "./inputs.ts";
import { serviceLinks } from "./links.ts";

/** What a container runs. */
export interface ContainerProcess {
  readonly args: readonly string[];
  /** As `NAME=value`, each name once. */
  readonly env: readonly string[];
  readonly cwd: string;
  /** The variables that the pod's spec gives, which are those that `$(NAME)` can name. */
  readonly variables: ReadonlyMap<string, string>;
}

const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** A wait's message is upstream's for the container state `CreateContainerConfigError`; its reason is more exact. */
export function planProcess(
  pod: Pod,
  container: Container,
  { image, hostname }: { image: Image["config"]; hostname: string },
  inputs: EnvironmentInputs,
): Planned<ContainerProcess> {
  return planned(() => {
    const variables = variablesOf(pod, container, inputs);
    const expanded = (words: string[] = []): string[] =>
      words.map((word) => expand(word, (name) => variables.get(name)));
    const [command, args] = [expanded(container.command), expanded(container.args)];
    const words =
      command.length > 0
        ? [...command, ...args]
        : [...withoutBlank(image.Entrypoint ?? []), ...(args.length > 0 ? args : (image.Cmd ?? []))];
    if (words.length === 0) throw new Blocked("NoCommand", "no command specified");

    const env = new Map([
      ["PATH", DEFAULT_PATH],
      ["HOSTNAME", hostname],
      ...(container.tty ? [["TERM", "xterm"] as const] : []),
      ...(image.Env ?? []).flatMap(splitAssignment),
      ...variables,
    ]);
    return {
      args: words,
      env: [...env].map(assignment),
      cwd: container.workingDir || image.WorkingDir || "/",
      variables,
    };
  });
}

/** `ENTRYPOINT [""]` is how an image removes the entry point of its base. */
function withoutBlank(entrypoint: readonly string[]): readonly string[] {
  return entrypoint.length === 1 && entrypoint[0] === "" ? [] : entrypoint;
}

function splitAssignment(text: string): [string, string][] {
  const equals = text.indexOf("=");
  return equals > 0 ? [[text.slice(0, equals), text.slice(equals + 1)]] : [];
}

function assignment([name, value]: readonly [string, string]): string {
  if (value.includes("\0")) {
    throw new Blocked("InvalidVariable", `the value of environment variable ${name} contains a NUL byte`);
  }
  return `${name}=${value}`;
}

function variablesOf(pod: Pod, container: Container, inputs: EnvironmentInputs): Map<string, string> {
  const variables = serviceLinks(pod, inputs);
  for (const { prefix = "", configMapRef, secretRef } of container.envFrom ?? []) {
    const reference = configMapRef ?? secretRef;
    if (!reference) continue;
    const resource = configMapRef ? ConfigMap : Secret;
    for (const [key, value] of Object.entries(dataOf(pod, resource, reference, inputs) ?? {})) {
      variables.set(prefix + key, textOf(resource, value));
    }
  }
  for (const { name, value, valueFrom } of container.env ?? []) {
    const resolved =
      value || !valueFrom
        ? expand(value ?? "", (other) => variables.get(other))
        : valueOf(pod, container, valueFrom, inputs);
    if (resolved !== undefined) variables.set(name, resolved);
  }
  return variables;
}

function valueOf(pod: Pod, container: Container, source: EnvVarSource, inputs: EnvironmentInputs): string | undefined {
  if (source.fieldRef) return podField(pod, source.fieldRef.fieldPath, inputs);
  if (source.resourceFieldRef) return resourceField(pod, source.resourceFieldRef, inputs, container);
  const reference = source.configMapKeyRef ?? source.secretKeyRef;
  if (!reference) return "";
  const resource = source.configMapKeyRef ? ConfigMap : Secret;
  const value = getOwn(dataOf(pod, resource, reference, inputs), reference.key);
  if (value !== undefined) return textOf(resource, value);
  if (reference.optional) return undefined;
  const key = { namespace: pod.metadata.namespace, name: reference.name ?? "" };
  const message = `couldn't find key ${reference.key} in ${resource.kind} ${keyOf(key)}`;
  throw new Blocked(`${resource.kind}KeyMissing`, message, [awaiting(resource, key)]);
}

type Holder = typeof ConfigMap | typeof Secret;

function dataOf(
  pod: Pod,
  resource: Holder,
  { name = "", optional }: { name?: string; optional?: boolean },
  inputs: EnvironmentInputs,
): Record<string, string> | undefined {
  const key = { namespace: pod.metadata.namespace, name };
  return resource === Secret
    ? required(Secret, key, inputs.secret(name), optional)?.data
    : required(ConfigMap, key, inputs.configMap(name), optional)?.data;
}

function textOf(resource: Holder, value: string): string {
  return resource === Secret ? Buffer.from(value, "base64").toString() : value;
}
