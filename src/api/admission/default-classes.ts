import { PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { Ingress, IngressClass } from "../../model/generated/networking-v1.ts";
import { StorageClass } from "../../model/generated/storage-v1.ts";
import { INGRESS_CLASS_ANNOTATION } from "../../model/routes.ts";
import { classNameOf, DEFAULT_CLASS_MARKS, defaultAmong } from "../../model/storage.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { creates } from "./requests.ts";

export const defaultStorageClass: AdmissionPlugin = {
  name: "DefaultStorageClass",
  mutate(request, context) {
    if (!creates(request, PersistentVolumeClaim)) return;
    const { spec } = request.object;
    if (!spec || classNameOf(request.object) !== undefined) return;
    const name = defaultAmong(context.table(StorageClass).all(), DEFAULT_CLASS_MARKS);
    if (name) spec.storageClassName = name;
  },
};

export const defaultIngressClass: AdmissionPlugin = {
  name: "DefaultIngressClass",
  mutate(request, context) {
    if (!creates(request, Ingress)) return;
    const { metadata, spec } = request.object;
    if (!spec || spec.ingressClassName !== undefined || metadata.annotations?.[INGRESS_CLASS_ANNOTATION] !== undefined)
      return;
    const name = defaultAmong(context.table(IngressClass).all(), ["ingressclass.kubernetes.io/is-default-class"]);
    if (name) spec.ingressClassName = name;
  },
};
