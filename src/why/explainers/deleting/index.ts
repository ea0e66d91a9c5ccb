import { Namespace, Pod } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, isKind } from "../../../model/object.ts";
import type { Explainer } from "../../trouble.ts";
import { settling } from "../../wording.ts";
import { explainFinalizers } from "./finalizers.ts";
import { explainNamespace } from "./namespaces.ts";
import { explainTerminating } from "./pods.ts";

/** All that matters of an object that is being deleted is why it has not gone. */
export const deletionExplainer: Explainer = {
  explain(object, inquiry) {
    if (!isBeingDeleted(object)) return undefined;
    if (isKind(object, Pod)) return explainTerminating(object, inquiry);
    if (isKind(object, Namespace)) return explainNamespace(object, inquiry);
    return explainFinalizers(object, inquiry) ?? settling(object, "Deleting", "is being deleted");
  },
};
