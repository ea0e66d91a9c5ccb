// Debian packages. Each is installed only if what it provides is missing.
import { spawnSync } from "node:child_process";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { attempt, fail, findProgram, isRoot, say } from "./steps.mjs";

const program = (name) => () => Boolean(findProgram(name));

/** Images are made of this one file, so it may need no library. */
function hasStaticBusybox() {
  const path = findProgram("busybox");
  return Boolean(path) && spawnSync("ldd", [path]).status !== 0;
}

const COMMON_PACKAGES = {
  runc: program("runc"),
  conmon: program("conmon"),
  nftables: program("nft"),
  "util-linux": program("unshare"),
  buildah: program("buildah"),
  git: program("git"),
  "busybox-static": hasStaticBusybox,
};

export const PRODUCT_PACKAGES = { ...COMMON_PACKAGES, crun: program("crun") };

export const ROOTLESS_PACKAGES = { ...COMMON_PACKAGES, uidmap: program("newuidmap") };

export const TEST_PACKAGES = {
  ...PRODUCT_PACKAGES,
  ...ROOTLESS_PACKAGES,
  "apache2-utils": program("htpasswd"),
  attr: program("setfattr"),
  chromium: program("chromium"),
  curl: program("curl"),
  "docker-registry": program("docker-registry"),
  e2fsprogs: program("mkfs.ext4"),
  fish: program("fish"),
  "glusterfs-server": program("glusterd"),
  iproute2: program("ip"),
  "libnbd-bin": program("nbdfuse"),
  "mariadb-client-core": program("mariadb"),
  "mariadb-server-core": program("mariadbd"),
  nbdkit: program("nbdkit"),
  openssl: program("openssl"),
  "php-cli": program("php"),
  "php-mysql": () => spawnSync("php", ["--ri", "mysqli"]).status === 0,
  prometheus: () => ["prometheus", "promtool"].every(findProgram),
  "prometheus-alertmanager": program("prometheus-alertmanager"),
  skopeo: program("skopeo"),
  slirp4netns: program("slirp4netns"),
  systemd: program("systemd-analyze"),
  "xz-utils": program("xz"),
  zip: program("zip"),
  zsh: program("zsh"),
  zstd: program("zstd"),
  // The rest are the upstream peer's.
  conntrack: program("conntrack"),
  containerd: program("containerd"),
  "containernetworking-plugins": () => existsSync(`${process.env.CNI_BIN ?? "/usr/lib/cni"}/bridge`),
  "etcd-server": program("etcd"),
  iptables: program("iptables"),
};

export const BENCH_PACKAGES = { ...TEST_PACKAGES, haproxy: program("haproxy"), wrk: program("wrk") };

export const GUEST_PACKAGES = {
  ...PRODUCT_PACKAGES,
  ...ROOTLESS_PACKAGES,
  "dbus-daemon": program("dbus-daemon"),
  "dbus-system-bus-common": () => existsSync("/usr/share/dbus-1/system.conf"),
  e2fsprogs: program("mkfs.ext4"),
  iproute2: program("ip"),
  kmod: program("depmod"),
  "qemu-system-x86": program("qemu-system-x86_64"),
  systemd: program("systemctl"),
  "xz-utils": program("xz"),
};

/** The services that these packages would start, now and at every boot. Tests run their own copies. */
const SERVICES = {
  containerd: "containerd",
  "docker-registry": "docker-registry",
  "etcd-server": "etcd",
  "glusterfs-server": "glusterd",
  prometheus: "prometheus",
  "prometheus-alertmanager": "prometheus-alertmanager",
  haproxy: "haproxy",
};
/** Debian's packages start no service while this program refuses. */
const POLICY = "/usr/sbin/policy-rc.d";

export function installSystemPackages(packages) {
  const missing = Object.keys(packages).filter((name) => !packages[name]());
  if (missing.length === 0) return;
  if (!findProgram("apt-get")) fail(`Install your system's equivalents of the Debian packages ${missing.join(", ")}.`);
  if (!isRoot) fail(`Run "sudo apt-get install ${missing.join(" ")}", and then this again.`);
  say(`Installing system packages: ${missing.join(" ")}`);
  const services = missing.flatMap((name) => SERVICES[name] ?? []);
  const apt = (...args) =>
    attempt("apt-get", ["-qq", "-o", "DPkg::Lock::Timeout=120", ...args], {
      env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" },
    });
  // One source that is out of reach fails the update, and may not matter to the install.
  apt("update");
  const install = () => apt("install", "-y", "--no-install-recommends", ...missing);
  if (!(services.length > 0 ? withoutStartingServices(install) : install())) {
    fail(`apt-get could not install ${missing.join(", ")}; mend what it reports above, and run this again.`);
  }
  if (services.length > 0 && findProgram("systemctl")) attempt("systemctl", ["--quiet", "disable", ...services]);
}

function withoutStartingServices(install) {
  if (existsSync(POLICY)) return install();
  // With a listener, Ctrl-C ends apt-get but not this process, which has the file to remove.
  const stay = () => {};
  process.on("SIGINT", stay);
  writeFileSync(POLICY, "#!/bin/sh\nexit 101\n", { mode: 0o755 });
  try {
    return install();
  } finally {
    rmSync(POLICY);
    process.off("SIGINT", stay);
  }
}
