// From the words of a command line to a Question. Kinds are spelled as kubectl takes them.
import type { CustomResourceDefinition } from "../model/generated/apiextensions-v1.ts";
import { apiVersionOf, type KubeObject, parseApiVersion, type Reference, type Resource } from "../model/object.ts";
import { type Capture, kindNameOf } from "./capture.ts";
import type { Question } from "./report.ts";
import { someOf } from "./wording.ts";

export interface Asking {
  /** None, `KIND/NAME`, or `KIND` and `NAME`. */
  readonly words: readonly string[];
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
}

export interface Spelled extends Resource {
  readonly shortNames?: readonly string[];
}

/** Where several kinds fit, the first is meant. `namespaceOf` is asked if the object needs a namespace and has none. */
export function questionOf(
  { words, namespace, allNamespaces }: Asking,
  kinds: readonly Spelled[],
  namespaceOf: (kind: Resource, name: string) => string,
): Question {
  if (words.length === 0) return namespace ? { namespace } : {};
  const [spelling, name, ...more] = words.length === 1 ? (words[0] ?? "").split("/") : words;
  if (!spelling || !name || more.length > 0 || name.includes("/") || /^\.\.?$/.test(name))
    throw new Error(`Name one object as KIND/NAME, such as pod/web, not "${words.join(" ")}".`);
  if (allNamespaces) throw new Error("An object is in one namespace: name it with -n, not -A.");
  const kind = kinds.find((each) => spellingsOf(each).includes(spelling.toLowerCase()));
  if (!kind) throw new Error(`There is no kind "${spelling}" here.`);
  const where = kind.namespaced ? (namespace ?? namespaceOf(kind, name)) : undefined;
  return { object: { apiVersion: apiVersionOf(kind), kind: kind.kind, namespace: where, name } };
}

/** A group may be cut short at a dot, as in `ingress.config`. */
function spellingsOf({ group, version, kind, plural, shortNames = [] }: Spelled): string[] {
  const labels = group.split(".");
  const groups = labels.map((_label, index) => `.${labels.slice(0, index + 1).join(".")}`);
  return [kind.toLowerCase(), plural, ...shortNames].flatMap((name) =>
    ["", ...groups, `.${version}.${group}`].map((suffix) => name + suffix),
  );
}

/** A dump has no discovery and no context: kinds and namespaces come from what it holds. */
export function questionForDump(asking: Asking, capture: Capture): Question {
  if (asking.words.length === 0) return questionOf(asking, [], () => "default");
  const known = [
    ...capture.objects.map(({ apiVersion, kind, metadata }) => ({ apiVersion, kind, ...metadata })),
    ...capture.deletions.map(({ object }) => object),
  ];
  const seen = new Map(known.map((each) => [`${each.apiVersion}/${each.kind}`, each]));
  const kinds = [...COMMON_KINDS, ...capture.objects.flatMap(definedBy), ...[...seen.values()].map(guessedFrom)];
  return questionOf(asking, kinds, ({ group, kind }, name) => {
    const fitting = known.filter(
      (each) => each.name === name && each.kind === kind && kindNameOf(each).group === group,
    );
    const [only = "default", ...others] = new Set(fitting.flatMap(({ namespace }) => namespace ?? []));
    if (others.length === 0) return only;
    throw new Error(`${someOf([only, ...others])} each have a ${kind} "${name}"; choose one with -n.`);
  });
}

function definedBy(object: KubeObject): Spelled[] {
  const spec = object.kind === "CustomResourceDefinition" && (object as Partial<CustomResourceDefinition>).spec;
  if (!spec || !spec.names) return [];
  const version = spec.versions?.[0]?.name ?? "v1";
  return [{ ...spec.names, group: spec.group, version, namespaced: spec.scope === "Namespaced" }];
}

function guessedFrom({ apiVersion, kind, namespace }: Omit<Reference, "name">): Spelled {
  const plural = `${kind
    .toLowerCase()
    .replace(/(?<![aeiou])y$/, "ie")
    .replace(/(s|x|ch|sh)$/, "$1e")}s`;
  return { ...parseApiVersion(apiVersion), kind, plural, namespaced: namespace !== undefined };
}

function common(group: string, namespaced: string, clusterScoped: string = ""): Spelled[] {
  const entries = (text: string, namespace?: string): Spelled[] =>
    (text.match(/\S+/g) ?? []).map((entry) => {
      const [kind = "", ...shortNames] = entry.split(":");
      return { ...guessedFrom({ apiVersion: group ? `${group}/v1` : "v1", kind, namespace }), shortNames };
    });
  return [...entries(namespaced, "any"), ...entries(clusterScoped)];
}

/** Those with short names, and those that people ask about after they are gone. */
const COMMON_KINDS: readonly Spelled[] = [
  ...common(
    "",
    `Pod:po Service:svc ConfigMap:cm Secret PersistentVolumeClaim:pvc ReplicationController:rc ServiceAccount:sa
     ResourceQuota:quota LimitRange:limits Endpoints:ep:endpoints`,
    "Node:no Namespace:ns:project:projects PersistentVolume:pv",
  ),
  ...common("apps", "Deployment:deploy ReplicaSet:rs StatefulSet:sts DaemonSet:ds"),
  ...common("batch", "Job CronJob:cj"),
  ...common("autoscaling", "HorizontalPodAutoscaler:hpa"),
  ...common("policy", "PodDisruptionBudget:pdb"),
  ...common("networking.k8s.io", "Ingress:ing NetworkPolicy:netpol"),
  ...common("storage.k8s.io", "", "StorageClass:sc VolumeAttachment"),
  ...common("certificates.k8s.io", "", "CertificateSigningRequest:csr"),
  ...common("apiextensions.k8s.io", "", "CustomResourceDefinition:crd:crds"),
  ...common("apps.openshift.io", "DeploymentConfig:dc"),
  ...common("build.openshift.io", "Build BuildConfig:bc"),
  ...common("image.openshift.io", "ImageStream:is"),
  ...common("route.openshift.io", "Route"),
  ...common("config.openshift.io", "", "ClusterOperator:co ClusterVersion"),
  ...common("machineconfiguration.openshift.io", "", "MachineConfigPool:mcp MachineConfig:mc"),
];
