// Go keeps a description of every type in its binaries, for reflection. This reads those of a 64-bit little-endian ELF file.
import { readFileSync } from "node:fs";

export interface GoField {
  readonly name: string;
  /** The struct tag's pairs, such as `json` and `patchMergeKey`. */
  readonly tags: Readonly<Record<string, string>>;
  readonly isEmbedded: boolean;
  readonly type: GoType;
}

const KINDS = {
  1: "bool",
  2: "int64",
  5: "int32",
  6: "int64",
  8: "byte",
  10: "int32",
  11: "int64",
  14: "float",
  21: "map",
  22: "pointer",
  23: "slice",
  24: "string",
  25: "struct",
} as const;

/** Offsets in the runtime's `abi.Type`, which what is special to each kind follows. */
const AT = { flags: 20, kind: 23, name: 40, rest: 48 };
const HAS_PACKAGE = 1;
const IS_EMBEDDED = 8;
const FIELD_BYTES = 24;

interface Section {
  readonly address: number;
  readonly bytes: Buffer;
}

function readSections(file: Buffer): Map<string, Section> {
  const word = (at: number): number => Number(file.readBigUInt64LE(at));
  const headers = Array.from({ length: file.readUInt16LE(60) }, (_, index) => word(40) + index * 64);
  const names = word((headers[file.readUInt16LE(62)] ?? 0) + 24);
  return new Map(
    headers.map((at) => {
      const name = names + file.readUInt32LE(at);
      const section = { address: word(at + 16), bytes: file.subarray(word(at + 24), word(at + 24) + word(at + 32)) };
      return [file.toString("latin1", name, file.indexOf(0, name)), section];
    }),
  );
}

class Binary {
  readonly #sections: Map<string, Section>;
  /** In a position-independent file, the loader fills in every pointer from this table. */
  readonly #relocations = new Map<number, number>();
  /** The address from which names and types are counted. */
  readonly base: number;

  constructor(path: string) {
    this.#sections = readSections(readFileSync(path));
    this.base = this.section(".data.rel.ro", ".rodata").address;
    const table = this.#sections.get(".rela")?.bytes ?? Buffer.alloc(0);
    for (let at = 0; at < table.length; at += 24) {
      this.#relocations.set(Number(table.readBigUInt64LE(at)), Number(table.readBigUInt64LE(at + 16)));
    }
  }

  section(...names: string[]): Section {
    const found = names.map((name) => this.#sections.get(name)).find(Boolean);
    if (!found) throw new Error(`the binary has no section ${names.join(" or ")}`);
    return found;
  }

  from(address: number): Buffer {
    for (const { address: start, bytes } of this.#sections.values()) {
      if (start > 0 && address >= start && address < start + bytes.length) return bytes.subarray(address - start);
    }
    throw new Error(`no section holds the address ${address}`);
  }

  word(address: number): number {
    return this.#relocations.get(address) ?? Number(this.from(address).readBigUInt64LE());
  }

  /** A name is a byte of flags, its text, and perhaps a tag. Each text follows its length, a varint. */
  name(address: number): { flags: number; text: string; tag: string } {
    const bytes = this.from(address);
    let at = 1;
    const next = (): string => {
      let length = 0;
      for (let shift = 0, byte = 0x80; byte & 0x80; shift += 7)
        length |= ((byte = bytes.readUInt8(at++)) & 0x7f) << shift;
      return bytes.toString("utf8", at, (at += length));
    };
    const flags = bytes.readUInt8();
    return { flags, text: next(), tag: flags & 2 ? next() : "" };
  }
}

export class GoType {
  readonly #binary: Binary;
  readonly #address: number;
  readonly kind: (typeof KINDS)[keyof typeof KINDS] | undefined;

  constructor(binary: Binary, address: number) {
    this.#binary = binary;
    this.#address = address;
    this.kind = KINDS[(binary.from(address).readUInt8(AT.kind) & 31) as keyof typeof KINDS];
  }

  /** Of a named struct, such as `github.com/openshift/api/route/v1.Route`. */
  get structName(): string | undefined {
    const bytes = this.#binary.from(this.#address);
    if (this.kind !== "struct" || !(bytes.readUInt8(AT.flags) & HAS_PACKAGE)) return undefined;
    const text = (at: number): string => this.#binary.name(this.#binary.base + bytes.readInt32LE(at)).text;
    return `${text(AT.rest + 32)}.${text(AT.name).split(".").at(-1)}`;
  }

  /** What a pointer points at, a slice holds, or a map maps to. */
  get element(): GoType {
    return new GoType(this.#binary, this.#binary.word(this.#address + AT.rest + (this.kind === "map" ? 8 : 0)));
  }

  get fields(): GoField[] {
    const first = this.#binary.word(this.#address + AT.rest + 8);
    return Array.from({ length: this.#binary.word(this.#address + AT.rest + 16) }, (_, index) => {
      const at = first + index * FIELD_BYTES;
      const { flags, text, tag } = this.#binary.name(this.#binary.word(at));
      return {
        name: text,
        tags: Object.fromEntries([...tag.matchAll(/(\w+):"([^"]*)"/g)].map(([, key, value]) => [key, value])),
        isEmbedded: (flags & IS_EMBEDDED) !== 0,
        type: new GoType(this.#binary, this.#binary.word(at + 8)),
      };
    });
  }
}

/** The structs to which the binary has a pointer type, by `structName`. Every API kind is one. */
export function readGoStructs(binaryPath: string): Map<string, GoType> {
  const binary = new Binary(binaryPath);
  const links = binary.section(".data.rel.ro.typelink", ".typelink").bytes;
  const structs = new Map<string, GoType>();
  for (let at = 0; at < links.length; at += 4) {
    const type = new GoType(binary, binary.base + links.readInt32LE(at));
    const name = type.kind === "pointer" ? type.element.structName : undefined;
    if (name) structs.set(name, type.element);
  }
  return structs;
}
