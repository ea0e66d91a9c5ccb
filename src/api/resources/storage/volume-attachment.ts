import type { Field } from "../../../model/field.ts";
import { PersistentVolume } from "../../../model/generated/core-v1.ts";
import { VolumeAttachment, type VolumeAttachmentSource } from "../../../model/generated/storage-v1.ts";
import { dnsSubdomain } from "../../../model/names.ts";
import { conflict } from "../../../model/status.ts";
import { isOwnDriver } from "../../../model/storage.ts";
import type { Index } from "../../../model/table.ts";
import { type ApiContext, perServer } from "../../context.ts";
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

const byVolume: Index<VolumeAttachment> = ({ spec }) => [spec.source.persistentVolumeName ?? ""];

/** The volumes for which an attachment is being stored. */
const beingAttached = perServer(() => new Set<string>());

/** A controller whose view is stale may not know of the first attachment, so it is the API that refuses a second. */
function reserveSoleRight({ metadata, spec }: VolumeAttachment, context: ApiContext): (() => void) | undefined {
  const name = spec.source.persistentVolumeName ?? "";
  const modes = context.table(PersistentVolume).get(name)?.spec.accessModes;
  if (!isOwnDriver(spec.attacher) || !modes || modes.some((mode) => mode.endsWith("Many"))) return undefined;
  const other = context
    .table(VolumeAttachment)
    .lookup(byVolume, name)
    .find((each) => each.metadata.name !== metadata.name);
  const pending = beingAttached(context);
  if (other || pending.has(name)) {
    const holder = other ? `node ${other.spec.nodeName}` : "a node";
    throw conflict(VolumeAttachment, metadata.name, `volume ${name} is for one node at a time, and ${holder} has it`);
  }
  pending.add(name);
  return () => pending.delete(name);
}

export const volumeAttachmentKind: Kind<VolumeAttachment> = {
  resource: VolumeAttachment,
  warnings: ({ spec }, old) =>
    old || isOwnDriver(spec.attacher) ? [] : ["spec.attacher: Underway attaches only its own drivers' volumes"],
  needsResourceVersion: true,
  reserve: (attachment, old, { context }) => (old ? undefined : reserveSoleRight(attachment, context)),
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
