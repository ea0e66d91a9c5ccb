import type { Kind } from "../../kind.ts";

export const openShiftKinds: Kind[] = [];
