// Who owns which field of an object: `metadata.managedFields`, and server-side apply.
export { serverSideApply } from "./apply.ts";
export { changesOnlyTimes, recordScale, recordUpdate } from "./update.ts";
export type { OtherVersion } from "./update.ts";
