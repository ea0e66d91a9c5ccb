import { PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { StorageClass } from "../../model/generated/storage-v1.ts";
import { compareQuantities } from "../../model/quantity.ts";
import { classNameOf } from "../../model/storage.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { refusal, writes } from "./requests.ts";

export const claimResize: AdmissionPlugin = {
  name: "PersistentVolumeClaimResize",
  validate(request, context) {
    if (!writes(request, PersistentVolumeClaim) || !request.oldObject) return;
    const [size, oldSize] = [request.object, request.oldObject].map(
      ({ spec }) => spec.resources?.requests?.["storage"],
    );
    if (compareQuantities(size, oldSize) <= 0) return;
    if (context.table(StorageClass).get(classNameOf(request.object) ?? "")?.allowVolumeExpansion) return;
    throw refusal(
      request,
      "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize",
    );
  },
};
