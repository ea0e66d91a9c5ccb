// Installs the package as its users do, for test/e2e/install.test.ts. This needs npm's registry, and tests have no network.
import { cpSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { must, outputOf, root, say } from "./steps.mjs";

/** Leaves one project with the package installed in `dir`/pack, and one in `dir`/git. */
export function installPackage(dir) {
  say("Installing the package from npm pack and from a git URL");
  must("npm", ["pack", "--silent", "--pack-destination", dir], { stdio: ["ignore", "ignore", "inherit"] });
  const [tarball] = readdirSync(dir);
  // No dependency needs its install script. From git, the package's own script has to run, to build it.
  install(join(dir, "pack"), join(dir, tarball), "--ignore-scripts");
  install(join(dir, "git"), `git+file://${commitWorkingTree(join(dir, "repository"))}`, "--no-ignore-scripts");
}

function install(project, source, scripts) {
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), "{}\n");
  const flags = [scripts, "--prefer-offline", "--no-audit", "--no-fund", "--loglevel=error"];
  must("npm", ["install", ...flags, source], { cwd: project });
}

/** A repository of the files as they are now, so that uncommitted changes are tested too. */
function commitWorkingTree(repository) {
  const listing = outputOf("git", ["-c", "safe.directory=*", "-C", root, "ls-files", "-zco", "--exclude-standard"]);
  const files = listing?.split("\0") ?? readdirSync(root).filter((name) => !["node_modules", "dist"].includes(name));
  for (const file of files.filter((name) => name !== "" && existsSync(join(root, name)))) {
    cpSync(join(root, file), join(repository, file), { recursive: true });
  }
  const git = (...args) =>
    must("git", ["-c", "user.name=test", "-c", "user.email=test@localhost", ...args], { cwd: repository });
  git("init", "--quiet");
  git("add", ".");
  git("commit", "--quiet", "--no-gpg-sign", "--message=Test");
  return repository;
}
