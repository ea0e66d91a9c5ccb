// Assigning a pod to a node: through the pod's `binding`, or the older `bindings` resource.
import { withCondition } from "../../../../model/conditions.ts";
import { Field, invalid } from "../../../../model/field.ts";
import { Pod, type Binding } from "../../../../model/generated/core-v1.ts";
import type { Status } from "../../../../model/generated/meta-v1.ts";
import { isBeingDeleted, type Resource } from "../../../../model/object.ts";
import { badRequest, conflict, SUCCESS } from "../../../../model/status.ts";
import type { ActionSubresource, Call, Kind } from "../../../kind.ts";
import { required } from "../../rules.ts";

const bindings: Resource<Binding> = { group: "", version: "v1", kind: "Binding", plural: "bindings", namespaced: true };

export const CREATED: Status = { ...SUCCESS, code: 201 };

function obstacleTo({ metadata: { uid, resourceVersion } }: Binding, pod: Pod): string | undefined {
  const { metadata, spec } = pod;
  if (uid && uid !== metadata.uid)
    return `Precondition failed: UID in precondition: ${uid}, UID in object meta: ${metadata.uid}`;
  if (resourceVersion && resourceVersion !== metadata.resourceVersion) return `pod ${metadata.name} has been modified`;
  if (isBeingDeleted(pod)) return `pod ${metadata.name} is being deleted, cannot be assigned to a host`;
  if (spec.nodeName) return `pod ${metadata.name} is already assigned to node "${spec.nodeName}"`;
  return spec.schedulingGates && `pod ${metadata.name} has non-empty .spec.schedulingGates`;
}

async function bind(binding: Binding, { context, namespace, dryRun }: Call): Promise<Status> {
  const { name, annotations } = binding.metadata;
  const at = new Field("target");
  at.child("kind").oneOf(binding.target.kind, ["Node"]);
  required(at.child("name"), binding.target.name);
  if (at.errors.length > 0) throw invalid(bindings, name, at.errors);

  if (!name) throw badRequest("a Binding needs the name of its pod");

  const assign = (pod: Pod): void => {
    const obstacle = obstacleTo(binding, pod);
    if (obstacle) throw conflict({ group: "", plural: "pods/binding" }, name, obstacle);
    pod.spec.nodeName = binding.target.name;
    if (annotations) pod.metadata.annotations = { ...pod.metadata.annotations, ...annotations };
    const scheduled = { type: "PodScheduled", status: "True" };
    pod.status = { ...pod.status, conditions: withCondition(pod.status?.conditions, scheduled, context.clock.nowMs()) };
  };
  await context.change(Pod, { namespace, name }, assign, dryRun);
  return CREATED;
}

export const podBinding: ActionSubresource<Pod> = {
  type: "action",
  body: bindings,
  run(body, pod, call) {
    if (body.metadata.name !== pod.metadata.name) throw badRequest("name in URL does not match name in Binding object");
    return bind(body as Binding, call);
  },
};

export const bindingKind: Kind<Binding> = { resource: bindings, verbs: ["create"], computed: { answer: bind } };
