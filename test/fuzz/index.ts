import { ARCHIVES } from "./archives.ts";
import { DOCUMENTS } from "./documents.ts";
import { DUMPS } from "./dumps.ts";
import { PATCHES } from "./patches.ts";
import { PROTOBUF } from "./protobuf.ts";
import { QUANTITIES } from "./quantities.ts";
import { SELECTORS } from "./selectors.ts";
import { SPDY } from "./spdy.ts";
import { TEMPLATES } from "./templates.ts";

export const PROPERTIES = [
  PROTOBUF,
  SPDY,
  SELECTORS,
  QUANTITIES,
  PATCHES,
  TEMPLATES,
  DOCUMENTS,
  DUMPS,
  ARCHIVES,
].flat();
