import type { Field } from "../../../model/field.ts";
import { Namespace } from "../../../model/generated/core-v1.ts";
import { dnsLabel, qualifiedKey } from "../../../model/names.ts";
import { isBeingDeleted } from "../../../model/object.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { knownFinalizer } from "../metadata.ts";
import { adoptNamespaces, reserveRanges, validateRanges } from "./namespace-ranges.ts";

/** The namespace controller removes it once the namespace is empty. */
const CONTENT_FINALIZER = "kubernetes";

const STANDARD_NAMESPACES = [
  "default",
  "kube-system",
  "kube-public",
  "kube-node-lease",
  "openshift",
  "openshift-config",
  "openshift-config-managed",
  "openshift-image-registry",
  "openshift-ingress",
];

function labelWithName({ metadata }: Namespace): void {
  if (metadata.name) metadata.labels = { ...metadata.labels, "kubernetes.io/metadata.name": metadata.name };
}

function validateFinalizer(finalizer: string, at: Field): void {
  at.check(finalizer, qualifiedKey);
  at.check(finalizer, knownFinalizer);
}

export const namespaceKind: Kind<Namespace> = {
  resource: Namespace,
  shortNames: ["ns"],
  verbs: ["create", "delete", "get", "list", "patch", "update", "watch"],
  nameRule: dnsLabel,

  defaults(namespace) {
    labelWithName(namespace);
    (namespace.status ??= {}).phase ??= "Active";
  },
  prepare(namespace, old) {
    labelWithName(namespace);
    if (old) {
      namespace.spec = old.spec;
      return;
    }
    const { finalizers = [] } = namespace.spec;
    if (!finalizers.includes(CONTENT_FINALIZER)) namespace.spec.finalizers = [...finalizers, CONTENT_FINALIZER];
    namespace.status = { phase: "Active" };
  },
  reserve: (namespace, old, { context }) => reserveRanges(namespace, old, context),
  validate(namespace, at, old) {
    for (const finalizer of namespace.spec.finalizers ?? [])
      validateFinalizer(finalizer, at.child("spec", "finalizers"));
    validateRanges(namespace, at, old);
  },

  deletion: {
    setsOnlyTimestamp: true,
    begin(namespace) {
      namespace.status = { ...namespace.status, phase: "Terminating" };
    },
    isHeld: ({ spec }) => Boolean(spec.finalizers?.length),
    answersWithObject: true,
  },
  columns: [{ name: "Status", cell: ({ status }) => status?.phase ?? "" }, ageColumn],
  fields: { "status.phase": ({ status }) => status?.phase },
  subresources: {
    finalize: {
      type: "part",
      verbs: ["update"],
      merge: ({ spec, metadata: { labels, annotations, finalizers } }, old) => ({
        ...old,
        metadata: { ...old.metadata, labels, annotations, finalizers },
        spec,
      }),
      validate: ({ spec }, at) => at.child("spec", "finalizers").each(spec.finalizers, validateFinalizer),
    },
    status: statusSubresource<Namespace>((namespace, at) => {
      const [phase, state] = isBeingDeleted(namespace) ? ["Terminating", "set"] : ["Active", "empty"];
      if (namespace.status?.phase !== phase) {
        const problem = `may only be '${phase}' while \`deletionTimestamp\` is ${state}`;
        at.child("status", "Phase").invalid(namespace.status?.phase, problem);
      }
    }),
  },
  seeds: () => STANDARD_NAMESPACES.map((name) => ({ metadata: { name }, spec: {} })),
  start: adoptNamespaces,
};
