import { homedir } from "node:os";
import { join } from "node:path";

/** The conda environment that holds the pinned kubectl, oc, helm and upstream Kubernetes. */
export const toolsPrefix = process.env.UNDERWAY_TOOLS ?? join(homedir(), ".cache", "underway", "tools");
export const toolsBin = join(toolsPrefix, "bin");
/** The soak's programs are apart, so that its Prometheus never stands in for Debian's in the tests. */
export const soakPrefix = `${toolsPrefix}-soak`;
/** Debian's kernel, unpacked, for the guest of `npm run cgroup2`. */
export const kernelPrefix = `${toolsPrefix}-kernel`;
