import type { Field } from "../../../../model/field.ts";
import type {
  Container,
  DownwardAPIVolumeFile,
  KeyToPath,
  PersistentVolumeClaimTemplate,
  ProjectedVolumeSource,
  Volume,
  VolumeMount,
} from "../../../../model/generated/core-v1.ts";
import { dnsLabel, dnsSubdomain } from "../../../../model/names.ts";
import { compareQuantities } from "../../../../model/quantity.ts";
import { validateAnnotations, validateLabels } from "../../metadata.ts";
import {
  between,
  must,
  oneMemberOf,
  optional,
  passes,
  relativePath,
  required,
  requiredFields,
  setFields,
  withoutBacksteps,
  type Rule,
} from "../../rules.ts";
import { validateClaimSpec } from "../claim-spec.ts";
import { isSharedSource, validateSharedSource } from "../volume-sources.ts";
import { FILE_FIELDS, validateDivisor, validateFieldRef, validateResourceName } from "./environment.ts";

/** Of several in one volume, the first in this order is taken to be the one meant. */
export const VOLUME_TYPES = [
  "emptyDir",
  "hostPath",
  "gitRepo",
  "gcePersistentDisk",
  "awsElasticBlockStore",
  "secret",
  "nfs",
  "iscsi",
  "glusterfs",
  "flocker",
  "persistentVolumeClaim",
  "rbd",
  "cinder",
  "cephfs",
  "quobyte",
  "downwardAPI",
  "fc",
  "flexVolume",
  "configMap",
  "azureFile",
  "vsphereVolume",
  "photonPersistentDisk",
  "portworxVolume",
  "azureDisk",
  "storageos",
  "projected",
  "scaleIO",
  "csi",
  "ephemeral",
] as const;

const fileMode = must<number>(
  (mode) => mode >= 0 && mode <= 0o777,
  "must be a number between 0 and 0777 (octal), both inclusive",
);

/** Names that start with two dots are the node's, which swaps a volume's files through them. */
const filePath: Rule<string> = (path) => [
  ...relativePath(path),
  ...(/^\.\.[^/]/.test(path) ? ["must not start with '..'"] : []),
];

export function validateDriver(name: string = "", at: Field): void {
  if (!name) at.required();
  if (name.length > 63) at.tooLong(63);
  at.check(name, (text) => dnsSubdomain(text.toLowerCase()));
}

function validateKeyFile({ key, path, mode }: KeyToPath, at: Field): void {
  required(at.child("key"), key);
  required(at.child("path"), path, filePath);
  optional(at.child("mode"), mode, fileMode);
}

function validateFieldFile({ path, mode, fieldRef, resourceFieldRef }: DownwardAPIVolumeFile, at: Field): void {
  required(at.child("path"), path, filePath);
  optional(at.child("mode"), mode, fileMode);
  if (fieldRef) {
    validateFieldRef(fieldRef, at.child("fieldRef"), FILE_FIELDS);
    if (resourceFieldRef) at.invalid("resource", "fieldRef and resourceFieldRef can not be specified simultaneously");
  } else if (!resourceFieldRef) at.required("one of fieldRef and resourceFieldRef is required");
  else {
    const field = at.child("resourceFieldRef");
    if (resourceFieldRef.containerName) validateResourceName(resourceFieldRef, field);
    else field.child("containerName").required();
    validateDivisor(resourceFieldRef, field);
  }
}

function validateProjected({ sources }: ProjectedVolumeSource, at: Field): void {
  const paths = new Set<string>();
  const occupy = ({ path }: { path: string }): void => {
    if (path && paths.has(path)) at.invalid(path, "conflicting duplicate paths");
    paths.add(path);
  };
  at.child("sources").each(sources, (source, item) => {
    for (const type of setFields(source, ["secret", "configMap"])) {
      required(item.child(type, "name"), source[type]?.name);
      item.child(type, "items").each(source[type]?.items, validateKeyFile);
      source[type]?.items?.forEach(occupy);
    }
    for (const file of source.downwardAPI?.items ?? []) {
      validateFieldFile(file, item.child("downwardAPI"));
      occupy(file);
    }
    const token = source.serviceAccountToken;
    if (token) {
      optional(item.child("serviceAccountToken", "expirationSeconds"), token.expirationSeconds, between(600, 2 ** 32));
      required(at.child("path"), token.path, filePath);
    }
    if (Object.keys(source).length > 1) item.forbidden("may not specify more than 1 volume type per source");
  });
}

function validateClaimTemplate(template: PersistentVolumeClaimTemplate | undefined, at: Field): void {
  if (!template) return at.required();
  const { labels, annotations, ...others } = template.metadata ?? {};
  validateLabels(labels, at.child("metadata", "labels"));
  validateAnnotations(annotations, at.child("metadata", "annotations"));
  for (const name of Object.keys(others)) at.child("metadata", name).forbidden("cannot be set");
  validateClaimSpec(template.spec, at.child("spec"));
}

function validateSource(volume: Volume, at: Field): void {
  const type = oneMemberOf(at, volume, VOLUME_TYPES, "volume type");
  if (!type) return;
  if (isSharedSource(type)) return validateSharedSource(volume, type, at);
  const field = at.child(type);
  switch (type) {
    case "emptyDir":
      if (compareQuantities(volume.emptyDir?.sizeLimit, "0") < 0)
        field.child("sizeLimit").forbidden("may not be negative");
      return;
    case "gitRepo":
      required(field.child("repository"), volume.gitRepo?.repository);
      return optional(field.child("directory"), volume.gitRepo?.directory, relativePath);
    case "persistentVolumeClaim":
      return required(field.child("claimName"), volume.persistentVolumeClaim?.claimName);
    case "csi":
      if (volume.csi?.nodePublishSecretRef)
        required(field.child("nodePublishSecretRef", "name"), volume.csi.nodePublishSecretRef.name, dnsSubdomain);
      return validateDriver(volume.csi?.driver, field.child("driver"));
    case "ephemeral":
      return validateClaimTemplate(volume.ephemeral?.volumeClaimTemplate, field.child("volumeClaimTemplate"));
    case "secret":
      required(field.child("secretName"), volume.secret?.secretName);
      field.child("items").each(volume.secret?.items, validateKeyFile);
      break;
    case "configMap":
      required(field.child("name"), volume.configMap?.name);
      field.child("items").each(volume.configMap?.items, validateKeyFile);
      break;
    case "downwardAPI":
      for (const file of volume.downwardAPI?.items ?? []) validateFieldFile(file, field);
      break;
    case "projected":
      validateProjected(volume.projected ?? {}, field);
  }
  optional(field.child("defaultMode"), volume[type]?.defaultMode, fileMode);
}

/** Returns the valid volumes by name. */
export function validateVolumes(volumes: readonly Volume[] | undefined, at: Field): Map<string, Volume> {
  const valid = new Map<string, Volume>();
  at.each(volumes, (volume, item) => {
    const isValid = passes(item, () => {
      validateSource(volume, item);
      required(item.child("name"), volume.name, dnsLabel);
      if (valid.has(volume.name)) item.child("name").duplicate(volume.name);
    });
    if (isValid) valid.set(volume.name, volume);
  });
  return valid;
}

/** Upstream reports these on the list of mounts, with no index. */
function validateMountOptions(mount: VolumeMount, at: Field, isPrivileged: boolean): void {
  const { mountPropagation = "None", recursiveReadOnly } = mount;
  optional(at.child("subPath"), mount.subPath, relativePath);
  optional(at.child("subPathExpr"), mount.subPathExpr, relativePath);
  at.child("mountPropagation").oneOf(mountPropagation, ["Bidirectional", "HostToContainer", "None"]);
  if (mountPropagation === "Bidirectional" && !isPrivileged)
    at.child("mountPropagation").forbidden(
      "Bidirectional mount propagation is available only to privileged containers",
    );
  at.child("recursiveReadOnly").oneOf(recursiveReadOnly, ["Disabled", "Enabled", "IfPossible"]);
  const isRecursive = recursiveReadOnly === "Enabled" || recursiveReadOnly === "IfPossible";
  if (isRecursive && (!mount.readOnly || mountPropagation !== "None"))
    at.child("recursiveReadOnly").forbidden("may only be specified with readOnly, and without mountPropagation");
}

export function validateMounts(container: Container, at: Field, volumes: ReadonlyMap<string, Volume>): void {
  const { volumeMounts = [], volumeDevices = [] } = container;
  const mounts = at.child("volumeMounts");
  const paths = new Set<string>();
  mounts.each(volumeMounts, (mount, item) => {
    const { name, mountPath } = mount;
    requiredFields(item, mount, "name", "mountPath");
    if (!volumes.has(name)) item.child("name").notFound(name);
    if (paths.has(mountPath)) item.child("mountPath").invalid(mountPath, "must be unique");
    paths.add(mountPath);
    if (volumeDevices.some((device) => device.name === name))
      item.child("name").invalid(name, "must not already exist in volumeDevices");
    if (volumeDevices.some((device) => device.devicePath === mountPath))
      item.child("mountPath").invalid(mountPath, "must not already exist as a path in volumeDevices");
    if (mount.subPath && mount.subPathExpr)
      item.child("subPathExpr").invalid(mount.subPathExpr, "subPathExpr and subPath are mutually exclusive");
    validateMountOptions(mount, mounts, container.securityContext?.privileged ?? false);
  });

  at.child("volumeDevices").each(volumeDevices, (device, item, index) => {
    const { name, devicePath } = device;
    const volume = volumes.get(name);
    required(item.child("name"), name);
    required(item.child("devicePath"), devicePath, withoutBacksteps);
    for (const key of ["name", "devicePath"] as const) {
      if (volumeDevices.findIndex((other) => other[key] === device[key]) < index)
        item.child(key).invalid(device[key], "must be unique");
    }
    if (!volume) item.child("name").notFound(name);
    else if (!volume.persistentVolumeClaim && !volume.ephemeral)
      item
        .child("name")
        .invalid(name, "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode");
    if (volumeMounts.some((mount) => mount.name === name))
      item.child("name").invalid(name, "must not already exist in volumeMounts");
    if (paths.has(devicePath))
      item.child("devicePath").invalid(devicePath, "must not already exist as a path in volumeMounts");
  });
}
