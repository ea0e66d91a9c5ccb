// Writers append a line to their volume, sync it, and then note it outside the cluster. This compares the two.

/** A line is a node, an id for one run of a container, and a count. */
const LINE = /node-\d+ [0-9a-f-]{36} \d+(?=\n)/g;

export const linesIn = (text: string): string[] => text.match(LINE) ?? [];

/** Promises 4 and 7, by what a volume holds. The receipts must have been read before it. */
export function faultsOfVolume(name: string, receipts: string, content: string) {
  const lines = linesIn(content);
  const stored = new Set(lines);
  const lost = linesIn(receipts).filter((line) => !stored.has(line));

  // Pods on one node may share the volume. But once another node has written, no earlier run may again.
  const [current, ended, late] = [new Set(), new Set(), []];
  let holder;
  for (const line of lines) {
    const [node, run] = line.split(" ");
    if (node !== holder) for (const each of current) ended.add(each);
    holder = node;
    if (ended.has(run)) late.push(line);
    current.add(run);
  }
  return {
    4: late.length > 0 ? [`${name} has "${late[0]}" after another node's writes`] : [],
    7: lost.length > 0 ? [`${name} has lost ${lost.length} synced writes, of which the first is "${lost[0]}"`] : [],
  };
}
