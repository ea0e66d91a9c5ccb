// The annotation by which a workload's containers follow image stream tags, and where each kind keeps its containers.
import type { Container, ObjectReference, PodSpec, PodTemplateSpec } from "./generated/core-v1.ts";
import { asText, isJsonObject, valueAt } from "./json.ts";
import type { KubeObject } from "./object.ts";

export const TRIGGERS = "image.openshift.io/triggers";

const TEMPLATE = ["spec", "template"];

/** By qualified name, the path from an object to its pod template. A pod is its own. */
export const TEMPLATE_PATHS: Readonly<Record<string, readonly string[]>> = {
  pods: [],
  replicationcontrollers: TEMPLATE,
  "replicasets.apps": TEMPLATE,
  "deployments.apps": TEMPLATE,
  "statefulsets.apps": TEMPLATE,
  "daemonsets.apps": TEMPLATE,
  "jobs.batch": TEMPLATE,
  "cronjobs.batch": ["spec", "jobTemplate", ...TEMPLATE],
};

export function templateAt(object: KubeObject | undefined, path: readonly string[]): PodTemplateSpec | undefined {
  return valueAt(object, path) as PodTemplateSpec | undefined;
}

export function containersIn(spec: PodSpec | undefined): Container[] {
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
}

export interface Trigger {
  readonly from: ObjectReference;
  readonly isPaused: boolean;
  readonly container: Container;
  /** Where the container's image is, as a JSON pointer. */
  readonly pointer: string;
}

const FIELD_PATH =
  /^(?:(.*)\.)?spec\.(containers|initContainers)\[(?:(\d+)|\?\(@\.name\s*==\s*["']([^"']+)["']\))\]\.image$/;

/** The triggers that can work, and what is wrong with the others. */
export function triggersOf(object: KubeObject, path: readonly string[]): { triggers: Trigger[]; problems: string[] } {
  let entries: unknown;
  try {
    entries = JSON.parse(object.metadata.annotations?.[TRIGGERS] || "[]") ?? [];
  } catch {
    // Reported below, like any other value that is no list.
  }
  if (!Array.isArray(entries)) return { triggers: [], problems: ["it is not a JSON list"] };
  const parsed = entries.map((entry) => parseTrigger(entry, object, path));
  const triggers = parsed.filter((trigger) => typeof trigger !== "string");
  // Two triggers of one container would undo each other for ever.
  const isFirst = (trigger: Trigger): boolean =>
    triggers.find(({ pointer }) => pointer === trigger.pointer) === trigger;
  return {
    triggers: triggers.filter(isFirst),
    problems: parsed.flatMap((it) =>
      typeof it === "string"
        ? [it]
        : isFirst(it)
          ? []
          : [`the container ${it.container.name} has more than one trigger`],
    ),
  };
}

function parseTrigger(entry: unknown, object: KubeObject, path: readonly string[]): Trigger | string {
  const { from, fieldPath, paused } = isJsonObject(entry) ? entry : {};
  const { kind, name, namespace } = isJsonObject(from) ? from : {};
  if (kind !== "ImageStreamTag" || typeof name !== "string") return "each trigger's from must name an ImageStreamTag";
  const [, start = "", list, index, wanted] = FIELD_PATH.exec(asText(fieldPath)) ?? [];
  const containers = templateAt(object, path)?.spec?.[list === "containers" ? list : "initContainers"] ?? [];
  const position = index ? Number(index) : containers.findIndex((container) => container.name === wanted);
  const container = containers[position];
  if (!container || start !== path.join("."))
    return `the fieldPath ${JSON.stringify(fieldPath ?? "")} is not the image of one of its containers`;
  return {
    from: { kind, name, namespace: typeof namespace === "string" ? namespace : undefined },
    isPaused: paused === true || paused === "true",
    container,
    pointer: ["", ...path, "spec", list, position, "image"].join("/"),
  };
}
