/** From now on the signals that would end the process abort this instead, so that a command can undo its work. */
export function interruption(): AbortSignal {
  const interrupted = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(name, () => interrupted.abort(new Error(`Interrupted by ${name}.`)));
  }
  return interrupted.signal;
}
