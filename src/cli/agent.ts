import type { ClusterDir } from "../cluster/directory.ts";
import { type AgentWishes, runAgent } from "../cluster/machine/agent.ts";
import { exitWith, print, say } from "./output.ts";

export async function agent(dir: ClusterDir, wishes: AgentWishes): Promise<void> {
  // The programs that the agent starts have no use for it.
  delete process.env.UNDERWAY_TOKEN;
  print(`The node ${await runAgent(dir, wishes, say).catch(exitWith)} is ready.`);
}
