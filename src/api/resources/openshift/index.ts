import type { Kind } from "../../kind.ts";
import { buildConfigKind } from "./build/build-config.ts";
import { buildKind } from "./build/build.ts";
import { mirrorKinds } from "./config/mirrors.ts";
import { imageKinds } from "./image/index.ts";

export const openShiftKinds: Kind[] = [
  buildConfigKind,
  buildKind,
  ...imageKinds,
  // Last, so that `images` means those of image.openshift.io.
  ...mirrorKinds,
];
