import type { Field } from "../../../../model/field.ts";
import type { Container, EphemeralContainer, PodSpec, Volume } from "../../../../model/generated/core-v1.ts";
import { equal } from "../../../../model/json.ts";
import { dnsLabel, portName, portNumber } from "../../../../model/names.ts";
import { isSidecar } from "../../../../model/pod.ts";
import { optional, PROTOCOLS, required, requiredChoice, setFields, uniqueness } from "../../rules.ts";
import { validateRequirements } from "../resource-lists.ts";
import { PROBES } from "./defaults.ts";
import { validateEnvironment } from "./environment.ts";
import { validateProbesAndHooks } from "./probes.ts";
import { validateContainerSecurity, validateForSystem } from "./security.ts";
import { validateMounts } from "./volumes.ts";

export const CONTAINER_LISTS = ["initContainers", "containers", "ephemeralContainers"] as const;

/** Visits every container of a pod, with its place. */
export function eachContainer(spec: PodSpec, at: Field, visit: (container: Container, at: Field) => void): void {
  for (const list of CONTAINER_LISTS) at.child(list).each<Container>(spec[list], visit);
}

function validatePorts({ ports }: Container, at: Field): void {
  const unique = uniqueness();
  at.each(ports, ({ name, containerPort, hostPort, protocol }, port) => {
    optional(port.child("name"), name, portName);
    if (name) unique(port.child("name"), name);
    required(port.child("containerPort"), containerPort, portNumber);
    optional(port.child("hostPort"), hostPort, portNumber);
    port.child("protocol").oneOf(protocol, PROTOCOLS);
  });
}

/** The containers run at the same time, so no two may want the same port of the host. */
function validateHostPorts(containers: readonly Container[], at: Field): void {
  const unique = uniqueness();
  at.each(containers, ({ ports }, container) =>
    container.child("ports").each(ports, ({ protocol, hostIP = "", hostPort }, port) => {
      if (hostPort) unique(port.child("hostPort"), `${hostIP}/${protocol}/${hostPort}`);
    }),
  );
}

function validateResizePolicy({ resizePolicy = [] }: Container, at: Field, pod: PodSpec): void {
  const unique = uniqueness();
  at.each(resizePolicy, ({ resourceName, restartPolicy }, item) => {
    unique(item, resourceName);
    requiredChoice(at, resourceName, ["cpu", "memory"]);
    requiredChoice(at, restartPolicy, ["NotRequired", "RestartContainer"]);
    if (pod.restartPolicy === "Never" && restartPolicy !== "NotRequired")
      at.invalid(restartPolicy, "must be 'NotRequired' when `restartPolicy` is 'Never'");
  });
}

function validateResources({ resources = {} }: Container, at: Field, pod: PodSpec): void {
  validateRequirements(resources, at);
  const unique = uniqueness();
  at.child("claims").each(resources.claims, (claim, item) => {
    if (!claim.name) return item.required();
    unique(item, claim);
    optional(item.child("request"), claim.request, dnsLabel);
    if (!pod.resourceClaims?.some(({ name }) => name === claim.name)) item.notFound(claim.name);
  });
}

function validateCommon(container: Container, at: Field, pod: PodSpec, volumes: ReadonlyMap<string, Volume>): void {
  required(at.child("name"), container.name, dnsLabel);
  required(at.child("image"), container.image);
  at.child("terminationMessagePolicy").oneOf(container.terminationMessagePolicy, ["File", "FallbackToLogsOnError"]);
  at.child("imagePullPolicy").oneOf(container.imagePullPolicy, ["Always", "IfNotPresent", "Never"]);
  validatePorts(container, at.child("ports"));
  validateEnvironment(container, at);
  validateMounts(container, at, volumes);
  if (container.volumeDevices && pod.hostUsers === false)
    at.child("volumeDevices").forbidden("when `hostUsers` is false");
  validateResources(container, at.child("resources"), pod);
  validateResizePolicy(container, at.child("resizePolicy"), pod);
  validateContainerSecurity(container.securityContext, at.child("securityContext"), pod);
  validateForSystem(pod, container.securityContext, at.child("securityContext"));
}

function validateInit(container: Container, at: Field, graceSeconds: number): void {
  if (isSidecar(container)) return validateProbesAndHooks(container, at, graceSeconds);
  for (const name of setFields(container, ["lifecycle", ...PROBES]))
    at.child(name).forbidden("may not be set for init containers without restartPolicy=Always");
}

function validateEphemeral(container: EphemeralContainer, at: Field, pod: PodSpec): void {
  const { targetContainerName: target } = container;
  if (target && ![...pod.containers, ...(pod.initContainers ?? [])].some(({ name }) => name === target))
    at.child("targetContainerName").notFound(target);
  const refuse = (field: Field): void => field.forbidden("cannot be set for an Ephemeral Container");
  for (const name of setFields(container, ["ports", "resizePolicy", "lifecycle", ...PROBES])) refuse(at.child(name));
  if (!equal(container.resources ?? {}, {})) refuse(at.child("resources"));
  at.child("volumeMounts").each(container.volumeMounts, (mount, item) => {
    for (const name of setFields(mount, ["subPath", "subPathExpr"])) refuse(item.child(name));
  });
}

export function validateContainers(pod: PodSpec, at: Field, volumes: ReadonlyMap<string, Volume>): void {
  const graceSeconds = pod.terminationGracePeriodSeconds ?? 0;
  const unique = uniqueness();
  const validate = (container: Container, item: Field): void => {
    validateCommon(container, item, pod, volumes);
    unique(item.child("name"), container.name);
  };

  required(at.child("containers"), pod.containers);
  at.child("containers").each(pod.containers, (container, item) => {
    validate(container, item);
    validateProbesAndHooks(container, item, graceSeconds);
    item.child("ports").each(container.ports, ({ hostPort, containerPort }, port) => {
      if (pod.hostNetwork && hostPort && hostPort !== containerPort)
        port.child("hostPort").invalid(hostPort, "must match `containerPort` when `hostNetwork` is true");
    });
  });
  validateHostPorts(pod.containers, at.child("containers"));
  at.child("initContainers").each(pod.initContainers, (container, item) => {
    validate(container, item);
    validateInit(container, item, graceSeconds);
    validateHostPorts([container], at.child("initContainers"));
  });
  at.child("ephemeralContainers").each(pod.ephemeralContainers, (container, item) => {
    validate(container, item);
    validateEphemeral(container, item, pod);
  });
}
