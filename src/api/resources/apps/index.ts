import type { Kind } from "../../kind.ts";
import { deploymentKind } from "./deployment.ts";
import { replicaSetKind } from "./replica-set.ts";

export const appsKinds: Kind[] = [deploymentKind, replicaSetKind];
