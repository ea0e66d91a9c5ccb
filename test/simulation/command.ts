// `npm run simulate`. See test/README.md.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { buildSimulator } from "./bundle.ts";

const args = process.argv.slice(2);
const program = await buildSimulator({ hasBugs: args.some((arg) => arg.startsWith("--bug")) });
// Ctrl-C reaches the simulator too. This process stays to remove its bundle.
process.on("SIGINT", () => {});
const simulator = spawn(process.execPath, ["--max-semi-space-size=64", program, ...args], { stdio: "inherit" });
process.exitCode = (await once(simulator, "exit"))[0] ?? 1;
rmSync(program);
