import type { Kind } from "../../kind.ts";
import { componentStatusKind } from "./component-status.ts";
import { configMapKind } from "./config-map.ts";
import { endpointsKind } from "./endpoints.ts";
import { eventKind } from "./event.ts";
import { namespaceKind } from "./namespace.ts";
import { nodeKind } from "./node.ts";
import { persistentVolumeClaimKind } from "./persistent-volume-claim.ts";
import { persistentVolumeKind } from "./persistent-volume.ts";
import { podTemplateKind } from "./pod-template.ts";
import { bindingKind } from "./pod/binding.ts";
import { podKind } from "./pod/index.ts";
import { replicationControllerKind } from "./replication-controller.ts";
import { secretKind } from "./secret.ts";
import { serviceKind } from "./service/index.ts";

/** Namespaces come first, since other kinds' seeds go in theirs. */
export const coreKinds: Kind[] = [
  namespaceKind,
  bindingKind,
  componentStatusKind,
  configMapKind,
  endpointsKind,
  eventKind,
  nodeKind,
  persistentVolumeClaimKind,
  persistentVolumeKind,
  podKind,
  podTemplateKind,
  replicationControllerKind,
  secretKind,
  serviceKind,
];
