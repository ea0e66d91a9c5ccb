// Upstream's dialect departs from RFC 6902 in ways that scripts rely on, which is why no library does this job:
// `replace` may name a missing key, `test` finds null at one, and an index may count from the end.
import { requireBounded } from "../documents.ts";
import { asText, clone, equal, getOwn, isJsonObject, setOwn, type JsonObject } from "../json.ts";
import { messageOf } from "../log.ts";
import { badRequest, statusError, tooLarge } from "../status.ts";

const MAX_OPERATIONS = 10_000;
/** Each `copy` can double the document. */
const MAX_COPIED_BYTES = 3 * 1024 * 1024;

/** A JSON patch. The result shares nothing with the arguments. An operation that does not apply is a 422. */
export function applyJsonPatch(document: unknown, patch: unknown): unknown {
  if (!Array.isArray(patch) || !patch.every(isJsonObject)) throw badRequest("a JSON patch must be a list of objects");
  if (patch.length > MAX_OPERATIONS) {
    throw tooLarge(`The allowed maximum operations in a JSON patch is ${MAX_OPERATIONS}, got ${patch.length}`);
  }
  const state: State = { holder: { root: clone(document) }, copiedBytes: 0 };
  for (const [index, operation] of patch.entries()) {
    try {
      perform(operation, state);
    } catch (error) {
      if (!(error instanceof Inapplicable)) throw error;
      const message = `operation ${index} (${asText(operation.op)}): ${error.message}`;
      throw statusError("Invalid", "the server rejected our request due to an error in our request", {
        causes: [{ reason: "FieldValueInvalid", field: "patch", message }],
      });
    }
  }
  // An operation can put a deep value at a deep place.
  requireBounded(state.holder.root, "the patched object");
  return state.holder.root;
}

class Inapplicable extends Error {}

interface State {
  /** Gives the document a parent, so that the empty pointer is no special case. */
  readonly holder: JsonObject;
  copiedBytes: number;
}

interface Place {
  readonly parent: JsonObject | unknown[];
  readonly key: string;
  readonly pointer: string;
}

function perform({ op, path, from, value = null }: JsonObject, state: State): void {
  const at = (pointer: unknown): Place => locate(state.holder, pointer);
  switch (op) {
    case "add":
      return add(at(path), clone(value));
    case "remove":
      return void remove(at(path));
    case "replace":
      return replace(at(path), clone(value));
    case "move": {
      const moved = remove(at(from));
      return add(at(path), moved);
    }
    case "copy": {
      const copied = existing(at(from));
      state.copiedBytes += sizeOfCopy(copied);
      if (state.copiedBytes > MAX_COPIED_BYTES) throw new Inapplicable(`copies exceed ${MAX_COPIED_BYTES} bytes`);
      return add(at(path), clone(copied));
    }
    case "test":
      if (!equal(read(at(path)) ?? null, value)) throw new Inapplicable(`${String(path)} has another value`);
      return;
    default:
      throw new Inapplicable("op must be add, remove, replace, move, copy or test");
  }
}

/** Earlier operations may have made the value too deep to encode. */
function sizeOfCopy(value: unknown): number {
  try {
    requireBounded(value, "the copy");
  } catch (error) {
    throw new Inapplicable(messageOf(error));
  }
  return JSON.stringify(value).length;
}

function locate(holder: JsonObject, pointer: unknown): Place {
  if (typeof pointer !== "string" || (pointer !== "" && !pointer.startsWith("/"))) {
    throw new Inapplicable(`a path must start with a slash, unlike ${JSON.stringify(pointer)}`);
  }
  let place: Place = { parent: holder, key: "root", pointer: "" };
  for (const step of pointer.split("/").slice(1)) {
    const parent = existing(place);
    if (!Array.isArray(parent) && !isJsonObject(parent)) throw new Inapplicable(`${place.pointer} has no children`);
    place = { parent, key: step.replaceAll("~1", "/").replaceAll("~0", "~"), pointer: `${place.pointer}/${step}` };
  }
  return place;
}

function indexOf({ key, pointer }: Place, length: number): number {
  const index = /^-?\d+$/.test(key) ? Number(key) : NaN;
  if (!(index >= -length && index < length)) throw new Inapplicable(`${pointer} is outside the list`);
  return index < 0 ? index + length : index;
}

function read(place: Place): unknown {
  const { parent, key } = place;
  return Array.isArray(parent) ? parent[indexOf(place, parent.length)] : getOwn(parent, key);
}

function existing(place: Place): unknown {
  const value = read(place);
  if (value === undefined) throw new Inapplicable(`${place.pointer} does not exist`);
  return value;
}

function add(place: Place, value: unknown): void {
  const { parent, key } = place;
  if (Array.isArray(parent)) parent.splice(key === "-" ? parent.length : indexOf(place, parent.length + 1), 0, value);
  else setOwn(parent, key, value);
}

function replace(place: Place, value: unknown): void {
  const { parent, key } = place;
  if (Array.isArray(parent)) parent[indexOf(place, parent.length)] = value;
  else setOwn(parent, key, value);
}

function remove(place: Place): unknown {
  const { parent, key } = place;
  const value = existing(place);
  if (Array.isArray(parent)) parent.splice(indexOf(place, parent.length), 1);
  else delete parent[key];
  return value;
}
