// An ordinary user's cluster runs in a user namespace, in which that user is root. `cluster/rootless/` makes it.

/** Set for every process in that namespace, to the highest id that it has. */
export const ROOTLESS_VARIABLE = "UNDERWAY_ROOTLESS_IDS";

/** The user and group ids from 1 to this are the user's subordinate ones. 0 outside the namespace. */
export const highestId = Number(process.env[ROOTLESS_VARIABLE] ?? 0);

/** Whether this process is root only in that namespace, with no rights over the machine's cgroups, network or devices. */
export const isRootless = highestId > 0;

/** Where overlayfs keeps its attributes. `trusted` is closed to all but the machine's root. */
export const OVERLAY_ATTRIBUTES = isRootless ? "user.overlay" : "trusted.overlay";
