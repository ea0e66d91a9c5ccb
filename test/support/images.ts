// Test images, made from the static busybox that is installed on the machine.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type ArchiveEntry, type ImageSource, writeImageArchive } from "../../src/node/images/archive.ts";

/** The peer has an image of this name with the same content. */
export const BUSYBOX = "localhost/busybox:1";

export function busyboxLayer(): ArchiveEntry[] {
  const program = execFileSync("sh", ["-c", "command -v busybox"], { encoding: "utf8" }).trim();
  const applets = execFileSync(program, ["--list"], { encoding: "utf8" }).trim().split("\n");
  return [
    { name: "bin/", type: "directory" },
    { name: "etc/", type: "directory" },
    { name: "tmp/", type: "directory", mode: 0o1777 },
    { name: "etc/passwd", content: "root:x:0:0::/:/bin/sh\n" },
    { name: "bin/busybox", content: readFileSync(program), mode: 0o755 },
    ...applets
      .filter((applet) => applet !== "busybox")
      .map((applet): ArchiveEntry => ({ name: `bin/${applet}`, type: "link", linkname: "bin/busybox", mode: 0o755 })),
  ];
}

/** Busybox, with any further files in a layer of their own. */
export function busyboxImage(
  name = BUSYBOX,
  { files, config }: { files?: ArchiveEntry[]; config?: ImageSource["config"] } = {},
): ImageSource {
  return {
    name,
    config: { Env: ["PATH=/bin"], Cmd: ["sh"], ...config },
    layers: [busyboxLayer(), ...(files ? [files] : [])],
  };
}

/** Installed programs, each in /bin, with their libraries. `modules` are further libraries that they load. */
export function programFiles(names: string[], modules: string[] = []): ArchiveEntry[] {
  const output = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: "utf8" });
  const paths = names.map((name) => output("sh", "-c", `command -v ${name}`).trim());
  const libraries = new Set([
    ...modules,
    ...[...paths, ...modules].flatMap((path) => output("ldd", path).match(/\/\S+/g) ?? []),
  ]);
  const entry = (name: string, path = "") => ({ name, content: readFileSync(path), mode: 0o755 });
  return [
    ...names.map((name, at) => entry(`bin/${name}`, paths[at])),
    ...[...libraries].map((path) => entry(path.slice(1), path)),
  ];
}

/** Writes an archive for `image load` into a directory, and resolves to its path. */
export async function writeBusyboxArchive(dir: string, images = [busyboxImage()]): Promise<string> {
  const file = join(dir, "busybox.tar");
  await writeImageArchive(file, images);
  return file;
}
