// buildah, set up for a build's pod. Credentials are kept in this process, and are in a file only during a pull or a push.
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type BuildOrder, BuildPaths, STEP_CAPABILITIES } from "../model/builds.ts";
import type { BuildPostCommitSpec } from "../model/generated/openshift-build-v1.ts";
import { parseReference } from "../model/image-reference.ts";
import { REGISTRY_HOST } from "../model/image-streams.ts";
import { isJsonObject, type JsonObject } from "../model/json.ts";
import { messageOf } from "../model/log.ts";
import { relayPath } from "../model/mirrors.ts";
import { keysIn, readText, trustAuthorities, volumesIn, write } from "./files.ts";
import type { Progress } from "./progress.ts";

export interface ImageConfig {
  readonly User?: string;
  readonly Entrypoint?: readonly string[];
  readonly Labels?: Readonly<Record<string, string>>;
}

interface Inspected {
  readonly config?: ImageConfig;
  readonly history?: readonly unknown[];
}

/** Images come from registries, and never from files of the pod. */
const ANYTHING = { "": [{ type: "insecureAcceptAnything" }] };
const AUTH_FILE = "/run/containers/credentials.json";
const RELAY_FILE = "/run/containers/relay.conf";
const SEARCH = 'unqualified-search-registries = ["docker.io"]\n';
const TRUSTED_CA_PATH = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem";

export class Buildah {
  readonly #order: BuildOrder;
  readonly #progress: Progress;
  readonly #pushing = credentialsIn([join(BuildPaths.secrets, "push")]);
  readonly #pulling = credentialsIn(volumesIn(join(BuildPaths.secrets, "pull")));
  readonly #authorities = trustAuthorities();
  readonly #inspected = new Map<string, Inspected>();

  private constructor(order: BuildOrder, progress: Progress) {
    this.#order = order;
    this.#progress = progress;
  }

  static async open(order: BuildOrder, progress: Progress): Promise<Buildah> {
    const buildah = new Buildah(order, progress);
    const push = join(BuildPaths.secrets, "push");
    const mounted = [...(keysIn(push).length > 0 ? [push] : []), ...volumesIn(join(BuildPaths.secrets, "pull"))];
    if (mounted.length > 0) await progress.run("umount", mounted);
    configure(await storageDriver(progress));
    return buildah;
  }

  /** Resolves to the image's id. A build starts with no images, so every pull is forced and there is no cache. */
  async pull(image: string): Promise<string> {
    this.#progress.say(`Pulling image ${image} ...`);
    const id = await this.#pullWith([], image)
      .catch((failure: unknown) => this.#pullThroughCluster(image, failure))
      .catch((cause: unknown) => {
        throw new Error(`failed to pull image ${image}: ${messageOf(cause)}`, { cause });
      });
    await this.configOf(id);
    return id;
  }

  async #pullWith(flags: readonly string[], image: string): Promise<string> {
    // An image in the output's own repository is readable with what may push there.
    const credentials = { ...this.#pushing, ...this.#pulling };
    return (await this.#with(credentials, ["pull", "--quiet", ...flags], image)).trim();
  }

  /** The server has the cluster's pull secret, which no pod is given, and reaches mirrors that a pod may not. */
  async #pullThroughCluster(image: string, failure: unknown): Promise<string> {
    const { registry } = parseReference(image);
    if (registry === REGISTRY_HOST) throw failure;
    this.#progress.say("The build cannot pull it itself, and asks the cluster's registry to fetch it ...");
    const location = `${REGISTRY_HOST}/${relayPath(this.#order.namespace, registry)}`;
    write(RELAY_FILE, `${SEARCH}[[registry]]\nprefix = "${registry}"\nlocation = "${location}"\n`);
    return this.#pullWith([`--registries-conf=${RELAY_FILE}`], image).catch((cause: unknown) => {
      throw new Error(`${messageOf(failure)}; and through the cluster's registry: ${messageOf(cause)}`, { cause });
    });
  }

  async configOf(image: string): Promise<ImageConfig> {
    if (!this.#inspected.has(image)) {
      const printed = await this.#progress.run("buildah", ["inspect", "--type=image", image]);
      this.#inspected.set(image, (JSON.parse(printed) as { OCIv1: Inspected }).OCIv1);
    }
    return this.#inspected.get(image)?.config ?? {};
  }

  /** Resolves to a folder with the image's files. */
  async mount(image: string): Promise<string> {
    return (await this.#progress.run("buildah", ["mount", await this.#containerOf(image)])).trim();
  }

  async build(
    dockerfile: string,
    context: string,
    buildArguments: ReadonlyMap<string, string> = new Map(),
  ): Promise<void> {
    const flags = [...buildArguments].map(([name, value]) => `--build-arg=${name}=${value}`);
    // On a base without a history, buildah would write one that lacks layers, and then refuse to build on the result.
    if ([...this.#inspected.values()].some(({ history }) => !history?.length)) flags.push("--omit-history");
    const args = [
      "bud",
      "--format=docker",
      `--tag=${this.#built}`,
      `--file=${dockerfile}`,
      ...this.#stepFlags(),
      ...flags,
    ];
    await this.#progress.run("buildah", [...args, context], { shown: true, untrusted: true });
  }

  /** Tests the image that was built with the post-commit hook, and pushes it. */
  async deliver(): Promise<void> {
    const progress = this.#progress;
    const { postCommit = {}, output } = this.#order.spec;
    if (postCommit.script || postCommit.command?.length || postCommit.args?.length) {
      await progress.stage("PostCommit", "PostCommitHookFailed", () => this.#runHook(postCommit));
    }
    const to = output?.to?.name;
    if (!to) return progress.say("Build complete, no image push requested");
    await progress.stage("PushImage", "PushImageToRegistryFailed", async () => {
      progress.say(`\nPushing image ${to} ...`);
      const digestFile = "/run/containers/digest";
      await this.#with(this.#pushing, ["push", "--quiet", `--digestfile=${digestFile}`], this.#built, `docker://${to}`);
      progress.digest = readText(digestFile).trim();
      progress.say(`Successfully pushed ${to.replace(/:[^:/]*$/, "")}@${progress.digest}\nPush successful`);
    });
  }

  get #built(): string {
    return `temp.builder.openshift.io/${this.#order.namespace}/${this.#order.name}:latest`;
  }

  /** In a container of its own, so that what the hook changes is not in the image. */
  async #runHook({ script, command = [], args = [] }: BuildPostCommitSpec): Promise<void> {
    this.#progress.say("Running post commit hook ...");
    const given = script ? ["/bin/sh", "-ic", script, "/bin/sh"] : command;
    const start = given.length > 0 ? given : ((await this.configOf(this.#built)).Entrypoint ?? []);
    const run = ["run", ...this.#stepFlags(), "--", await this.#containerOf(this.#built), ...start, ...args];
    await this.#progress.run("buildah", run, { shown: true, untrusted: true }).catch((cause: unknown) => {
      throw new Error(`the post commit hook failed: ${messageOf(cause)}`, { cause });
    });
  }

  async #containerOf(image: string): Promise<string> {
    return (await this.#progress.run("buildah", ["from", "--quiet", "--pull-never", image])).trim();
  }

  #stepFlags(): string[] {
    const { strategy, mountTrustedCA } = this.#order.spec;
    const volumes = ((strategy.sourceStrategy ?? strategy.dockerStrategy)?.volumes ?? []).flatMap(
      ({ mounts = [] }, at) => mounts.map(({ destinationPath }) => `${BuildPaths.volumes}/${at}:${destinationPath}`),
    );
    if (mountTrustedCA) volumes.push(`${this.#authorities}:${TRUSTED_CA_PATH}`);
    return ["--isolation=chroot", "--cap-drop=CAP_SYS_CHROOT", ...volumes.map((volume) => `--volume=${volume}:ro`)];
  }

  async #with(auths: JsonObject, command: readonly string[], ...operands: string[]): Promise<string> {
    write(AUTH_FILE, JSON.stringify({ auths }), 0o600);
    try {
      return await this.#progress.run("buildah", [...command, `--authfile=${AUTH_FILE}`, "--", ...operands]);
    } finally {
      rmSync(AUTH_FILE);
    }
  }
}

/** By registry, from Secrets in either of Docker's formats. The first Secret that names a registry wins. */
function credentialsIn(volumes: readonly string[]): JsonObject {
  const entries = volumes.toReversed().flatMap((volume) => {
    const key = [".dockerconfigjson", "config.json", ".dockercfg"].find((name) => keysIn(volume).includes(name));
    let config: unknown;
    try {
      config = key ? JSON.parse(readText(join(volume, key))) : {};
    } catch {
      // The parser's own message would quote the secret.
      throw new Error(`${key} in ${volume} is not JSON`);
    }
    const auths = isJsonObject(config) ? (config["auths"] ?? config) : {};
    return Object.entries(isJsonObject(auths) ? auths : {}).flatMap(([registry, entry]) => {
      if (!isJsonObject(entry)) return [];
      const auth = entry["auth"] || Buffer.from(`${entry["username"]}:${entry["password"]}`).toString("base64");
      return [[registry, { auth, identitytoken: entry["identitytoken"] }] as const];
    });
  });
  return Object.fromEntries(entries);
}

/** Whether an overlay can be mounted here depends on the kernel and on the node's file system. */
async function storageDriver(progress: Progress): Promise<"overlay" | "vfs"> {
  const dir = join(BuildPaths.storage, "probe");
  for (const name of ["lower", "upper", "work"]) mkdirSync(join(dir, name), { recursive: true });
  const script =
    "mount -t overlay -o userxattr,volatile,lowerdir=lower,upperdir=upper,workdir=work none lower && umount lower";
  try {
    await progress.run("sh", ["-c", script], { cwd: dir });
    return "overlay";
  } catch {
    return "vfs";
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

function configure(driver: string): void {
  const registries = readText(join(BuildPaths.configs, "system", "registries.conf"));
  const search = registries.includes("unqualified-search-registries") ? "" : SEARCH;
  const files = {
    "registries.conf": search + registries,
    "policy.json": JSON.stringify({
      default: [{ type: "reject" }],
      transports: { docker: ANYTHING, "containers-storage": ANYTHING },
    }),
    "containers.conf": `[containers]\ndefault_capabilities = ${JSON.stringify(STEP_CAPABILITIES)}\n`,
    "storage.conf": `[storage]
driver = "${driver}"
graphroot = "${BuildPaths.storage}/storage"
runroot = "/run/containers/storage"
[storage.options.overlay]
mountopt = "userxattr,volatile"
`,
  };
  for (const [name, text] of Object.entries(files)) write(join("/etc/containers", name), text);
  const temporary = join(BuildPaths.storage, "tmp");
  for (const dir of [temporary, "/var/tmp"]) mkdirSync(dir, { recursive: true });
  Object.assign(process.env, { TMPDIR: temporary, BUILDAH_ISOLATION: "chroot" });
}
