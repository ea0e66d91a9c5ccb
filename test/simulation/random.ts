/** A stream of numbers that its seed alone decides: a Weyl sequence through MurmurHash3's finalizer. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = scramble(seed);
  }

  /** From 0 up to 1, as `Math.random`. */
  next = (): number => scramble((this.#state = (this.#state + 0x9e3779b9) | 0)) / 2 ** 32;

  /** Both ends are included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  chance(share: number): boolean {
    return this.next() < share;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)];
  }

  bytes(length: number): Buffer {
    return Buffer.from(Array.from({ length }, () => this.between(0, 255)));
  }

  uuid(): string {
    const hex = this.bytes(15).toString("hex");
    return hex.replace(/(.{8})(.{4})(.{3})(.{3})/, "$1-$2-4$3-8$4-");
  }
}

function scramble(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}
