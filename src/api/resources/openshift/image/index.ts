import type { Kind } from "../../../kind.ts";
import { imageKind } from "./image.ts";
import { imageStreamImportKind } from "./import.ts";
import { imageStreamMappingKind } from "./mapping.ts";
import { imageStreamKind } from "./stream.ts";
import { imageStreamImageKind, imageStreamTagKind, imageTagKind } from "./tags.ts";

export const imageKinds: Kind[] = [
  imageKind,
  imageStreamKind,
  imageStreamImageKind,
  imageStreamImportKind,
  imageStreamMappingKind,
  imageStreamTagKind,
  imageTagKind,
];
