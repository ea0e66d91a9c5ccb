import { DELETION_CAUSE_HEADER, type DeletionCause } from "../../model/deletion.ts";
import { Field, invalid } from "../../model/field.ts";
import type { DeleteOptions } from "../../model/generated/meta-v1.ts";
import { normalize } from "../../model/normalize.ts";
import type { Schema } from "../../model/schema.ts";
import { badRequest } from "../../model/status.ts";
import { header, type ApiRequest } from "../exchange.ts";
import { isTrue } from "../route.ts";
import { readBody } from "./body.ts";
import { checkDryRun } from "./operation.ts";
import { integerParameter } from "./selection.ts";

const OPTIONS: Schema = { ref: "io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions" };

/** From the body, or from the query if there is none. */
export async function readDeleteOptions(request: ApiRequest): Promise<DeleteOptions> {
  const { query } = request;
  const sent = (await readBody(request)).value ?? {
    gracePeriodSeconds: integerParameter(query, "gracePeriodSeconds"),
    propagationPolicy: query.get("propagationPolicy"),
    orphanDependents: query.has("orphanDependents") ? isTrue(query.get("orphanDependents")) : undefined,
    dryRun: query.getAll("dryRun"),
  };
  const options = normalize(sent, OPTIONS).value as DeleteOptions;
  const at = new Field();
  const policy = at.child("propagationPolicy");
  if (options.orphanDependents !== undefined && options.propagationPolicy !== undefined) {
    policy.invalid(options.propagationPolicy, "orphanDependents and deletionPropagation cannot be both set");
  }
  policy.oneOf(options.propagationPolicy, ["Foreground", "Background", "Orphan"]);
  checkDryRun(options.dryRun, at);
  if (at.errors.length > 0) throw invalid({ group: "meta.k8s.io", kind: "DeleteOptions" }, "", at.errors);
  return options;
}

const TEXT: Schema = { type: "string", presence: "always" };
const CAUSE: Schema = {
  type: "object",
  properties: { reason: TEXT, message: TEXT, causedBy: { ref: "io.k8s.api.core.v1.ObjectReference" } },
};

/** The cause that the request names. It is the asker's own word, and the record says who that was. */
export function statedCause(request: ApiRequest): DeletionCause | undefined {
  const stated = header(request, DELETION_CAUSE_HEADER);
  if (stated === undefined) return undefined;
  try {
    return normalize(JSON.parse(decodeURIComponent(stated)), CAUSE).value as DeletionCause;
  } catch {
    throw badRequest(`the ${DELETION_CAUSE_HEADER} header must be URI-encoded JSON with a reason and a message`);
  }
}

/** ` with kubectl/v1.34.3`, or nothing if the client gave no name. */
export function withProgramOf(request: ApiRequest): string {
  const program = header(request, "user-agent")?.split(" ")[0]?.slice(0, 100);
  return program ? ` with ${program}` : "";
}

export function causeOf(request: ApiRequest): DeletionCause {
  return statedCause(request) ?? { reason: "Requested", message: `Deleted through the API${withProgramOf(request)}.` };
}

export function causeOfCollection(request: ApiRequest): DeletionCause {
  const selectors = ["labelSelector", "fieldSelector"].flatMap((name) => request.query.get(name) || []);
  const others = selectors.length > 0 ? `all that matched ${selectors.join(",").slice(0, 500)}` : "all of its kind";
  const message = `Deleted through the API${withProgramOf(request)}, together with ${others}.`;
  return statedCause(request) ?? { reason: "Requested", message };
}
