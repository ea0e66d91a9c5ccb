import type { Kind } from "../kind.ts";
import { selfSubjectReviewKind, tokenReviewKind } from "./authentication/reviews.ts";
import { authorizationKinds } from "./authorization/reviews.ts";
import { serviceAccountKind } from "./core/service-account.ts";
import { clusterRoleBindingKind, roleBindingKind } from "./rbac/bindings.ts";
import { clusterRoleKind, roleKind } from "./rbac/roles.ts";
import { priorityClassKind } from "./scheduling/priority-class.ts";

export const builtInKinds: Kind[] = [
  serviceAccountKind,
  selfSubjectReviewKind,
  tokenReviewKind,
  ...authorizationKinds,
  clusterRoleBindingKind,
  clusterRoleKind,
  roleBindingKind,
  roleKind,
  priorityClassKind,
];
