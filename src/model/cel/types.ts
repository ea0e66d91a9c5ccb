/** A CEL type. `V` is the form that its values have here, so that a library function is typed by its signature. */
export interface Type<V = unknown> {
  readonly name: string;
  /** A list's item, a map's key and value, or what an optional holds. */
  readonly params?: readonly Type[];
  /** Present on objects alone. Takes the name as the JSON has it. */
  readonly field?: (name: string) => Type | undefined;
  /** Stands, in a signature, for whichever type the arguments have. */
  readonly generic?: boolean;
  /** The most characters, bytes or items that a value can hold. Absent: unknown. */
  readonly maxSize?: number;
  /** On an int that is written out and not negative: its value, which bounds what some functions return. */
  readonly constant?: number;
  /** On a list whose order does not matter: the fields that identify an item, or none if the whole item does. */
  readonly identity?: readonly string[];
  /** Never set. */
  readonly sample?: V;
}

export const BOOL: Type<boolean> = { name: "bool", maxSize: 1 };
export const INT: Type<bigint> = { name: "int", maxSize: 1 };
export const DOUBLE: Type<number> = { name: "double", maxSize: 1 };
export const STRING: Type<string> = { name: "string" };
export const BYTES: Type<Uint8Array> = { name: "bytes" };
export const NULL: Type<null> = { name: "null_type", maxSize: 1 };
/** Known only when the expression runs. */
export const DYN: Type = { name: "dyn" };
/** The item of `[]`, which becomes whatever it meets. */
export const OPEN: Type = { name: "dyn", maxSize: 0 };

const NEVER_NULL = new Set(["bool", "int", "uint", "double", "string", "bytes", "list", "map", "type"]);
const SHORT_NAMES: Readonly<Record<string, string>> = {
  null_type: "null",
  "google.protobuf.Timestamp": "timestamp",
  "google.protobuf.Duration": "duration",
};

export function isDyn(type: Type): boolean {
  return type.name === "dyn";
}

export function paramOf(type: Type, index: number = 0): Type {
  return type.params?.[index] ?? DYN;
}

export function maxSizeOf(type: Type): number {
  return type.maxSize ?? Infinity;
}

export function objectType(name: string, fields: Readonly<Record<string, Type>>): Type {
  const known = new Map(Object.entries(fields));
  return { name, field: (field) => known.get(field), maxSize: 0 };
}

export function formatType({ name, params }: Type): string {
  return params ? `${name}(${params.map(formatType).join(", ")})` : (SHORT_NAMES[name] ?? name);
}

/** The type that covers the values of both, or undefined if they do not mix. */
export function unify(a: Type, b: Type): Type | undefined {
  if (a === OPEN || b === OPEN) return a === OPEN ? b : a;
  const maxSize = Math.max(maxSizeOf(a), maxSizeOf(b));
  if (isDyn(a) || isDyn(b)) return { ...DYN, maxSize };
  if (a.name !== b.name) {
    const other = a.name === NULL.name ? b : b.name === NULL.name ? a : undefined;
    return other && !NEVER_NULL.has(other.name) ? other : undefined;
  }
  const params = a.params?.map((param, index) => unify(param, paramOf(b, index)));
  return !params || params.every((param) => param !== undefined)
    ? { ...a, params, maxSize, constant: undefined }
    : undefined;
}

/** Whether an argument suits a parameter. What each generic turns out to be is noted in `bound`. */
export function accepts(param: Type, argument: Type, bound: Map<string, Type>): boolean {
  if (param.generic) {
    const type = unify(bound.get(param.name) ?? OPEN, argument);
    if (type) bound.set(param.name, type);
    return type !== undefined;
  }
  if (isDyn(param) || isDyn(argument)) return true;
  if (param.name !== argument.name) return argument.name === NULL.name && !NEVER_NULL.has(param.name);
  return param.params?.every((inner, index) => accepts(inner, paramOf(argument, index), bound)) ?? true;
}

export function substitute(type: Type, bound: ReadonlyMap<string, Type>): Type {
  if (type.generic) return bound.get(type.name) ?? DYN;
  return type.params ? { ...type, params: type.params.map((param) => substitute(param, bound)) } : type;
}
