// The kinds of storage that both a pod's volumes and PersistentVolumes can name.
import type { Field } from "../../../model/field.ts";
import type { PersistentVolumeSpec, Volume } from "../../../model/generated/core-v1.ts";
import type { JsonObject } from "../../../model/json.ts";
import { dnsLabel } from "../../../model/names.ts";
import { between, must, optional, required, withoutBacksteps, type Rule } from "../rules.ts";

type Sources = Omit<Volume, "name"> | PersistentVolumeSpec;
export type SharedSource = Exclude<keyof Sources, "csi">;

interface SourceRules {
  readonly required?: readonly string[];
  readonly defaults?: Readonly<JsonObject>;
  readonly choices?: Readonly<Record<string, readonly string[]>>;
  readonly rules?: Readonly<Record<string, Rule<never>>>;
}

const partition = between(0, 255);

const SOURCES: Readonly<Record<SharedSource, SourceRules>> = {
  hostPath: {
    required: ["path"],
    defaults: { type: "" },
    choices: {
      type: ["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"],
    },
    rules: { path: withoutBacksteps },
  },
  gcePersistentDisk: { required: ["pdName"], rules: { partition } },
  awsElasticBlockStore: { required: ["volumeID"], rules: { partition } },
  nfs: {
    required: ["server", "path"],
    rules: { path: must<string>((path) => path.startsWith("/"), "must be an absolute path") },
  },
  iscsi: {
    required: ["targetPortal", "iqn"],
    defaults: { iscsiInterface: "default" },
    rules: {
      lun: between(0, 255),
      iqn: must<string>((name) => /^(iqn|eui|naa|$)/.test(name), "must start with iqn, eui or naa"),
    },
  },
  glusterfs: { required: ["endpoints", "path"] },
  flocker: { rules: { datasetName: must<string>((name) => !name.includes("/"), "must not contain '/'") } },
  rbd: { required: ["monitors", "image"], defaults: { pool: "rbd", user: "admin", keyring: "/etc/ceph/keyring" } },
  cinder: { required: ["volumeID"] },
  cephfs: { required: ["monitors"] },
  quobyte: {
    required: ["registry", "volume"],
    rules: {
      registry: must<string>(
        (list) => list === "" || list.split(",").every((one) => one.includes(":")),
        "must be host:port pairs, separated by commas",
      ),
    },
  },
  fc: {},
  flexVolume: { required: ["driver"] },
  azureFile: { required: ["secretName", "shareName"] },
  vsphereVolume: { required: ["volumePath"] },
  photonPersistentDisk: { required: ["pdID"] },
  portworxVolume: { required: ["volumeID"] },
  azureDisk: {
    required: ["diskName", "diskURI"],
    defaults: { cachingMode: "ReadWrite", kind: "Shared", fsType: "ext4", readOnly: false },
    choices: { cachingMode: ["None", "ReadOnly", "ReadWrite"], kind: ["Dedicated", "Managed", "Shared"] },
  },
  storageos: { required: ["volumeName"], rules: { volumeName: dnsLabel, volumeNamespace: dnsLabel } },
  scaleIO: {
    required: ["gateway", "system", "volumeName"],
    defaults: { storageMode: "ThinProvisioned", fsType: "xfs" },
  },
};

export const SHARED_SOURCES = Object.keys(SOURCES) as SharedSource[];

export function isSharedSource(type: string): type is SharedSource {
  return Object.hasOwn(SOURCES, type);
}

export function defaultSharedSources(sources: Sources): void {
  for (const type of SHARED_SOURCES) {
    const source = sources[type] as JsonObject | undefined;
    if (!source) continue;
    for (const [name, value] of Object.entries(SOURCES[type].defaults ?? {})) source[name] ??= value;
  }
}

/** `at` is the object that holds the source. */
export function validateSharedSource(sources: Sources, type: SharedSource, at: Field): void {
  const { required: names = [], choices = {}, rules = {} } = SOURCES[type];
  const source = sources[type] as JsonObject;
  const field = at.child(type === "gcePersistentDisk" ? "persistentDisk" : type);
  for (const name of names) required(field.child(name), source[name]);
  for (const [name, supported] of Object.entries(choices)) field.child(name).oneOf(source[name], supported);
  for (const [name, rule] of Object.entries(rules)) optional(field.child(name), source[name] as never, rule);

  const { azureDisk, fc, flocker, iscsi } = sources;
  const start = azureDisk?.kind === "Managed" ? "/subscriptions/" : "https://";
  if (type === "azureDisk" && azureDisk?.diskURI && !azureDisk.diskURI.startsWith(start))
    field.child("diskURI").unsupported(azureDisk.diskURI, [`${start}...`]);
  if (type === "fc" && !fc?.targetWWNs && !fc?.wwids) field.child("targetWWNs").required("or wwids");
  if (type === "fc" && fc?.targetWWNs) {
    if (fc.wwids) field.child("targetWWNs").invalid(fc.targetWWNs, "may not be specified with wwids");
    if (fc.lun === undefined) field.child("lun").required("with targetWWNs");
    optional(field.child("lun"), fc.lun, between(0, 255));
  }
  if (type === "flocker" && !flocker?.datasetName && !flocker?.datasetUUID)
    field.required("datasetName or datasetUUID");
  if (type === "flocker" && flocker?.datasetName && flocker.datasetUUID)
    field.invalid(flocker, "datasetName and datasetUUID can not be specified simultaneously");
  if (type === "iscsi" && (iscsi?.chapAuthDiscovery || iscsi?.chapAuthSession) && !iscsi.secretRef)
    field.child("secretRef").required("with CHAP");
}
