import type { Kind } from "../kind.ts";
import { alertKind } from "./alert.ts";
import { customResourceDefinitionKind } from "./apiextensions/definition.ts";
import { webhookConfigurationKinds } from "./admissionregistration/webhooks.ts";
import { apiServiceKind } from "./apiregistration/api-service.ts";
import { admissionPolicyKinds } from "./admissionregistration/policies.ts";
import { appsKinds } from "./apps/index.ts";
import { selfSubjectReviewKind, tokenReviewKind } from "./authentication/reviews.ts";
import { authorizationKinds } from "./authorization/reviews.ts";
import { certificateSigningRequestKind } from "./certificates/signing-request.ts";
import { autoscalerKinds } from "./autoscaling/autoscaler-v1.ts";
import { cronJobKind } from "./batch/cron-job.ts";
import { jobKind } from "./batch/job.ts";
import { leaseKind } from "./coordination/lease.ts";
import { coreKinds } from "./core/index.ts";
import { limitRangeKind } from "./core/limit-range.ts";
import { resourceQuotaKind } from "./core/resource-quota.ts";
import { serviceAccountKind } from "./core/service-account.ts";
import { deletionRecordKinds } from "./deletions/records.ts";
import { endpointSliceKind } from "./discovery/endpoint-slice.ts";
import { eventKind } from "./events/event.ts";
import { flowSchemaKind } from "./flowcontrol/flow-schema.ts";
import { priorityLevelKind } from "./flowcontrol/priority-level.ts";
import { ipAddressKind, serviceCidrKind } from "./networking/addresses.ts";
import { ingressClassKind, ingressKind } from "./networking/ingress.ts";
import { networkPolicyKind } from "./networking/network-policy.ts";
import { podAddressKind } from "./networking/pod-address.ts";
import { nodeMetricsKind, podMetricsKind } from "./metrics/index.ts";
import { runtimeClassKind } from "./node/runtime-class.ts";
import { openShiftKinds } from "./openshift/index.ts";
import { podDisruptionBudgetKind } from "./policy/pod-disruption-budget.ts";
import { clusterRoleBindingKind, roleBindingKind } from "./rbac/bindings.ts";
import { clusterRoleKind, roleKind } from "./rbac/roles.ts";
import { resourceClaimKind, resourceClaimTemplateKind } from "./resource/claims.ts";
import { deviceClassKind, resourceSliceKind } from "./resource/devices.ts";
import { priorityClassKind } from "./scheduling/priority-class.ts";
import { storageClassKind, volumeAttributesClassKind } from "./storage/classes.ts";
import { csiDriverKind, csiNodeKind, csiStorageCapacityKind } from "./storage/csi.ts";
import { volumeAttachmentKind } from "./storage/volume-attachment.ts";
import { podTimelineKind } from "./timelines/index.ts";
import { warningIfUnreconciled } from "./unreconciled.ts";
import { waitKinds } from "./waits/index.ts";

export const builtInKinds: Kind[] = [
  ...coreKinds,
  ...appsKinds,
  ...autoscalerKinds,
  cronJobKind,
  jobKind,
  podDisruptionBudgetKind,
  eventKind,
  leaseKind,
  endpointSliceKind,
  serviceAccountKind,
  limitRangeKind,
  resourceQuotaKind,
  certificateSigningRequestKind,
  runtimeClassKind,
  selfSubjectReviewKind,
  tokenReviewKind,
  ...authorizationKinds,
  clusterRoleBindingKind,
  clusterRoleKind,
  roleBindingKind,
  roleKind,
  customResourceDefinitionKind,
  priorityClassKind,
  ...admissionPolicyKinds,
  ...webhookConfigurationKinds,
  apiServiceKind,
  ingressKind,
  ingressClassKind,
  networkPolicyKind,
  podAddressKind,
  podTimelineKind,
  ...deletionRecordKinds,
  ...waitKinds,
  alertKind,
  ipAddressKind,
  serviceCidrKind,
  storageClassKind,
  volumeAttributesClassKind,
  csiDriverKind,
  csiNodeKind,
  csiStorageCapacityKind,
  volumeAttachmentKind,
  flowSchemaKind,
  priorityLevelKind,
  deviceClassKind,
  resourceSliceKind,
  resourceClaimKind,
  resourceClaimTemplateKind,
  // Last, so that `pods`, `nodes`, `roles` and `ingresses` mean the kinds above.
  nodeMetricsKind,
  podMetricsKind,
  ...openShiftKinds,
].map(warningIfUnreconciled);
