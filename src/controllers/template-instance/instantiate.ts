// Creates a TemplateInstance's objects. Every read and write of them is made as its requester.
import { type Client, pathOf } from "../../client/client.ts";
import { actingAs } from "../../client/impersonation.ts";
import type { ServedResource } from "../../client/discovery.ts";
import { withCondition } from "../../model/conditions.ts";
import { SubjectAccessReview } from "../../model/generated/authorization-v1.ts";
import { Secret } from "../../model/generated/core-v1.ts";
import {
  type Template,
  TemplateInstance,
  type TemplateInstanceObject,
} from "../../model/generated/openshift-template-v1.ts";
import { asText } from "../../model/json.ts";
import { type KubeObject, parseApiVersion, qualifiedName, referenceTo, type Resource } from "../../model/object.ts";
import { badRequest, isStatus, StatusError } from "../../model/status.ts";
import { INSTANCE_OWNER } from "../../model/templates/instances.ts";
import { processTemplate, withLabels } from "../../model/templates/process.ts";
import type { StepContext } from "../../reconcile/controller.ts";

export const INSTANTIATE_FAILURE = "InstantiateFailure";

export interface Instantiation {
  readonly kinds: readonly ServedResource[];
  readonly nowMs: number;
}

interface Planned {
  readonly resource: Resource;
  readonly namespace?: string;
  readonly object: KubeObject;
}

/** Where objects of this kind are stored, in the version named. */
export function resourceFor(
  { apiVersion = "", kind }: { apiVersion?: string; kind?: string },
  kinds: readonly ServedResource[],
): ServedResource | undefined {
  const { group, version } = parseApiVersion(asText(apiVersion));
  const found = kinds.findLast((served) => served.group === group && served.kind === kind);
  return found && (found.version === version ? found : { ...found, version });
}

export async function instantiate(
  { kinds, nowMs }: Instantiation,
  { subject, client }: StepContext<TemplateInstance>,
): Promise<void> {
  const instance = await client.get(TemplateInstance, subject.metadata);
  // The decision may not have seen the status that the last try wrote.
  if (instance.metadata.resourceVersion !== subject.metadata.resourceVersion) return;
  const send = actingAs(instance.spec.requester ?? {}, client);
  const objects: TemplateInstanceObject[] = [];
  let outcome = { type: "Ready", status: "False", reason: "Waiting", message: "Its objects are created" };
  try {
    const plan = planOf(instance, await withSecretValues(instance, send), kinds);
    await Promise.all(plan.map((planned) => requireRight(instance, planned, client)));
    for (const planned of plan) objects.push({ ref: referenceTo(await createOnce(planned, send)) });
  } catch (error) {
    if (!(error instanceof StatusError) || error.status.code >= 500 || error.status.code === 429) throw error;
    outcome = { type: INSTANTIATE_FAILURE, status: "True", reason: "Failed", message: error.message };
  }
  const status = { objects, conditions: withCondition([], outcome, nowMs) };
  await client.patch(TemplateInstance, instance.metadata, { status }, { subresource: "status" });
}

async function withSecretValues({ metadata, spec }: TemplateInstance, send: Client["request"]): Promise<Template> {
  if (!spec.secret) return spec.template;
  const path = pathOf(Secret, { namespace: metadata.namespace, name: spec.secret.name });
  const values = new Map(Object.entries((await send<Secret>({ method: "GET", path })).data ?? {}));
  const parameters = spec.template.parameters?.map((parameter) => {
    const value = values.get(parameter.name);
    return value === undefined ? parameter : { ...parameter, value: Buffer.from(value, "base64").toString() };
  });
  return { ...spec.template, parameters };
}

function planOf({ metadata }: TemplateInstance, template: Template, kinds: readonly ServedResource[]): Planned[] {
  return processTemplate(template).objects.map((processed) => {
    const object = withLabels(processed, { [INSTANCE_OWNER]: metadata.uid }) as unknown as KubeObject;
    const resource = resourceFor(object, kinds);
    if (!resource) throw badRequest(`the server has no kind ${object.kind} in version ${object.apiVersion}`);
    const namespace = resource.namespaced ? object.metadata.namespace || metadata.namespace : undefined;
    return { resource, namespace, object };
  });
}

/** Asked of all objects before the first is made, so that a missing right leaves nothing half built. */
async function requireRight(
  { spec }: TemplateInstance,
  { resource, namespace }: Planned,
  client: Client,
): Promise<void> {
  const { username, ...user } = spec.requester ?? {};
  const resourceAttributes = { verb: "create", group: resource.group, resource: resource.plural, namespace };
  const review = { metadata: {}, spec: { ...user, user: username, resourceAttributes } };
  if ((await client.create(SubjectAccessReview, review)).status?.allowed) return;
  const where = namespace ? `in the namespace "${namespace}"` : "at the cluster scope";
  throw badRequest(`User "${username}" cannot create ${qualifiedName(resource)} ${where}`);
}

/** An object that an interrupted try has left counts as made. */
async function createOnce({ resource, namespace, object }: Planned, send: Client["request"]): Promise<KubeObject> {
  try {
    return await send({ method: "POST", path: pathOf(resource, { namespace }), body: object });
  } catch (error) {
    if (!isStatus(error, "AlreadyExists")) throw error;
    const { name, labels } = object.metadata;
    const existing = await send<KubeObject>({ method: "GET", path: pathOf(resource, { namespace, name }) });
    if (existing.metadata.labels?.[INSTANCE_OWNER] !== labels?.[INSTANCE_OWNER]) throw error;
    return existing;
  }
}
