/** Replaces each `$(NAME)` that has a value and leaves the others as they are. `$$` is one dollar sign. */
export function expand(text: string, valueOf: (name: string) => string | undefined): string {
  const closed = text.lastIndexOf(")") + 1;
  // No reference can end in the tail, and searching it for one would take quadratic time.
  const head = text
    .slice(0, closed)
    .replace(/\$\$|\$\(([^)]*)\)/g, (match, name?: string) => (name === undefined ? "$" : (valueOf(name) ?? match)));
  return head + text.slice(closed).replaceAll("$$", () => "$");
}
