import type { ClusterDir } from "../cluster/directory.ts";
import { type AgentWishes, runAgent } from "../cluster/machine/agent.ts";
import { exitWith, print, say } from "./output.ts";

export async function agent(dir: ClusterDir, wishes: AgentWishes): Promise<void> {
  print(`The node ${await runAgent(dir, wishes, say).catch(exitWith)} is ready.`);
}
