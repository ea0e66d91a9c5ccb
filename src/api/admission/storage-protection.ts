import { PersistentVolume, PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { VolumeAttributesClass } from "../../model/generated/storage-v1.ts";
import type { Resource } from "../../model/object.ts";
import { ATTRIBUTES_CLASS_PROTECTION, CLAIM_PROTECTION, VOLUME_PROTECTION } from "../../model/storage-protection.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { creates } from "./requests.ts";

const FINALIZERS: readonly (readonly [Resource, string])[] = [
  [PersistentVolumeClaim, CLAIM_PROTECTION],
  [PersistentVolume, VOLUME_PROTECTION],
  [VolumeAttributesClass, ATTRIBUTES_CLASS_PROTECTION],
];

export const storageProtection: AdmissionPlugin = {
  name: "StorageObjectInUseProtection",
  mutate(request) {
    for (const [resource, finalizer] of FINALIZERS) {
      if (creates(request, resource) && !request.object.metadata.finalizers?.includes(finalizer))
        (request.object.metadata.finalizers ??= []).push(finalizer);
    }
  },
};
