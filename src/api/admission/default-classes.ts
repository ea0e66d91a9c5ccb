import { PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { Ingress, IngressClass } from "../../model/generated/networking-v1.ts";
import { StorageClass } from "../../model/generated/storage-v1.ts";
import type { KubeObject } from "../../model/object.ts";
import { DEFAULT_CLASS_MARKS } from "../resources/storage/classes.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { creates } from "./requests.ts";

export const defaultStorageClass: AdmissionPlugin = {
  name: "DefaultStorageClass",
  mutate(request, context) {
    if (!creates(request, PersistentVolumeClaim)) return;
    const { metadata, spec } = request.object;
    if (
      !spec ||
      spec.storageClassName !== undefined ||
      metadata.annotations?.["volume.beta.kubernetes.io/storage-class"] !== undefined
    )
      return;
    const name = defaultAmong(context.table(StorageClass).all(), DEFAULT_CLASS_MARKS);
    if (name) spec.storageClassName = name;
  },
};

export const defaultIngressClass: AdmissionPlugin = {
  name: "DefaultIngressClass",
  mutate(request, context) {
    if (!creates(request, Ingress)) return;
    const { metadata, spec } = request.object;
    if (
      !spec ||
      spec.ingressClassName !== undefined ||
      metadata.annotations?.["kubernetes.io/ingress.class"] !== undefined
    )
      return;
    const name = defaultAmong(context.table(IngressClass).all(), ["ingressclass.kubernetes.io/is-default-class"]);
    if (name) spec.ingressClassName = name;
  },
};

/** Of several classes marked as the default, the newest; of those, the first by name. */
function defaultAmong(classes: readonly KubeObject[], marks: readonly string[]): string | undefined {
  return classes
    .map(({ metadata }) => metadata)
    .filter(({ annotations }) => marks.some((mark) => annotations?.[mark] === "true"))
    .toSorted(
      (a, b) => Date.parse(b.creationTimestamp) - Date.parse(a.creationTimestamp) || (a.name < b.name ? -1 : 1),
    )[0]?.name;
}
