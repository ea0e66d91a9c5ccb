// What the server and the agents say about their own processes.
import { readdirSync, readFileSync } from "node:fs";
import { counter, type Family, gauge } from "../model/prometheus.ts";
import { versionInfo } from "../model/version.ts";

export function processMetrics(): Family[] {
  const { user, system } = process.cpuUsage();
  const { rss, heapUsed, heapTotal } = process.memoryUsage();
  const read = (file: string, pattern: RegExp): number =>
    Number(pattern.exec(readFileSync(`/proc/self/${file}`, "utf8"))?.[1] ?? Infinity);
  const build = Object.fromEntries(
    Object.entries(versionInfo())
      .filter(([field]) => !field.startsWith("emulation"))
      .map(([field, value]) => [field.replace(/[A-Z]/g, "_$&").toLowerCase(), value]),
  );
  return [
    gauge("kubernetes_build_info", "Always 1. Its labels give the version.", [{ labels: build, value: 1 }]),
    counter("process_cpu_seconds_total", "CPU time used, by the process and for it.", (user + system) / 1e6),
    gauge("process_resident_memory_bytes", "Memory that is resident.", rss),
    gauge("process_virtual_memory_bytes", "Address space in use.", read("status", /^VmSize:\s+(\d+)/m) * 1024),
    gauge("process_start_time_seconds", "When the process started, in Unix time.", performance.timeOrigin / 1000),
    gauge("process_open_fds", "File descriptors that are open.", readdirSync("/proc/self/fd").length),
    gauge("process_max_fds", "The limit on file descriptors.", read("limits", /^Max open files\s+(\d+)/m)),
    gauge("nodejs_heap_size_used_bytes", "The part of the JavaScript heap that holds objects.", heapUsed),
    gauge("nodejs_heap_size_total_bytes", "The size of the JavaScript heap.", heapTotal),
  ];
}
