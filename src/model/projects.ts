// What makes a namespace an OpenShift project.
import type { Namespace } from "./generated/core-v1.ts";

/** The user ids that a project's pods may have, as `first/count`. */
export const UID_RANGE = "openshift.io/sa.scc.uid-range";
/** Their supplemental groups and `fsGroup`, in the same form. */
export const GROUP_RANGE = "openshift.io/sa.scc.supplemental-groups";
export const DISPLAY_NAME = "openshift.io/display-name";
export const DESCRIPTION = "openshift.io/description";
export const REQUESTER = "openshift.io/requester";

/**
 * A project gets OpenShift's service accounts, role bindings, pull secrets and constraints. Every namespace is one, except
 * under the upstream profile, where only those made through the project API are.
 */
export function isProject({ metadata }: Namespace): boolean {
  return metadata.annotations?.[UID_RANGE] !== undefined;
}
