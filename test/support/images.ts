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

/** Writes an archive for `image load` into a directory, and resolves to its path. */
export async function writeBusyboxArchive(dir: string, images = [busyboxImage()]): Promise<string> {
  const file = join(dir, "busybox.tar");
  await writeImageArchive(file, images);
  return file;
}
