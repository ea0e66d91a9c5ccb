import { Namespace } from "../../model/generated/core-v1.ts";
import { getOwn, type JsonObject } from "../../model/json.ts";
import type { KubeObject, Resource } from "../../model/object.ts";
import type { ApiContext } from "../context.ts";
import { kindOfSubresource } from "../discovery.ts";
import { kindKey } from "../kind.ts";
import { userInfoOf } from "../user.ts";
import type { AdmissionRequest } from "./admission.ts";
import { convertObject } from "./matching.ts";
import { isAbout } from "./requests.ts";

/** The `request` of an AdmissionReview, without its `uid`. CEL expressions see the same. */
export interface ReviewedRequest extends JsonObject {
  readonly object: KubeObject | null;
  readonly oldObject: KubeObject | null;
}

/** A request as it is shown to a webhook or a policy that matched it by the resource `as`. */
export async function reviewedRequest(
  request: AdmissionRequest,
  as: Resource,
  context: ApiContext,
): Promise<ReviewedRequest> {
  const { resource, subresource, name, operation } = request;
  const declared = subresource && getOwn(context.kinds.get(kindKey(resource))?.subresources, subresource);
  const kindOf = ({ group, version, kind }: Resource): object =>
    declared ? kindOfSubresource(declared, { group, version, kind }) : { group, version, kind };
  const resourceOf = ({ group, version, plural }: Resource): object => ({ group, version, resource: plural });
  return {
    kind: kindOf(as),
    resource: resourceOf(as),
    subResource: subresource,
    requestKind: kindOf(resource),
    requestResource: resourceOf(resource),
    requestSubResource: subresource,
    name: name || undefined,
    namespace: (isAbout(request, Namespace) ? name : request.namespace) || undefined,
    operation,
    userInfo: userInfoOf(request.user),
    object: (await convertObject(request.object, resource, as, context)) ?? null,
    oldObject: (await convertObject(request.oldObject, resource, as, context)) ?? null,
    dryRun: request.dryRun,
    options: operation === "CONNECT" ? null : request.options,
  };
}
