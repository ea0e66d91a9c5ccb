// Clones a build's repository, with what its source secret holds.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { BuildPaths } from "../model/builds.ts";
import type { GitBuildSource } from "../model/generated/openshift-build-v1.ts";
import { messageOf } from "../model/log.ts";
import { INPUTS, readText, trustAuthorities, write } from "./files.ts";
import { type Commit, withoutPassword } from "./metadata.ts";
import { type Progress, shortened } from "./progress.ts";

const secretFile = (key: string): string => join(BuildPaths.secrets, "source", key);

/** `commit` is the one that a webhook or a user asked for, and outranks the source's `ref`. */
export async function clone(source: GitBuildSource, commit: string | undefined, progress: Progress): Promise<Commit> {
  configure(source);
  const git = async (...args: string[]): Promise<string> => (await progress.run("git", args, { cwd: INPUTS })).trim();
  const wanted = commit || source.ref;
  if (wanted?.startsWith("-")) throw new Error(`${wanted} is not a git reference`);
  progress.say(`Cloning "${withoutPassword(source.uri)}" ...`);
  const cloneWith = (...flags: string[]): Promise<string> => git("clone", "--quiet", ...flags, "--", source.uri, ".");
  if (wanted) {
    await cloneWith();
    await git("checkout", "--quiet", wanted, "--").catch(async () => {
      // A clone has only branches and tags, and not such as refs/pull/1/head.
      await git("fetch", "--quiet", "origin", wanted);
      await git("checkout", "--quiet", "FETCH_HEAD");
    });
  } else {
    await cloneWith("--depth=1").catch((error: unknown) => {
      if (!messageOf(error).includes("shallow")) throw error;
      return cloneWith();
    });
  }
  if (existsSync(join(INPUTS, ".gitmodules"))) await git("submodule", "--quiet", "update", "--init", "--recursive");

  const described = await git("log", "-1", "--format=%H%n%an%n%ae%n%cn%n%ce%n%ad%n%D%n%s");
  const [id = "", ...rest] = described.split("\n");
  const [name, email, committerName, committerEmail, date = "", refs = "", message = ""] = rest.map(shortened);
  const committer = { name: committerName, email: committerEmail };
  const revision = { commit: id, author: { name, email }, committer, message };
  progress.revision = { type: "Git", git: revision };
  progress.say(`\tCommit:\t${id} (${message})\n\tAuthor:\t${name} <${email}>\n\tDate:\t${date}`);
  return { ...revision, date, ref: source.ref || /HEAD -> ([^,]+)/.exec(refs)?.[1] };
}

function configure({ uri, httpProxy, httpsProxy, noProxy }: GitBuildSource): void {
  trustAuthorities(secretFile("ca.crt"));
  const proxies = Object.entries({ http_proxy: httpProxy, https_proxy: httpsProxy, no_proxy: noProxy });
  Object.assign(process.env, Object.fromEntries(proxies.filter(([, value]) => value)), {
    GIT_ALLOW_PROTOCOL: "http:https:ssh:git",
    GIT_TERMINAL_PROMPT: "0",
    GIT_TEMPLATE_DIR: "",
    GIT_HTTP_LOW_SPEED_LIMIT: "1",
    GIT_HTTP_LOW_SPEED_TIME: "300",
    GIT_SSH_COMMAND: sshCommand(),
  });
  const [username, password] = ["username", "password"].map((key) => readText(secretFile(key)).trim());
  const settings = [`[include]\npath = ${secretFile(".gitconfig")}`];
  if ((username || password) && /^https?:/.test(uri)) {
    // For the repository's own host alone, so that no submodule can draw them elsewhere.
    const { protocol, host } = new URL(uri);
    const login = `${encodeURIComponent(username || "builder")}:${encodeURIComponent(password ?? "")}`;
    write("/root/.git-credentials", `${protocol}//${login}@${host}\n`, 0o600);
    settings.push("[credential]\nhelper = store");
  }
  write("/root/.gitconfig", `${settings.join("\n")}\n`);
}

/** As on OpenShift, the host's key is checked only if the secret has `known_hosts`. */
function sshCommand(): string {
  const key = readText(secretFile("ssh-privatekey")).replaceAll("\r", "");
  const hosts = secretFile("known_hosts");
  return [
    "ssh -o BatchMode=yes -o ConnectTimeout=60",
    key ? `-i ${write("/root/.ssh/key", `${key}\n`, 0o600)}` : "",
    existsSync(hosts) ? `-o StrictHostKeyChecking=yes -o UserKnownHostsFile=${hosts}` : "-o StrictHostKeyChecking=no",
  ].join(" ");
}
