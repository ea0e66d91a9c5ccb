// Runs checks.ts on an emulated machine that has cgroup v2 alone. It boots the given kernel into this machine's own files.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { writeBusyboxArchive } from "../support/images.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { shell: { type: "boolean" }, test: { type: "string", short: "t", default: "." } },
});
const [kernel] = positionals;
const [release] = readdirSync(join(kernel, "lib/modules"));
const work = mkdtempSync(join(tmpdir(), "underway-guest-"));
process.on("exit", () => rmSync(work, { recursive: true, force: true }));
process.on("SIGINT", () => {});

const output = (program, ...args) => execFileSync(program, args, { maxBuffer: 2 ** 26 });
const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** What the kernel starts from: busybox, `init`, and the modules without which it cannot reach the others. */
function writeInitramfs() {
  const top = join(work, "initramfs");
  mkdirSync(join(top, "modules"), { recursive: true });
  cpSync(`${output("sh", "-c", "command -v busybox")}`.trim(), join(top, "busybox"), { dereference: true });
  cpSync("test/cgroup2/init", join(top, "init"));
  const wanted = ["virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "overlay", "crc32c_generic", "ext4"];
  const steps = `${output("modprobe", "-d", kernel, "-S", release, "--show-depends", "--all", ...wanted)}`;
  for (const [at, file] of [...new Set(steps.match(/(?<=^insmod )\S+/gm))].entries())
    writeFileSync(join(top, "modules", `${100 + at}-${basename(file, ".xz")}`), output("xz", "-dcf", file));
  const settings = { KERNEL: kernel, WORK: work };
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${quoted(value)}\n`);
  writeFileSync(join(top, "settings"), lines.join(""));
  execFileSync("sh", ["-c", "find . | ./busybox cpio -o -H newc >../initramfs.cpio"], { cwd: top, stdio: "pipe" });
}

/** The program of the guest's one service. */
async function writeChecks() {
  // Bundled here, since compiling is slow there.
  await build({
    entryPoints: ["test/cgroup2/checks.ts"],
    outfile: join(work, "checks.mjs"),
    bundle: true,
    format: "esm",
    platform: "node",
    banner: { js: 'import { createRequire as own } from "node:module"; const require = own(import.meta.url);' },
  });
  await writeBusyboxArchive(work);
  const node = [process.execPath, "--test-reporter=spec", `--test-name-pattern=${values.test}`];
  const command = values.shell ? ["sh", "-i"] : [...node, join(work, "checks.mjs")];
  writeFileSync(join(work, "run"), `cd ${quoted(process.cwd())} && exec ${command.map(quoted).join(" ")}\n`);
}

function disk(name, size, format) {
  output("truncate", `--size=${size}`, join(work, name));
  output(format, "-q", join(work, name));
  return ["-drive", `file=${join(work, name)},format=raw,if=virtio,cache=unsafe`];
}

writeInitramfs();
await writeChecks();
const { error } = spawnSync(
  "qemu-system-x86_64",
  [
    ["-accel", "tcg", "-cpu", "qemu64,+rdrand", "-smp", "1", "-m", "3G"],
    // The guest's clock counts instructions, so the product's deadlines hold however slow the emulation is.
    ["-icount", "shift=0"],
    ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"],
    ["-serial", "stdio", "-serial", `file:${join(work, "result")}`],
    ["-kernel", join(kernel, "boot", `vmlinuz-${release}`), "-initrd", join(work, "initramfs.cpio")],
    ["-append", "console=ttyS0 loglevel=2 panic=-1 mitigations=off cgroup_no_v1=all"],
    ["-virtfs", "local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap"],
    disk("scratch", "4G", "mkfs.ext4"),
    // With swap at hand, a limit that forgets it does not hold.
    disk("swap", "512M", "mkswap"),
  ].flat(),
  { stdio: "inherit" },
);
if (error) throw error;
process.exitCode = readFileSync(join(work, "result"), "utf8").trim() === "success" ? 0 : 1;
