import type { KubeObject, Reference, Resource } from "./object.ts";

export interface AlertFacts {
  /** The rule that fired, such as `HostnameLabelCollision`. */
  readonly rule: string;
  readonly severity: "critical" | "warning";
  readonly message: string;
  /** The first few of the objects concerned. */
  readonly objects?: readonly Reference[];
  /** The ClusterOperator that is Degraded meanwhile. */
  readonly operator?: string;
  /** For an alert about something that happened, and not about a state: when it is withdrawn. */
  readonly endsAt?: string;
}

/** It exists while it fires. */
export type Alert = KubeObject & AlertFacts;

export const Alert: Resource<Alert> = {
  group: "underway.dev",
  version: "v1",
  kind: "Alert",
  plural: "alerts",
  namespaced: false,
};
