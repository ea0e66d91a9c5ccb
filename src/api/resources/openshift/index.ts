import type { Kind } from "../../kind.ts";
import { mirrorKinds } from "./config/mirrors.ts";
import { imageKinds } from "./image/index.ts";

export const openShiftKinds: Kind[] = [
  ...imageKinds,
  // Last, so that `images` means those of image.openshift.io.
  ...mirrorKinds,
];
