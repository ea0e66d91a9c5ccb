import { realpathSync } from "node:fs";
import type { ClusterDir } from "../cluster/directory.ts";
import { NODE_FLAGS, ROOMY_NODE_FLAGS } from "../cluster/supervisor.ts";
import { print } from "./output.ts";

/** Prints a systemd unit that runs `server` or `agent` with these further arguments. */
export function unit(dir: ClusterDir, _options: unknown, role: string, ...rest: string[]): void {
  const command = [
    process.execPath,
    ...(role === "server" ? ROOMY_NODE_FLAGS : NODE_FLAGS),
    realpathSync(process.argv[1] ?? ""),
    role,
    "--dir",
    dir.path,
    ...rest,
  ];
  print(`[Unit]
Description=Underway ${role}
Wants=network-online.target
After=network-online.target
RequiresMountsFor=${quoted(dir.path)}
StartLimitIntervalSec=0

[Service]
Type=exec
EnvironmentFile=-/etc/underway/${role}.env
ExecStart=${command.map((word) => quoted(word).replaceAll("$", "$$$$")).join(" ")}
# On cgroup v2 the process leaves the unit's cgroup, so the journal knows its output by this name alone.
SyslogIdentifier=underway-${role}
Restart=on-failure
RestartSec=1
# Containers and volume exports outlive this process, in cgroups that it manages.
KillMode=process
Delegate=yes
TasksMax=infinity
LimitNOFILE=1048576

[Install]
WantedBy=multi-user.target`);
}

/** systemd reads JSON's escapes within double quotes. */
function quoted(word: string): string {
  return /^[\w./:=,@+-]+$/.test(word) ? word : JSON.stringify(word).replaceAll("%", "%%");
}
