// `sudo npm run cgroup2`: what the emulated machine of test/cgroup2/ needs, and then that machine.
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { kernelPrefix } from "./paths.mjs";
import { attempt, fail, installAndBuild, must, outputOf, requireRootOnLinux, say, typeScript } from "./steps.mjs";
import { GUEST_PACKAGES, installSystemPackages } from "./system.mjs";

/** Builds need Linux 6.3. Debian 12 has the first beside its usual 6.1, and later releases need only the second. */
const KERNELS = ["linux-image-6.12-amd64", "linux-image-amd64"];

/** The package is only unpacked, so /boot and the boot loader stay as they are. */
function unpackKernel() {
  attempt("apt-get", ["-qq", "update"]);
  const described = KERNELS.map((name) => outputOf("apt-cache", ["depends", name])).join("\n");
  const [, name, release] = /Depends: (linux-image-(\S+))/.exec(described) ?? [];
  if (!name) fail(`apt offers neither ${KERNELS.join(" nor ")}; run this on Debian.`);
  say(`Unpacking ${name} into ${kernelPrefix}`);
  const cwd = `${kernelPrefix}.partial`;
  rmSync(cwd, { recursive: true, force: true });
  mkdirSync(cwd, { recursive: true });
  must("apt-get", ["-qq", "-o", "APT::Sandbox::User=root", "download", name], { cwd });
  const [archive] = readdirSync(cwd);
  must("dpkg-deb", ["--extract", archive, "."], { cwd });
  rmSync(join(cwd, archive));
  if (!existsSync(join(cwd, "lib"))) renameSync(join(cwd, "usr/lib"), join(cwd, "lib"));
  // The guest has none of these devices, and to index their modules takes longer than all the rest.
  const modules = join(cwd, "lib/modules", release, "kernel");
  const drivers = readdirSync(join(modules, "drivers")).filter((kind) => !["block", "net", "virtio"].includes(kind));
  for (const path of [
    "sound",
    "drivers/net/ethernet",
    "drivers/net/wireless",
    ...drivers.map((kind) => `drivers/${kind}`),
  ])
    rmSync(join(modules, path), { recursive: true, force: true });
  must("depmod", ["--basedir", cwd, release]);
  renameSync(cwd, kernelPrefix);
}

requireRootOnLinux("npm run cgroup2");
if (process.arch !== "x64") fail("The guest runs this machine's own programs, so this needs an x86-64 machine.");
installAndBuild();
installSystemPackages(GUEST_PACKAGES);
if (!existsSync(kernelPrefix)) unpackKernel();
// Ctrl-C reaches the guest's keeper too. This process stays until that has cleaned up.
process.on("SIGINT", () => {});
const passed = attempt(process.execPath, typeScript("test/cgroup2/main.ts", kernelPrefix, ...process.argv.slice(2)));
say(`The cgroup2 run ${passed ? "passed" : "FAILED"}`);
process.exitCode = passed ? 0 : 1;
