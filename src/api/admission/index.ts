import type { AdmissionPlugin } from "./admission.ts";
import { certificateSigners } from "./certificates.ts";
import { claimResize } from "./claim-resize.ts";
import { defaultIngressClass, defaultStorageClass } from "./default-classes.ts";
import { defaultTolerationSeconds } from "./default-tolerations.ts";
import { externalIps } from "./external-ips.ts";
import { imageLookup } from "./image-lookup.ts";
import { imageTriggerAccess } from "./image-triggers.ts";
import { limitRanger } from "./limit-ranger.ts";
import { loopbackAliases } from "./loopback-aliases.ts";
import { namespaceLifecycle } from "./namespace-lifecycle.ts";
import { nodeRestriction } from "./node-restriction.ts";
import { podSecurity } from "./pod-security/index.ts";
import { validatingPolicies } from "./policy/index.ts";
import { priority } from "./priority.ts";
import { pullSecrets } from "./pull-secrets.ts";
import { resourceQuota } from "./resource-quota.ts";
import { rootless } from "./rootless.ts";
import { runtimeClass } from "./runtime-class.ts";
import { securityContextConstraints } from "./scc/index.ts";
import { serviceAccount } from "./service-account.ts";
import { storageProtection } from "./storage-protection.ts";
import { mutatingWebhooks, validatingWebhooks } from "./webhooks/index.ts";

/** In upstream's order, which decides what each plugin sees and whose refusal a client gets. */
export const admissionPlugins: readonly AdmissionPlugin[] = [
  namespaceLifecycle,
  limitRanger,
  serviceAccount,
  pullSecrets,
  nodeRestriction,
  securityContextConstraints,
  podSecurity,
  priority,
  defaultTolerationSeconds,
  defaultStorageClass,
  storageProtection,
  claimResize,
  runtimeClass,
  certificateSigners,
  defaultIngressClass,
  imageLookup,
  imageTriggerAccess,
  loopbackAliases,
  externalIps,
  rootless,
  mutatingWebhooks,
  validatingPolicies,
  validatingWebhooks,
  // Last, so that nothing is charged for a write that another plugin refuses.
  resourceQuota,
];
