// Declares the commands. Each one's code is in a file of its own, loaded only when it runs.
import { Argument, Command, CommanderError, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { ClusterDir, defaultDir } from "../cluster/directory.ts";
import { MOST_FAKE_NODES, MOST_LOCAL_NODES } from "../cluster/settings.ts";
import { isRootless } from "../linux/rootless.ts";
import { messageOf } from "../model/log.ts";
import {
  address,
  appsDomain,
  durationMs,
  fenceCommand,
  hostNames,
  httpsUrl,
  notEmpty,
  parts,
  profile,
  range,
  uidRange,
  wholeNumber,
  withAccessOptions,
  withEtcdOptions,
  withRouterOptions,
} from "./options.ts";
import { say } from "./output.ts";

const EXIT_BAD_USE = 2;

type Handler<Options> = (dir: ClusterDir, options: Options, ...args: string[]) => void | Promise<void>;

const program = new Command("underway")
  .description(manifest.description)
  .version(manifest.version)
  .showSuggestionAfterError()
  .exitOverride();

/** Declares a command that acts on a local cluster. */
function onCluster<Options>(
  parent: Command,
  usage: string,
  summary: string,
  load: () => Promise<Handler<Options>>,
): Command {
  const dir = new Option("--dir <dir>", "the directory of the cluster's state")
    .env("UNDERWAY_DIR")
    .default(defaultDir());
  const command = parent.command(usage).description(summary).addOption(dir.argParser(notEmpty));
  command.option("--config <file>", "take options from this file of settings, where no flag gives them");
  return command.action(async () => {
    const { config } = command.opts<{ config?: string }>();
    if (config !== undefined) (await import("./settings-file.ts")).applySettingsFile(command, config);
    const options = command.opts<Options & { dir: string }>();
    const cluster = new ClusterDir(options.dir);
    const isRoot = process.geteuid?.() === 0 && !isRootless;
    if (!isRoot && (await (await import("./rootless.ts")).ranWithRights(cluster, command))) return;
    await (
      await load()
    )(cluster, options, ...command.args);
  });
}

withRouterOptions(
  onCluster(
    program,
    "up",
    "start or resume a cluster; returns when a pod can run",
    async () => (await import("./up.ts")).up,
  ),
  "127.0.0.1",
)
  .addOption(appsDomain())
  .option("--nodes <count>", "how many local nodes it has (default: 1, or as before)", wholeNumber(1, MOST_LOCAL_NODES))
  .option("--fake-nodes <count>", "how many nodes that run no containers it has", wholeNumber(0, MOST_FAKE_NODES))
  .addOption(fenceCommand())
  .addOption(uidRange())
  .addOption(profile())
  .option("--offline", "give pods no way out, and leave the host's network alone")
  .option("--no-offline", "undo an earlier --offline")
  .option("--without <parts>", "scheduler, controllers or both: leave them off, to run your own; none: undo it", parts)
  .option("--port <port>", "the API's port on 127.0.0.1 (default: 6443, or else a free one)", wholeNumber(1, 65_535))
  .option("--foreground", "stay, print the logs, and stop the cluster on Ctrl-C");

onCluster(program, "status", "show health and addresses", async () => (await import("./status.ts")).status).addOption(
  new Option("-o, --output <format>", "the form of the answer").choices(["text", "json"]).default("text"),
);

onCluster(program, "env", "print shell exports for the cluster", async () => (await import("./env.ts")).env);

onCluster(
  program,
  "logs [component...]",
  "print the logs of the server and the nodes",
  async () => (await import("./logs.ts")).logs,
)
  .option("-f, --follow", "keep printing new lines")
  .option("--tail <lines>", "print only the last lines", wholeNumber(0, 1e9))
  .addOption(new Option("-o, --output <format>", "the form of a line").choices(["text", "json"]).default("text"));

onCluster(
  program,
  "restart",
  "drain and restart the nodes, one at a time",
  async () => (await import("./restart.ts")).restart,
)
  .option("--no-wait", "return at once; the restart goes on")
  .option("--cancel", "end the restart that is under way");

onCluster(program, "down", "stop the cluster and keep its data", async () => (await import("./down.ts")).down);

onCluster(program, "delete", "stop the cluster and remove all of it", async () => (await import("./delete.ts")).remove);

const image = program.command("image").description("manage the images that every node has");
onCluster(image, "load <file>", "load a Docker or OCI archive", async () => (await import("./image.ts")).load);
onCluster(image, "list", "list the images", async () => (await import("./image.ts")).list);

const node = program.command("node").description("grow the cluster, and cause its faults on demand");
for (const [verb, name, summary] of [
  ["add", "[name]", "add a local node: node-2, node-3 and so on"],
  ["kill", "<name>", "cut a local node's power: all its processes end at once"],
  ["start", "<name>", "start a node that was killed"],
  ["partition", "<name>", "cut a local node's link, while all on it keeps running"],
  ["heal", "<name>", "end a partition"],
  ["fence", "<name>", "assert that a node is down, which releases its pods and volumes"],
] as const) {
  onCluster(node, `${verb} ${name}`, summary, async () => (await import("./node.ts"))[verb]);
}

withEtcdOptions(
  onCluster(
    program,
    "server",
    "run the control plane of several machines",
    async () => (await import("./server.ts")).server,
  ),
)
  .option("--advertise <address>", "where the nodes reach it (default: as before, or the default route's)", address)
  .option("--api-names <names>", "DNS names by which agents and clients may reach it", hostNames)
  .option("--port <port>", "the API's port (default: as before, or 6443)", wholeNumber(1, 65_535))
  .option("--cluster-cidr <range>", "the addresses of a new cluster's pods (default: 10.128.0.0/14)", range(8, 22))
  .option("--service-cidr <range>", "the addresses of a new cluster's Services (default: 172.30.0.0/16)", range(12, 24))
  .addOption(appsDomain())
  .addOption(fenceCommand())
  .addOption(uidRange())
  .addOption(profile());

withRouterOptions(
  onCluster(program, "agent", "run this machine as a node", async () => (await import("./agent.ts")).agent),
  "the node's address",
)
  .addOption(new Option("--server <url>", "the server to join").env("UNDERWAY_SERVER").argParser(httpsUrl))
  .addOption(new Option("--token <token>", "from `token create`; not needed once joined").env("UNDERWAY_TOKEN"))
  .option("--name <name>", "the node's name, for good (default: the host's name)")
  .option("--address <address>", "where the server and other nodes reach this one", address)
  .addOption(
    new Option("--kubeconfig <file>", "join another control plane with these credentials").conflicts([
      "server",
      "token",
    ]),
  )
  .option("--pod-cidr <range>", "with --kubeconfig: this node's pods, if its Node names no range", range(16, 28))
  .option("--cluster-cidr <range>", "with --kubeconfig: the pods of all nodes", range(8, 28));

onCluster(program, "unit", "print a systemd unit", async () => (await import("./unit.ts")).unit)
  .addArgument(new Argument("<role>").choices(["server", "agent"]))
  .argument("[options...]", "those of the server or the agent, after --");

withEtcdOptions(
  onCluster(
    program,
    "migrate",
    "move a stopped cluster's store to etcd",
    async () => (await import("./migrate.ts")).migrate,
  ),
);

onCluster(
  program,
  "rotate-key",
  "encrypt all Secrets with a new key",
  async () => (await import("./rotate-key.ts")).rotateKey,
);

onCluster(program, "backup <file>", "save the cluster to a file", async () => (await import("./backup.ts")).backup)
  .option("--passphrase-file <file>", "encrypt the backup with the passphrase on this file's first line")
  .option("--pause <duration>", "the longest pause for copying volumes (default: 10m; an agent's: 15s)", durationMs)
  .option("--no-pause", "copy volumes while pods write to them, which can tear their data")
  .option("--without-store", "for a server on etcd: save all but the objects");

onCluster(program, "restore <file>", "make a cluster of a backup", async () => (await import("./backup.ts")).restore)
  .option("--passphrase-file <file>", "the passphrase that it was encrypted with")
  .option("--check", "only read the file, and say whether it is whole");

const token = program.command("token").description("let machines join a server");
onCluster(token, "create", "print a new token", async () => (await import("./token.ts")).create).addOption(
  new Option("--ttl <duration>", "how long it lasts; 0: for ever").argParser(durationMs).default(86_400_000, "24h"),
);

onCluster(program, "check", "say whether this host can run a cluster", async () => (await import("./check.ts")).check);

withAccessOptions(program.command("why"))
  .description("find the root cause of what is stuck, on any cluster or in a dump")
  .argument("[object...]", "KIND/NAME, as kubectl takes it (default: everything)")
  .option("-n, --namespace <name>", "the namespace to look in")
  .addOption(new Option("-A, --all-namespaces", "the whole cluster, or fail").conflicts("namespace"))
  .addOption(
    new Option("--from <path>", "read this dump, or - for standard input, and no cluster; can be repeated")
      .argParser((path, earlier: string[] = []) => [...earlier, path])
      .conflicts(["kubeconfig", "context", "dir"]),
  )
  .addOption(new Option("-o, --output <format>", "the form of the answer").choices(["text", "json"]).default("text"))
  .option("--html <file>", "also write the answer as one self-contained page")
  .action(async (words, options) => (await import("./why.ts")).why(words, options));

withAccessOptions(program.command("gather"))
  .description("save any cluster's objects and logs as a must-gather, without Secret values")
  .argument("[folder]", "a new or empty one (default: must-gather.local.TIME)")
  .option("-n, --namespace <name>", "only this namespace, and what is outside any")
  .action(async (folder, options) => (await import("./gather.ts")).gather(folder, options));

program
  .command("completion")
  .description("print the script that completes these commands in a shell")
  .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
  .action(async (shell) => (await import("./completion.ts")).completion(shell));

program
  .command("__complete [words...]", { hidden: true })
  .action(async (words) => (await import("./completion.ts")).complete(program, words));

// A reader that has seen enough, such as `head`, is no failure, and must not cut a start or a stop short.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

// The modes of files in images and volumes must not depend on the caller. A cluster's directory is private as a whole.
process.umask(0o022);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT_BAD_USE;
  } else {
    say(`underway: ${messageOf(error)}`);
    process.exitCode = 1;
  }
}
