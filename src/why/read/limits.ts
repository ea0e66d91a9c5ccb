// What a dump may cost. docs/why.md states these.
export const MIB = 2 ** 20;

/** One file of objects, or one zip archive that is not a file of its own. Either is held in memory whole. */
export const MAX_FILE_BYTES = 256 * MIB;
/** One object in YAML that is not as Go writes it, and so needs the slow parser. */
export const MAX_UNUSUAL_YAML_BYTES = 4 * MIB;
export const MAX_DEPTH = 100;

export const MAX_NESTED_ARCHIVES = 4;
/** Archives may unpack to this much, and beyond it to `MAX_EXPANSION` times their own size. */
export const FREE_EXPANSION_BYTES = 64 * MIB;
export const MAX_EXPANSION = 300;

export const LOG_TAIL_BYTES = 16 * 1024;
export const LOG_TAIL_LINES = 20;
/** For each node and topic. */
export const MAX_JOURNAL_LINES = 200;
export const MAX_AUDIT_ENTRIES = 100_000;
export const MAX_SKIPPED = 200;

/** A copy of a slice of a text. V8 keeps the whole text alive for the sake of the slice itself. */
export const detached = (slice: string): string => Buffer.from(slice).toString();
