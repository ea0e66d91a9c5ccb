import { ControllerRevision } from "../../../model/generated/apps-v1.ts";
import { isJsonObject } from "../../../model/json.ts";
import { controllerOf, parseApiVersion } from "../../../model/object.ts";
import type { Kind } from "../../kind.ts";
import { count, NONE } from "../cells.ts";
import { ageColumn } from "../columns.ts";

function controllerCell(revision: ControllerRevision): string {
  const owner = controllerOf(revision);
  if (!owner) return NONE;
  const { group } = parseApiVersion(owner.apiVersion);
  return `${owner.kind.toLowerCase()}${group ? `.${group}` : ""}/${owner.name}`;
}

export const controllerRevisionKind: Kind<ControllerRevision> = {
  resource: ControllerRevision,

  validate({ data, revision }, at, old) {
    if (old) at.child("data").immutable(data, old.data);
    else if (!isJsonObject(data)) at.child("data").required("must be a JSON object");
    at.child("revision").nonNegative(revision);
  },

  columns: [{ name: "Controller", cell: controllerCell }, count("Revision", ({ revision }) => revision), ageColumn],
};
