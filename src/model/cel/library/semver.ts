import { fail } from "../errors.ts";
import { BOOL, INT, STRING, type Type } from "../types.ts";
import { Box, order } from "../values.ts";
import { comparisons, func, method, SCANS, succeeds, type Overload } from "./overload.ts";

type Identifier = bigint | string;

/** Build metadata takes no part in equality or order. */
interface Version {
  readonly release: readonly bigint[];
  readonly prerelease: readonly Identifier[];
}

const SEMVER: Type<Box<Version>> = { name: "kubernetes.Semver", maxSize: 1 };
const PARTS = /^([\d.]+)(?:-([-.\da-zA-Z]+))?(?:\+[-\da-zA-Z]+(?:\.[-\da-zA-Z]+)*)?$/;

/** Drops a leading `v` and leading zeros, and fills in a missing minor or patch number. */
function normalized(text: string): string {
  const [major = "", minor = "0", ...rest] = text.replace(/^v/, "").split(".");
  return [major, minor, rest.join(".") || "0"].map((part) => part.replace(/^0+(?=\d)/, "")).join(".");
}

function semver(text: string, normalize: boolean = false): Box<Version> {
  const invalid = (): never => fail(`"${text}" is not a semantic version, such as 1.2.3`);
  const number = (digits: string): bigint => (/^(0|[1-9]\d{0,19})$/.test(digits) ? BigInt(digits) : invalid());
  const [, numbers = "", labels] = PARTS.exec(normalize ? normalized(text) : text) ?? invalid();
  const release = numbers.split(".").map(number);
  const prerelease = labels?.split(".").map((label) => (/\D/.test(label) ? label : number(label))) ?? [];
  return release.length === 3 ? new Box(SEMVER, { release, prerelease }) : invalid();
}

/** Numbers come before words, and a list before those that extend it. */
function compareIdentifiers(a: readonly Identifier[], b: readonly Identifier[]): number {
  const at = a.findIndex((identifier, index) => identifier !== b[index]);
  const [x, y] = [a[at], b[at]];
  if (x === undefined || y === undefined) return order(a.length, b.length);
  return typeof x === typeof y ? order(x, y) : typeof x === "bigint" ? -1 : 1;
}

function compareVersions(a: Version, b: Version): number {
  return (
    compareIdentifiers(a.release, b.release) ||
    order(a.prerelease.length === 0, b.prerelease.length === 0) ||
    compareIdentifiers(a.prerelease, b.prerelease)
  );
}

export const semverFunctions: readonly Overload[] = [
  func("semver", [STRING], SEMVER, semver, SCANS),
  func("semver", [STRING, BOOL], SEMVER, semver, SCANS),
  func("isSemver", [STRING], BOOL, succeeds(semver), SCANS),
  func("isSemver", [STRING, BOOL], BOOL, succeeds(semver), SCANS),
  ...["major", "minor", "patch"].map((name, at) => method(name, [SEMVER], INT, ({ data }) => data.release[at] ?? 0n)),
  ...comparisons(SEMVER, compareVersions),
];
