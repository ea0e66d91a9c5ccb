import type { Field } from "../../../model/field.ts";
import {
  DeviceClass,
  ResourceSlice,
  type Device,
  type DeviceAttribute,
  type ResourceSliceSpec,
} from "../../../model/generated/resource-v1.ts";
import { dnsLabel, dnsSubdomain } from "../../../model/names.ts";
import type { Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { validateNodeSelector } from "../core/pod/placement.ts";
import { validateDriver } from "../core/pod/volumes.ts";
import { eachUpTo, must, optional, positive, setFields, uniqueness } from "../rules.ts";
import {
  compileSelectors,
  MAX_ITEMS,
  validateAttributeName,
  validateConfiguration,
  validatePoolName,
  validateSelectors,
} from "./rules.ts";

const MAX_DEVICES = 128;
const MAX_VALUE_BYTES = 64;

export const deviceClassKind: Kind<DeviceClass> = {
  resource: DeviceClass,
  prepare({ spec }) {
    delete spec.extendedResourceName; // Its feature gate is off.
  },
  async validate({ spec }, at) {
    validateSelectors(spec.selectors, at.child("spec", "selectors"));
    await compileSelectors(spec.selectors, at.child("spec", "selectors"));
    eachUpTo(MAX_ITEMS, spec.config, at.child("spec", "config"), validateConfiguration);
  },
  generationOf: ({ spec }) => spec,
  deletion: { answersWithObject: true },
  columns: [ageColumn],
};

const semanticVersion = must<string>(
  (text) => /^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[\da-z-]+(\.[\da-z-]+)*)?(\+[\da-z-]+(\.[\da-z-]+)*)?$/i.test(text),
  "must be a string compatible with semver.org spec 2.0.0",
);

function validateAttribute(attribute: DeviceAttribute, at: Field): void {
  const given = setFields(attribute, ["bool", "int", "string", "version"]);
  if (given.length === 0) at.required("exactly one value must be specified");
  if (given.length > 1) at.invalid(attribute, "exactly one value must be specified");
  optional(at.child("version"), attribute.version, semanticVersion);
  for (const name of ["string", "version"] as const)
    if ((attribute[name]?.length ?? 0) > MAX_VALUE_BYTES) at.child(name).tooLong(MAX_VALUE_BYTES);
}

function validateDevice({ name, attributes = {}, capacity = {} }: Device, at: Field): void {
  at.child("name").check(name, dnsLabel);
  const total = Object.keys(attributes).length + Object.keys(capacity).length;
  if (total > MAX_ITEMS)
    at.invalid(total, `the total number of attributes and capacities must not exceed ${MAX_ITEMS}`);
  for (const [key, attribute] of Object.entries(attributes)) {
    validateAttributeName(key, at.child("attributes").index(key));
    validateAttribute(attribute, at.child("attributes").index(key));
  }
  for (const key of Object.keys(capacity)) validateAttributeName(key, at.child("capacity").index(key));
}

function validateReach(spec: ResourceSliceSpec, at: Field): void {
  const { nodeName, nodeSelector, allNodes } = spec;
  optional(at.child("nodeName"), nodeName, dnsSubdomain);
  if (allNodes === false) at.child("allNodes").invalid(false, "must be either unset or set to true");
  if (nodeSelector) {
    const { nodeSelectorTerms: terms = [] } = nodeSelector;
    validateNodeSelector({ nodeSelectorTerms: terms }, at.child("nodeSelector"));
    if (terms.length !== 1)
      at.child("nodeSelector", "nodeSelectorTerms").invalid(terms, "must have exactly one node selector term");
  }
  const given = (["nodeName", "nodeSelector", "allNodes"] as const).filter((name) => spec[name]);
  const rule = "exactly one of `nodeName`, `nodeSelector` or `allNodes` is required";
  if (given.length === 0) at.required(rule);
  if (given.length > 1) at.invalid(given, rule);
}

export const resourceSliceKind: Kind<ResourceSlice> = {
  resource: ResourceSlice,
  // The feature gates of all other fields are off.
  prepare({ spec }) {
    delete spec.perDeviceNodeSelection;
    delete spec.sharedCounters;
    spec.devices &&= spec.devices.map(({ name, attributes, capacity }) => ({ name, attributes, capacity }));
    for (const { capacity = {} } of spec.devices ?? [])
      for (const amount of Object.values(capacity)) delete amount.requestPolicy;
  },
  validate({ spec }, root, old) {
    const at = root.child("spec");
    const { pool } = spec;
    validateDriver(spec.driver, at.child("driver"));
    validatePoolName(pool.name, at.child("pool", "name"));
    at.child("pool", "resourceSliceCount").check(pool.resourceSliceCount, positive);
    at.child("pool", "generation").nonNegative(pool.generation);
    validateReach(spec, at);
    const unique = uniqueness();
    eachUpTo(MAX_DEVICES, spec.devices, at.child("devices"), (device, field) => {
      validateDevice(device, field);
      unique(field.child("name"), device.name);
    });
    if (!old) return;
    at.child("pool", "name").immutable(pool.name, old.spec.pool.name);
    at.child("driver").immutable(spec.driver, old.spec.driver);
    at.child("nodeName").immutable(spec.nodeName, old.spec.nodeName);
  },
  generationOf: ({ spec }) => spec,
  deletion: { answersWithObject: true },
  columns: [
    { name: "Node", cell: ({ spec }) => spec.nodeName ?? "" },
    { name: "Driver", cell: ({ spec }) => spec.driver },
    { name: "Pool", cell: ({ spec }) => spec.pool.name },
    ageColumn,
  ],
  fields: { "spec.nodeName": ({ spec }) => spec.nodeName, "spec.driver": ({ spec }) => spec.driver },
};
