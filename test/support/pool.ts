// A Vitest pool that gives each test file network and mount namespaces of its own. Files that run side by side then share
// no port, and a node that copies its mounts from the test never holds on to another file's.
import { ForksPoolWorker, type PoolRunnerInitializer } from "vitest/node";

const NAMESPACES = ["--net", "--mount", "--propagation=private"];
const WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"];

class IsolatedWorker extends ForksPoolWorker {
  constructor(options) {
    super({ ...options, execArgv: [...NAMESPACES, ...WITH_LOOPBACK, process.execPath, ...options.execArgv] });
  }

  /** Vitest has no option for the program that it forks, and reads this one before its first `await`. */
  override start(): Promise<void> {
    const node = process.execPath;
    process.execPath = "unshare";
    const started = super.start();
    process.execPath = node;
    return started;
  }
}

export const isolatedPool: PoolRunnerInitializer = {
  name: "isolated",
  createPoolWorker: (options) => new IsolatedWorker(options),
};
