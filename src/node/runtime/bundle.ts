// The directory from which runc or crun makes a container: its root file system, its own small files, and its OCI spec.
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { IDS_PER_POD, Stage } from "./idmap.ts";
import { ociSpec, type Setting } from "./oci.ts";
import { type Bounds, capabilitiesOf, hostDevices } from "./privileges.ts";
import { mountRootfs, readInRoot } from "./rootfs.ts";
import { configOf, refuseWhatNeedsRoot } from "./rootless.ts";
import { MESSAGE_FILE } from "./runs.ts";
import { ConfigError, type Identity, type RunSpec } from "./runtime.ts";
import { seccompOf } from "./seccomp.ts";
import { identityOf, passwdWith } from "./users.ts";

interface Place extends Omit<Setting, "rootfs" | "user" | "capabilities" | "seccomp" | "devices"> {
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
  const { ids } = place.sandbox;
  const stage = new Stage(dir);
  if (ids) stage.open(ids);
  const users = place.namespaces["user"];
  const mapped = async (source: string, readOnly?: boolean): Promise<string> =>
    ids && users ? stage.map(source, users, readOnly) : source;
  const withMapped = <T extends Setting["files"][number]>(mounts: readonly T[]): Promise<T[]> =>
    inOrder(mounts, async (mount) => ({ ...mount, source: await mapped(mount.source, mount.readOnly) }));
  const rootfs = await mountRootfs(dir, await inOrder(image.layerDirs, (layer) => mapped(layer, true)), ids?.first);
  const [passwd, group] = [readInRoot(rootfs, "etc/passwd"), readInRoot(rootfs, "etc/group")];
  const user = identityOf({ user: image.config.User ?? "", passwd, group }, security, podSecurity);
  if (ids) refuseUnmapped(user);
  refuseWhatNeedsRoot(user, place.sandbox);
  const capabilities = capabilitiesOf(security, bounds);
  const profile = security.privileged ? undefined : (security.seccompProfile ?? podSecurity?.seccompProfile);
  const setting = {
    ...place,
    rootfs: ids ? await stage.showRoot(rootfs) : "rootfs",
    user,
    capabilities,
    seccomp: seccompOf(profile, capabilities, seccompDir, !!users),
    devices: security.privileged && !users ? hostDevices() : [],
    files: await withMapped([...place.files, ...writeOwnFiles(dir, spec, user, passwd)]),
  };
  const oomScoreAdjustment = Math.max(spec.oomScoreAdjustment, bounds.lowestOomScoreAdjustment);
  const mounts = await withMapped(spec.mounts);
  writeFileSync(join(dir, "config.json"), configOf(ociSpec({ ...spec, mounts, oomScoreAdjustment }, setting)));
  return user;
}

/** One at a time, so that no mount is still being made when a failure is cleared up. */
async function inOrder<T>(items: readonly T[], change: (item: T) => Promise<T>): Promise<T[]> {
  const changed: T[] = [];
  for (const item of items) changed.push(await change(item));
  return changed;
}

function refuseUnmapped({ uid, groups }: Identity): void {
  const id = [uid, ...groups].find((each) => each >= IDS_PER_POD);
  if (id === undefined) return;
  throw new ConfigError(
    `the user or group ${id} is outside the pod's user namespace, whose ids end at ${IDS_PER_POD - 1}`,
  );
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
