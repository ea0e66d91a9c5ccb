// The CRI log format. Each record is a line, `<time> <stream> <P or F> <text>`, where P marks a part of a longer line.
// Text is handled as Latin-1, which passes any bytes through.
const RECORD = /^(\S+) \S+ ([PF])\S*(?: |$)/;

export function isPartial(record: string): boolean {
  return RECORD.exec(record)?.[2] === "P";
}

/** Returns a function that takes the log's bytes, in any portions, and gives what the container wrote. */
export function recordDecoder(sinceMs: number | undefined, withTimes: boolean): (bytes: Buffer) => Buffer {
  let unfinished = "";
  let isAtLineStart = true;
  return (bytes) => {
    const records = (unfinished + bytes.toString("latin1")).split("\n");
    unfinished = records.pop() ?? "";
    let output = "";
    for (const record of records) {
      const [prefix, time = "", tag] = RECORD.exec(record) ?? [];
      if (prefix === undefined || (sinceMs !== undefined && Date.parse(time) < sinceMs)) continue;
      if (withTimes && isAtLineStart) output += `${inUtc(time)} `;
      isAtLineStart = tag === "F";
      output += record.slice(prefix.length) + (isAtLineStart ? "\n" : "");
    }
    return Buffer.from(output, "latin1");
  };
}

/** With all nine digits of the fraction, so that times sort as text. */
function inUtc(time: string): string {
  const ms = Date.parse(time);
  const fraction = /\.(\d+)/.exec(time)?.[1] ?? "";
  return Number.isNaN(ms) ? time : `${new Date(ms).toISOString().slice(0, -4)}${fraction.padEnd(9, "0")}Z`;
}
