import type { Kind } from "../../kind.ts";
import { buildConfigKind } from "./build/build-config.ts";
import { buildKind } from "./build/build.ts";
import { reviewKinds } from "./authorization/reviews.ts";
import { policyViews } from "./authorization/views.ts";
import { clusterConfigKinds } from "./config/cluster.ts";
import { mirrorKinds } from "./config/mirrors.ts";
import { versionKinds } from "./config/version.ts";
import { imageKinds } from "./image/index.ts";
import { oauthKinds } from "./oauth/index.ts";
import { userKinds } from "./user/index.ts";
import { routeKind } from "./route/route.ts";
import { projectKind } from "./project/project.ts";
import { projectRequestKind } from "./project/request.ts";
import { constraintsKind } from "./security/constraints.ts";
import { podSecurityReviewKinds } from "./security/reviews.ts";
import { templateKinds } from "./template/index.ts";
import { deploymentConfigKind } from "./apps/deployment-config.ts";

export const openShiftKinds: Kind[] = [
  deploymentConfigKind,
  ...templateKinds,
  projectKind,
  projectRequestKind,
  constraintsKind,
  ...podSecurityReviewKinds,
  buildConfigKind,
  buildKind,
  ...imageKinds,
  ...policyViews,
  ...reviewKinds,
  ...oauthKinds,
  ...userKinds,
  routeKind,
  ...mirrorKinds,
  ...clusterConfigKinds,
  ...versionKinds,
];
