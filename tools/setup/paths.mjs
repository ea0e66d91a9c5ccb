import { homedir } from "node:os";
import { join } from "node:path";

/** The conda environment that holds the pinned kubectl, oc, helm and upstream Kubernetes. */
export const toolsPrefix = process.env.UNDERWAY_TOOLS ?? join(homedir(), ".cache", "underway", "tools");
export const toolsBin = join(toolsPrefix, "bin");
