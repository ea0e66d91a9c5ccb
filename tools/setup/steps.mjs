// What `npm start` and `npm test` share. It runs on a fresh clone, so it imports nothing but Node's own modules.
import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

process.env.PATH = [process.env.PATH, "/usr/sbin", "/sbin"].join(delimiter);

export function say(line) {
  console.error(`==> ${line}`);
}

export function fail(sentence) {
  console.error(`underway: ${sentence}`);
  process.exit(1);
}

/** Runs a program in the checkout, and returns whether it succeeded. */
export function attempt(program, args, options = {}) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: "inherit", ...options });
  if (error) console.error(`underway: cannot run ${program}: ${error.message}`);
  return status === 0;
}

export function must(program, args, options) {
  if (!attempt(program, args, options)) fail(`"${[program, ...args].join(" ")}" failed.`);
}

/** The standard output of a program, or undefined if it is missing or fails. */
export function outputOf(program, args) {
  const { status, stdout } = spawnSync(program, args, { encoding: "utf8" });
  return status === 0 ? stdout : undefined;
}

export function findProgram(name) {
  return process.env.PATH.split(delimiter)
    .map((dir) => join(dir, name))
    .find((path) => existsSync(path));
}

export const isRoot = process.geteuid?.() === 0;

export function requireRootOnLinux(command) {
  if (process.platform === "linux" && !isRoot) fail(`This needs root; run "sudo ${command}".`);
  requireLinux(command);
}

export function requireLinux(command) {
  if (process.platform !== "linux") fail("A cluster needs Linux; run this on a Linux machine or in a virtual one.");
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    if (!isRoot) fail(`Node.js is ${process.version}; install 20.19 or later.`);
    fail(`Root's Node.js is ${process.version}; install 20.19 or later, or run: sudo env "PATH=$PATH" ${command}`);
  }
}

/** Installs the npm packages unless they match the lockfile, and builds. */
export function installAndBuild() {
  const packagesIn = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).packages : {});
  const installed = packagesIn(join(root, "node_modules", ".package-lock.json"));
  const isStale = Object.entries(packagesIn(join(root, "package-lock.json"))).some(
    ([path, { version, optional }]) => path !== "" && !optional && installed[path]?.version !== version,
  );
  if (isStale) {
    // npm would empty the directory that the link leads to, which other checkouts may be using.
    if (lstatSync(join(root, "node_modules"), { throwIfNoEntry: false })?.isSymbolicLink())
      fail("node_modules is a link, and does not match package-lock.json. Update this checkout, or remove the link.");
    say("Installing npm packages");
    must("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"]);
  }
  must(process.execPath, ["tools/build.mjs"]);
  giveBack();
}

/** What sudo made in the checkout goes to the checkout's owner, so that later commands work without it. */
export function giveBack() {
  if (process.env.SUDO_UID) must("chown", ["-R", "--reference=.", "node_modules", "dist"]);
}

/** The arguments with which Node runs a TypeScript file of the checkout. */
export function typeScript(file, ...args) {
  return ["--import", "tsx", file, ...args];
}
