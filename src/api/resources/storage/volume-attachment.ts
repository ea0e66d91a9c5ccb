import type { Field } from "../../../model/field.ts";
import { VolumeAttachment, type VolumeAttachmentSource } from "../../../model/generated/storage-v1.ts";
import { dnsSubdomain } from "../../../model/names.ts";
import { isOwnDriver } from "../../../model/storage.ts";
import { ALL_METADATA, type Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { validateAccessModes } from "../core/claim-spec.ts";
import { validateSource } from "../core/persistent-volume.ts";
import { validateDriver } from "../core/pod/volumes.ts";
import { optional, required } from "../rules.ts";
import { bytesIn } from "./classes.ts";

const MAX_METADATA_BYTES = 256 * 1024;
const MAX_MESSAGE_BYTES = 1024;

function validateAttached(
  { persistentVolumeName: name, inlineVolumeSpec: inline }: VolumeAttachmentSource,
  at: Field,
): void {
  const rule = "must specify exactly one of inlineVolumeSpec and persistentVolumeName";
  if (name === undefined && !inline) return at.required(rule);
  if (name !== undefined && inline) return at.forbidden(rule);
  if (!inline) return required(at.child("persistentVolumeName"), name);
  const field = at.child("inlineVolumeSpec");
  validateSource(inline, field);
  validateAccessModes(inline.accessModes, field.child("accessModes"));
  if (!inline.csi) field.child("csi").required("has to be specified in the context of inline volumes");
  for (const member of ["claimRef", "capacity", "storageClassName", "nodeAffinity"] as const)
    if (inline[member]) field.child(member).forbidden("may not be specified in the context of inline volumes");
}

export const volumeAttachmentKind: Kind<VolumeAttachment> = {
  resource: VolumeAttachment,
  warnings: ({ spec }, old) =>
    old || isOwnDriver(spec.attacher) ? [] : ["spec.attacher: Underway attaches only its own drivers' volumes"],
  needsResourceVersion: true,
  validate({ spec }, root, old) {
    const at = root.child("spec");
    if (old) at.immutable(spec, old.spec);
    required(at.child("attacher"), spec.attacher);
    validateAttached(spec.source, at.child("source"));
    at.child("nodeName").check(spec.nodeName, dnsSubdomain);
    if (old) return;
    validateDriver(spec.attacher, at.child("attacher"));
    optional(at.child("source", "persistentVolumeName"), spec.source.persistentVolumeName, dnsSubdomain);
  },
  deletion: { answersWithObject: true },
  columns: [
    { name: "Attacher", cell: ({ spec }) => spec.attacher },
    { name: "PV", cell: ({ spec }) => spec.source.persistentVolumeName ?? "" },
    { name: "Node", cell: ({ spec }) => spec.nodeName },
    { name: "Attached", type: "boolean", cell: ({ status }) => status?.attached ?? false },
    ageColumn,
  ],
  subresources: {
    status: {
      type: "part",
      fixedMetadata: ALL_METADATA,
      merge({ status }, old) {
        for (const error of [status?.attachError, status?.detachError]) delete error?.errorCode; // Its feature gate is off.
        return { ...old, status };
      },
      validate({ status }, root) {
        const at = root.child("status");
        if (bytesIn(status?.attachmentMetadata) > MAX_METADATA_BYTES)
          at.child("attachmentMetadata").tooLong(MAX_METADATA_BYTES);
        for (const name of ["attachError", "detachError"] as const)
          if (Buffer.byteLength(status?.[name]?.message ?? "") > MAX_MESSAGE_BYTES)
            at.child(name, "message").tooLong(MAX_MESSAGE_BYTES);
      },
    },
  },
};
