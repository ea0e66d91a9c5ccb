import { RuntimeClass } from "../../../model/generated/node-v1.ts";
import { dnsLabel } from "../../../model/names.ts";
import type { Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { validateTolerations } from "../core/pod/placement.ts";
import { validateRequirements } from "../core/resource-lists.ts";
import { validateLabels } from "../metadata.ts";
import { uniqueness } from "../rules.ts";

export const runtimeClassKind: Kind<RuntimeClass> = {
  resource: RuntimeClass,
  createsOnUpdate: true,
  needsResourceVersion: true,
  validate({ handler, overhead, scheduling }, at, old) {
    if (old) at.child("handler").immutable(handler, old.handler);
    else at.child("handler").check(handler, dnsLabel);
    validateRequirements({ limits: overhead?.podFixed }, at.child("overhead"));
    validateLabels(scheduling?.nodeSelector, at.child("scheduling", "nodeSelector"));
    const tolerations = at.child("scheduling", "tolerations");
    // Upstream names these fields with the word twice.
    validateTolerations(scheduling?.tolerations, tolerations.child("tolerations"));
    const unique = uniqueness();
    tolerations.each(scheduling?.tolerations, ({ tolerationSeconds: _seconds, ...toleration }, field) =>
      unique(field, toleration),
    );
  },
  warnings: ({ handler }) =>
    handler === "runc" || handler === "crun"
      ? []
      : [`handler: has no effect; pods of this class run under the node's own runtime, not "${handler}"`],
  columns: [{ name: "Handler", cell: ({ handler }) => handler }, ageColumn],
};
