import type { Kind } from "../../kind.ts";
import { mirrorKinds } from "./config/mirrors.ts";

export const openShiftKinds: Kind[] = [
  // Last, so that `images` means those of image.openshift.io.
  ...mirrorKinds,
];
