import { memoizedByText } from "./memo.ts";

/** An amount such as `100m` or `1.5Gi`, held exactly, with the notation in which it was written. */
export interface Quantity {
  /** The amount in billionths, upstream's finest precision. Anything finer is rounded away from zero. */
  readonly nanos: bigint;
  readonly notation: "decimal" | "binary" | "exponent";
}

const NANOS_PER_UNIT = 1_000_000_000n;
const DECIMAL_SUFFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const PATTERN = /^([-+]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([-+]?\d{1,4})|([numkMGTPE]?))$/;
const LONGEST_TEXT = 100;
const LONG_EXPONENT = /[eE][-+]?\d{4}/;
const HUGE_NANOS = 10n ** 90n;

export function parseQuantity(text: string): Quantity | undefined {
  const quantity = isWithinBounds(text) ? read(text) : undefined;
  if (!quantity || (quantity.nanos < HUGE_NANOS && quantity.nanos > -HUGE_NANOS)) return quantity;
  // The canonical form is what is stored, so that must be within bounds too: 1000e999 would be 1e1002.
  return isWithinBounds(formatQuantity(quantity)) ? quantity : undefined;
}

function isWithinBounds(text: string): boolean {
  return text.length <= LONGEST_TEXT && !LONG_EXPONENT.test(text);
}

const read = memoizedByText((text): Quantity | undefined => {
  const [, sign, whole = "", fraction = "", binary, exponent, decimal = ""] = PATTERN.exec(text) ?? [];
  if (whole + fraction === "") return undefined;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(binary ?? ""));
  const shift = DECIMAL_SUFFIXES.indexOf(decimal) * 3 + Number(exponent ?? 0) - fraction.length;
  const nanos = shift >= 0 ? digits * 10n ** BigInt(shift) : divideUp(digits, 10n ** BigInt(-shift));
  return { nanos: sign === "-" ? -nanos : nanos, notation: binary ? "binary" : exponent ? "exponent" : "decimal" };
});

/** The canonical form: no fraction, and the largest suffix that loses nothing. */
export function formatQuantity({ nanos, notation }: Quantity): string {
  if (nanos === 0n) return "0";
  const units = nanos / NANOS_PER_UNIT;
  if (notation === "binary" && nanos % NANOS_PER_UNIT === 0n && (units >= 1024n || units <= -1024n)) {
    const [amount, steps] = reduce(units, 1024n, BINARY_SUFFIXES.length - 1);
    return `${amount}${BINARY_SUFFIXES[steps]}`;
  }
  const [amount, steps] = reduce(nanos, 1000n, notation === "exponent" ? Infinity : DECIMAL_SUFFIXES.length - 1);
  if (notation !== "exponent") return `${amount}${DECIMAL_SUFFIXES[steps]}`;
  return steps === 3 ? `${amount}` : `${amount}e${steps * 3 - 9}`;
}

function reduce(amount: bigint, base: bigint, maxSteps: number): [amount: bigint, steps: number] {
  let steps = 0;
  for (; steps < maxSteps && amount % base === 0n; steps++) amount /= base;
  return [amount, steps];
}

function divideUp(amount: bigint, by: bigint): bigint {
  return (amount + (amount < 0n ? 1n - by : by - 1n)) / by;
}

// The rest take the text of quantities that the API has accepted. An absent one counts as zero.

function quantityOf(text: string | undefined): Quantity {
  // A sum can be longer than any text that is accepted.
  const quantity = read(text ?? "0");
  if (!quantity) throw new Error(`${JSON.stringify(text)} is not a quantity`);
  return quantity;
}

/** Whole units, such as bytes, rounded up. */
export function unitsOf(text: string | undefined): number {
  return Number(divideUp(quantityOf(text).nanos, NANOS_PER_UNIT));
}

/** Thousandths, such as millicores, rounded up. */
export function millisOf(text: string | undefined): number {
  return Number(divideUp(quantityOf(text).nanos, 1_000_000n));
}

export function compareQuantities(a: string | undefined, b: string | undefined): number {
  return Math.sign(Number(quantityOf(a).nanos - quantityOf(b).nanos));
}

export function addQuantities(a: string | undefined, b: string | undefined): string {
  return combine(quantityOf(a), quantityOf(b), 1n);
}

export function subtractQuantities(a: string | undefined, b: string | undefined): string {
  return combine(quantityOf(a), quantityOf(b), -1n);
}

function combine(a: Quantity, b: Quantity, sign: bigint): string {
  return formatQuantity({ nanos: a.nanos + sign * b.nanos, notation: a.nanos === 0n ? b.notation : a.notation });
}
