// The build's folders. What is in them came from its user, so no link there is ever followed out.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { resolveInRoot } from "../linux/paths.ts";
import { type BuildOrder, BuildPaths, MACHINE_AUTHORITIES } from "../model/builds.ts";
import { BuildFailure } from "./progress.ts";

export const INPUTS = join(BuildPaths.work, "inputs");

export function inside(root: string, path: string): string {
  const resolved = resolveInRoot(root, path);
  if (resolved === undefined) throw new Error(`${path} leads through a file, or through a loop of links`);
  return resolved;
}

/** Empty if there is no such file. */
export function readText(path: string): string {
  return existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : "";
}

export function write(path: string, content: string | Buffer, mode?: number): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode });
  return path;
}

/** Without the hidden entries through which a volume is updated. */
export function keysIn(volume: string): string[] {
  return existsSync(volume) ? readdirSync(volume).filter((name) => !name.startsWith("..")) : [];
}

/** The volumes that are mounted in a folder under numbers, in order. */
export function volumesIn(dir: string): string[] {
  return keysIn(dir).map((_, at) => join(dir, String(at)));
}

export function contextDirOf({ spec }: BuildOrder, inputs: string = INPUTS): string {
  mkdirSync(inputs, { recursive: true });
  const given = spec.source?.contextDir ?? "";
  const dir = resolveInRoot(inputs, given);
  if (dir !== undefined && statSync(dir, { throwIfNoEntry: false })?.isDirectory()) return dir;
  throw new BuildFailure("InvalidContextDirectory", `provided context directory does not exist: ${given}`);
}

/** Has git and buildah trust the machine's authorities, the cluster's, and any given. Returns the file of them all. */
export function trustAuthorities(...more: readonly string[]): string {
  const given = volumesIn(join(BuildPaths.configs, "authorities")).flatMap((dir) =>
    keysIn(dir).map((key) => join(dir, key)),
  );
  const file = write("/etc/ssl/bundle.pem", [MACHINE_AUTHORITIES, ...given, ...more].map(readText).join("\n"), 0o644);
  Object.assign(process.env, { SSL_CERT_FILE: file, GIT_SSL_CAINFO: file });
  return file;
}

/** Copies a Secret's or a ConfigMap's volume into a folder of `root`, and returns its keys. */
export function copyKeys(volume: string, root: string, dir: string): string[] {
  const keys = keysIn(volume);
  for (const key of keys) write(inside(root, join(dir, key)), readFileSync(join(volume, key)));
  return keys;
}

/** The Secrets and ConfigMaps that are part of the source. */
export function inputVolumesOf({ spec }: BuildOrder): { volume: string; destinationDir: string; isSecret: boolean }[] {
  const of = (base: string, inputs: readonly { destinationDir?: string }[] = []): ReturnType<typeof inputVolumesOf> =>
    inputs.map(({ destinationDir }, at) => ({
      volume: join(base, "inputs", String(at)),
      destinationDir: destinationDir || ".",
      isSecret: base === BuildPaths.secrets,
    }));
  return [...of(BuildPaths.secrets, spec.source?.secrets), ...of(BuildPaths.configs, spec.source?.configMaps)];
}
