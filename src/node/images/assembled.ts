// The images of build pods and of must-gather, put together from the machine's own programs. The two layers of each, the
// tools and Underway's program, are kept for all of the machine's clusters under the hashes of what they are made of.
// Files are hard links where they can be.
import { createHash } from "node:crypto";
import { existsSync, realpathSync, statSync } from "node:fs";
import {
  chmod,
  copyFile,
  link,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  rename,
  rm,
  symlink,
  utimes,
  writeFile,
} from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, normalize } from "node:path";
import { fileURLToPath } from "node:url";
import { syncTree } from "../../linux/files.ts";
import { isRootless } from "../../linux/rootless.ts";
import { run } from "../../linux/run.ts";
import { BUILDER_IMAGE, BUILDER_PROGRAMS, lackForBuilds, MACHINE_AUTHORITIES } from "../../model/builds.ts";
import { GATHER_IMAGE } from "../../model/must-gather.ts";
import { searchProgram } from "../runtime/tools.ts";
import type { Image } from "./images.ts";

const CACHES = isRootless ? process.env["XDG_CACHE_HOME"] || join(homedir(), ".cache") : "/var/cache";
/** The last part is the version of the format. */
const CACHE = join(CACHES, "underway/builder/1");
const UNUSED_LAYER_LIFE_MS = 30 * 24 * 3_600_000;
const GIT_HELPERS = "git git-remote-http git-remote-https git-submodule git-sh-setup git-sh-i18n".split(" ");
const AUTHORITY_FILES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

export interface AssembledImage {
  readonly image: Image;
  /** False once one of its programs has been replaced. */
  isCurrent(): boolean;
}

/** By path in the layer: a file of the machine, a symbolic link, or text. */
type Contents = Record<string, { from: string } | { to: string } | { text: string }>;

interface Recipe {
  /** Its file in dist/, without the ending. */
  readonly script: string;
  readonly needs: readonly string[];
  readonly mayUse: readonly string[];
  readonly extra: Contents;
  lack(programs: readonly string[]): string;
}

const BUILDER: Recipe = { script: "builder", needs: BUILDER_PROGRAMS, mayUse: ["ssh"], extra: {}, lack: lackForBuilds };

/** `oc` runs /usr/bin/gather through /bin/bash, and copies the result out with tar. */
const GATHER: Recipe = {
  script: "must-gather",
  needs: ["bash", "busybox"],
  mayUse: [],
  extra: {
    "/bin/bash": { to: "/underway/bin/bash" },
    "/usr/bin/gather": { text: "#!/bin/sh\nexec node /underway/must-gather.mjs\n" },
  },
  lack: (programs) => `must-gather needs ${programs.join(" and ")}; "underway gather" does not`,
};

export async function assemble(image: typeof BUILDER_IMAGE | typeof GATHER_IMAGE): Promise<AssembledImage> {
  const recipe = image === BUILDER_IMAGE ? BUILDER : GATHER;
  const lacking = recipe.needs.filter((name) => !searchProgram(name));
  if (lacking.length > 0) throw new Error(`on this node, ${recipe.lack(lacking)}`);
  const found = [...recipe.needs, ...recipe.mayUse].flatMap((name) => {
    const path = searchProgram(name);
    return path ? [[name, realpathSync(path)] as const] : [];
  });
  const programs = { ...Object.fromEntries(found), node: process.execPath };
  const script = fileURLToPath(new URL(`${recipe.script}.js`, import.meta.url));
  const watched = [...Object.values(programs), script];
  const stamp = watched.map(stampOf).join();
  const tools = { ...recipe.extra, ...(await toolsOf(programs)) };
  const entry = `/underway/${recipe.script}.mjs`;
  const own = { [entry]: { text: await readFile(script, "utf8") } };
  const layerDirs = [await layerOf(tools), await layerOf(own)];
  await removeUnused();
  const id = `sha256:${hashOf(layerDirs)}`;
  const files = new Set(Object.values(tools).flatMap((each) => ("from" in each ? [each.from] : [])));
  return {
    image: {
      id,
      repoDigest: image.replace(/:.*/, `@${id}`),
      names: [image],
      sizeBytes: [...files].reduce((sum, file) => sum + statSync(file).size, 0),
      layerDirs,
      config: { Entrypoint: ["node", entry], Env: ["PATH=/underway/bin:/bin", "HOME=/root"] },
    },
    isCurrent: () => watched.map(stampOf).join() === stamp && layerDirs.every((dir) => existsSync(dir)),
  };
}

/** Programs and libraries keep their paths, because some find each other by them. */
async function toolsOf(programs: Readonly<Record<string, string>>): Promise<Contents> {
  const [gitDir, applets] = await Promise.all([
    programs["git"] && run(programs["git"], ["--exec-path"]),
    run(programs["busybox"] ?? "", ["--list"]),
  ]);
  const helpers = gitDir ? GIT_HELPERS.map((name) => join(gitDir.trim(), name)) : [];
  const executables = [...Object.values(programs), ...helpers];
  const libraries = await librariesOf(executables);
  // Before version 2.34, the C library loads these when it looks up a name.
  const resolvers = libraries
    .filter((path) => path.endsWith("/libc.so.6"))
    .flatMap((path) =>
      ["libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2"].map((name) => join(dirname(path), name)),
    );
  const files = [...executables, ...libraries, ...resolvers, "/etc/ld.so.cache", "/usr/share/containers/seccomp.json"];
  const authorities = AUTHORITY_FILES.find((path) => existsSync(path));
  const contents: Contents = {
    "/etc/passwd": { text: "root:x:0:0::/root:/bin/sh\n" },
    "/etc/group": { text: "root:x:0:\n" },
    "/etc/nsswitch.conf": { text: "hosts: files dns\n" },
    [MACHINE_AUTHORITIES]: authorities ? { from: realpathSync(authorities) } : { text: "" },
  };
  for (const name of applets.trim().split("\n")) contents[`/bin/${name}`] = { to: "/underway/bin/busybox" };
  for (const [name, path] of Object.entries(programs)) contents[`/underway/bin/${name}`] = { to: path };
  for (const path of files) if (existsSync(path)) contents[path] = { from: realpathSync(path) };
  return contents;
}

async function librariesOf(programs: readonly string[]): Promise<string[]> {
  // ldd fails on a script or a static program, and goes on to the rest.
  const listing = await run("sh", ["-c", 'command -v ldd >&2 && { ldd "$@" || true; }', "ldd", ...programs]);
  return [...new Set([...listing.matchAll(/\s(\/.+) \(0x/g)].map(([, path = ""]) => normalize(path)))].toSorted();
}

async function layerOf(contents: Contents): Promise<string> {
  const stamps = Object.values(contents).map((entry) => ("from" in entry ? stampOf(entry.from) : ""));
  const dir = join(CACHE, hashOf([contents, stamps]));
  if (!existsSync(dir)) {
    await mkdir(CACHE, { recursive: true, mode: 0o700 });
    const staged = await mkdtemp(join(CACHE, "staged-"));
    try {
      await fill(staged, contents);
      await syncTree(staged);
      await rename(staged, dir).catch((error: unknown) => {
        // Another node was quicker.
        if (!existsSync(dir)) throw error;
      });
    } finally {
      await rm(staged, { recursive: true, force: true });
    }
  }
  await utimes(dir, new Date(), new Date());
  return dir;
}

async function fill(root: string, contents: Contents): Promise<void> {
  await chmod(root, 0o755);
  for (const [name, entry] of Object.entries(contents)) {
    const path = join(root, name);
    await mkdir(dirname(path), { recursive: true });
    if ("to" in entry) await symlink(entry.to, path);
    else if ("text" in entry) await writeFile(path, entry.text, { mode: entry.text.startsWith("#!") ? 0o755 : 0o644 });
    else await link(entry.from, path).catch(() => copyFile(entry.from, path));
  }
}

async function removeUnused(): Promise<void> {
  for (const dir of (await readdir(CACHE)).map((name) => join(CACHE, name))) {
    const usedAtMs = statSync(dir, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (Date.now() - usedAtMs > UNUSED_LAYER_LIFE_MS) await rm(dir, { recursive: true, force: true });
  }
}

function stampOf(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return `${stats?.ino} ${stats?.size} ${stats?.mtimeMs}`;
}

function hashOf(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex");
}
