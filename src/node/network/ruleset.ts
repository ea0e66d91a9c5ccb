// An nftables table as data, and the script that turns one into another. Pure.

export interface NftSet {
  readonly kind: "set" | "map";
  /** Such as `type ipv4_addr;`. It never changes under one name. */
  readonly declaration: string;
  /** A set's values are empty. */
  readonly elements: Map<string, string>;
}

export interface Chain {
  /** Such as `type nat hook output priority -100;`. It never changes under one name. */
  readonly hook?: string;
  readonly rules: readonly string[];
}

export class Ruleset {
  readonly sets = new Map<string, NftSet>();
  readonly chains = new Map<string, Chain>();

  /** Declares a set or a map, unless it has been, and returns its elements. */
  declare(kind: NftSet["kind"], name: string, declaration: string): Map<string, string> {
    const set = this.sets.get(name) ?? { kind, declaration, elements: new Map() };
    this.sets.set(name, set);
    return set.elements;
  }
}

/**
 * One transaction that leads from `applied` to `wanted`, or from anything if `applied` is unknown. Empty if they agree.
 * A ruleset without chains stands for no table.
 */
export function scriptFor(tableName: string, wanted: Ruleset, applied: Ruleset | undefined): string {
  const table = `ip ${tableName}`;
  const removal = [`add table ${table}\n`, `delete table ${table}\n`].join("");
  if (wanted.chains.size === 0) return applied?.chains.size === 0 ? "" : removal;
  const old = applied ?? new Ruleset();
  const lines = old.chains.size > 0 ? [] : [`${removal}add table ${table}`];

  // A thing is added before whatever refers to it, and deleted after.
  for (const [name, { kind, declaration }] of wanted.sets)
    if (!old.sets.has(name)) lines.push(`add ${kind} ${table} ${name} { ${declaration} }`);
  for (const [name, { hook }] of wanted.chains)
    if (!old.chains.has(name)) lines.push(`add chain ${table} ${name}${hook ? ` { ${hook} }` : ""}`);
  for (const [name, { rules }] of wanted.chains) {
    const before = old.chains.get(name)?.rules;
    if (before?.join("\n") === rules.join("\n")) continue;
    if (before) lines.push(`flush chain ${table} ${name}`);
    for (const rule of rules) lines.push(`add rule ${table} ${name} ${rule}`);
  }
  for (const [name, { elements }] of wanted.sets) {
    const before = old.sets.get(name)?.elements ?? new Map<string, string>();
    const removed = differing(before, elements).map(([key]) => key);
    const added = differing(elements, before).map(([key, value]) => (value ? `${key} : ${value}` : key));
    if (removed.length > 0) lines.push(`delete element ${table} ${name} { ${removed.join(", ")} }`);
    if (added.length > 0) lines.push(`add element ${table} ${name} { ${added.join(", ")} }`);
  }
  const unwanted = [...old.chains.keys()].filter((name) => !wanted.chains.has(name));
  for (const verb of ["flush", "delete"]) for (const name of unwanted) lines.push(`${verb} chain ${table} ${name}`);
  for (const [name, { kind }] of old.sets) if (!wanted.sets.has(name)) lines.push(`delete ${kind} ${table} ${name}`);
  return lines.map((line) => `${line}\n`).join("");
}

function differing(these: ReadonlyMap<string, string>, those: ReadonlyMap<string, string>): [string, string][] {
  const found: [string, string][] = [];
  these.forEach((value, key) => those.get(key) !== value && found.push([key, value]));
  return found;
}
