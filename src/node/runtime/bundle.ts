// The directory from which runc makes a container: its root file system, its own small files, and its OCI spec.
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ociSpec, type Setting } from "./oci.ts";
import { type Bounds, capabilitiesOf, hostDevices } from "./privileges.ts";
import { mountRootfs, readInRoot } from "./rootfs.ts";
import { MESSAGE_FILE } from "./runs.ts";
import type { Identity, RunSpec } from "./runtime.ts";
import { seccompOf } from "./seccomp.ts";
import { identityOf, passwdWith } from "./users.ts";

interface Place extends Omit<Setting, "user" | "capabilities" | "seccomp" | "devices"> {
  readonly bounds: Bounds;
  /** Holds the profiles of type `Localhost`. */
  readonly seccompDir: string;
}

/** Resolves to who the container will run as. */
export async function writeBundle(
  dir: string,
  spec: RunSpec,
  { bounds, seccompDir, ...place }: Place,
): Promise<Identity> {
  const { container, podSecurity, image } = spec;
  const security = container.securityContext ?? {};
  mkdirSync(dir);
  const rootfs = await mountRootfs(dir, image.layerDirs);
  const [passwd, group] = [readInRoot(rootfs, "etc/passwd"), readInRoot(rootfs, "etc/group")];
  const user = identityOf({ user: image.config.User ?? "", passwd, group }, security, podSecurity);
  const capabilities = capabilitiesOf(security, bounds);
  const profile = security.privileged ? undefined : (security.seccompProfile ?? podSecurity?.seccompProfile);
  const setting = {
    ...place,
    user,
    capabilities,
    seccomp: seccompOf(profile, capabilities, seccompDir),
    devices: security.privileged ? hostDevices() : [],
    files: [...place.files, ...writeOwnFiles(dir, spec, user, passwd)],
  };
  const oomScoreAdjustment = Math.max(spec.oomScoreAdjustment, bounds.lowestOomScoreAdjustment);
  writeFileSync(join(dir, "config.json"), JSON.stringify(ociSpec({ ...spec, oomScoreAdjustment }, setting)));
  return user;
}

function writeOwnFiles(dir: string, { container, process }: RunSpec, user: Identity, passwd: string): Setting["files"] {
  const file = (name: string, text: string, mode: number, destination: string): Setting["files"][number] => {
    writeFileSync(join(dir, name), text);
    chmodSync(join(dir, name), mode);
    return { source: join(dir, name), destination };
  };
  const home = process.env.find((entry) => entry.startsWith("HOME="))?.slice("HOME=".length) ?? process.cwd;
  const accounts = passwd ? passwdWith(passwd, user, home) : undefined;
  const messagePath = container.terminationMessagePath;
  return [
    ...(messagePath ? [file(MESSAGE_FILE, "", 0o666, messagePath)] : []),
    ...(accounts ? [file("passwd", accounts, 0o644, "/etc/passwd")] : []),
  ];
}
