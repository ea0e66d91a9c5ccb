import type { ClusterDir } from "../cluster/directory.ts";
import { readPasswords } from "../cluster/logins.ts";
import { type ClusterSettings, publishedUrl } from "../cluster/settings.ts";
import { shellQuote } from "../model/shell.ts";

export function loginLines(dir: ClusterDir, settings: ClusterSettings): string[] {
  const where = `${publishedUrl(settings)} --certificate-authority ${shellQuote(dir.caCert)}`;
  return [
    "Or log in, as a developer or as an administrator:",
    ...Object.entries(readPasswords(dir) ?? {}).map(
      ([user, password]) => `  oc login -u ${user} -p ${password} ${where}`,
    ),
  ];
}
