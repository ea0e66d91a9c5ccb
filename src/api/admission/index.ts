import type { AdmissionPlugin } from "./admission.ts";
import { defaultTolerationSeconds } from "./default-tolerations.ts";
import { namespaceLifecycle } from "./namespace-lifecycle.ts";
import { nodeRestriction } from "./node-restriction.ts";
import { priority } from "./priority.ts";
import { serviceAccount } from "./service-account.ts";

/** In upstream's order, which decides what each plugin sees and whose refusal a client gets. */
export const admissionPlugins: readonly AdmissionPlugin[] = [
  namespaceLifecycle,
  serviceAccount,
  nodeRestriction,
  priority,
  defaultTolerationSeconds,
];
