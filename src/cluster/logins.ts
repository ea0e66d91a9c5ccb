// What a person needs for `oc login`.
import { hasCode } from "../linux/libc.ts";
import { generatedPasswords } from "../model/passwords.ts";
import type { Credentials } from "./credentials.ts";
import type { ClusterDir } from "./directory.ts";
import { readRecord } from "./files.ts";

/** By user name. Undefined for a caller who may not read the cluster's keys. */
export function readPasswords(dir: ClusterDir): Record<string, string> | undefined {
  try {
    const credentials = readRecord<Credentials>(dir.credentials);
    return credentials && generatedPasswords(credentials.serviceAccountKey);
  } catch (error) {
    if (hasCode(error, "EACCES")) return undefined;
    throw error;
  }
}
