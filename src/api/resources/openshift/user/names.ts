import { type NameRule, pathSegment } from "../../../../model/names.ts";

/** For groups too. Without a colon, no name can pass for one of the system's, such as `system:masters`. */
export const userName: NameRule = (name) => [
  ...pathSegment(name),
  ...(name.includes(":") ? ['may not contain ":"'] : []),
  ...(name === "~" ? ['may not equal "~"'] : []),
];

export const identityName: NameRule = (name) => [
  ...pathSegment(name),
  ...(/^[^:]+:[^:]+$/.test(name) ? [] : ["must be in the format <providerName>:<providerUserName>"]),
];
