// Declares the commands. Each one's code is in a file of its own, loaded only when it runs.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { ClusterDir, DEFAULT_DIR } from "../cluster/directory.ts";
import type { ReplaceablePart } from "../controllers/index.ts";
import { MOST_FAKE_NODES, MOST_LOCAL_NODES } from "../cluster/settings.ts";
import { messageOf } from "../model/log.ts";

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
    .default(DEFAULT_DIR);
  const command = parent.command(usage).description(summary).addOption(dir.argParser(notEmpty));
  return command.action(async () => {
    const options = command.opts<Options & { dir: string }>();
    await (
      await load()
    )(new ClusterDir(options.dir), options, ...command.args);
  });
}

function notEmpty(text: string): string {
  if (text === "") throw new InvalidArgumentError("It must name a directory.");
  return text;
}

function executable(path: string): string {
  if (path === "") return path;
  const file = statSync(path, { throwIfNoEntry: false });
  if (file?.isFile() && file.mode & 0o111) return resolve(path);
  throw new InvalidArgumentError("It must be the path of a program, with no arguments.");
}

function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

/** In a fixed order, so that the same parts are the same setting. */
function parts(text: string): ReplaceablePart[] {
  const named = new Set(text === "none" ? [] : text.split(",").map((name) => name.trim()));
  const known = (["scheduler", "controllers"] as const).filter((part) => named.has(part));
  if (known.length === named.size) return known;
  throw new InvalidArgumentError('It must be "scheduler", "controllers", both with a comma between, or "none".');
}

onCluster(
  program,
  "up",
  "start or resume a cluster; returns when a pod can run",
  async () => (await import("./up.ts")).up,
)
  .option("--nodes <count>", "how many local nodes it has (default: 1, or as before)", wholeNumber(1, MOST_LOCAL_NODES))
  .option("--fake-nodes <count>", "how many nodes that run no containers it has", wholeNumber(0, MOST_FAKE_NODES))
  .option("--fence-command <program>", "powers off the node that is its one argument ('': none)", executable)
  .addOption(
    new Option("--profile <name>", "upstream: upstream's timers, and no forced steps").choices(["default", "upstream"]),
  )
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

onCluster(program, "check", "say whether this host can run a cluster", async () => (await import("./check.ts")).check);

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
    process.stderr.write(`underway: ${messageOf(error)}\n`);
    process.exitCode = 1;
  }
}
