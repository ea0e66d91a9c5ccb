// Reading the values of options.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { ReplaceablePart } from "../controllers/index.ts";
import { DEFAULT_UID_POOL, parseIdPool } from "../model/id-ranges.ts";
import { parseIPv4 } from "../model/ip.ts";
import { dnsSubdomain } from "../model/names.ts";

export function notEmpty(text: string): string {
  if (text === "") throw new InvalidArgumentError("It must name a directory.");
  return text;
}

function executable(path: string): string {
  if (path === "") return path;
  const file = statSync(path, { throwIfNoEntry: false });
  if (file?.isFile() && file.mode & 0o111) return resolve(path);
  throw new InvalidArgumentError("It must be the path of a program, with no arguments.");
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

/** In a fixed order, so that the same parts are the same setting. */
export function parts(text: string): ReplaceablePart[] {
  const named = new Set(text === "none" ? [] : text.split(",").map((name) => name.trim()));
  const known = (["scheduler", "controllers"] as const).filter((part) => named.has(part));
  if (known.length === named.size) return known;
  throw new InvalidArgumentError('It must be "scheduler", "controllers", both with a comma between, or "none".');
}

export function address(text: string): string {
  if (parseIPv4(text) !== undefined && !/^(0|127)\./.test(text)) return text;
  throw new InvalidArgumentError("It must be an IPv4 address that other machines can reach.");
}

export function range(shortest: number, longest: number): (text: string) => string {
  return (text) => {
    const [, first = "", length] = /^(.*)\/(\d+)$/.exec(text) ?? [];
    const isAligned = (parseIPv4(first) ?? NaN) % 2 ** (32 - Number(length)) === 0;
    if (isAligned && Number(length) >= shortest && Number(length) <= longest) return text;
    throw new InvalidArgumentError(`It must be an IPv4 range from /${shortest} to /${longest}, such as 10.64.0.0/16.`);
  };
}

export function httpsUrl(text: string): string {
  if (URL.canParse(text) && new URL(text).protocol === "https:") return new URL(text).origin;
  throw new InvalidArgumentError("It must be a URL such as https://192.0.2.1:6443.");
}

export function durationMs(text: string): number {
  const unitMs: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
  if (!/^(0|(\d{1,5}[smhd]){1,4})$/.test(text))
    throw new InvalidArgumentError("It must be like 90s, 1h30m or 7d, or 0.");
  return [...text.matchAll(/(\d+)(\D)/g)].reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (unitMs[unit] ?? 0),
    0,
  );
}

export function profile(): Option {
  return new Option("--profile <name>", "upstream: upstream's timers, and no forced steps").choices([
    "default",
    "upstream",
  ]);
}

export function fenceCommand(): Option {
  return new Option("--fence-command <program>", "powers off the node that is its one argument ('': none)").argParser(
    executable,
  );
}

export function uidRange(): Option {
  const description = `the user ids of new projects, and how many each gets (default: ${DEFAULT_UID_POOL})`;
  return new Option("--uid-range <first-last/size>", description).argParser((text) => {
    try {
      parseIdPool(text);
      return text;
    } catch (error) {
      throw new InvalidArgumentError((error as Error).message);
    }
  });
}

function etcdUrls(text: string): string[] {
  const urls = text.split(",").map((url) => url.trim());
  if (urls.every((url) => /^https?:\/\/[^/@]+:\d+\/?$/.test(url) && URL.canParse(url)))
    return [...new Set(urls.map((url) => new URL(url).origin))];
  throw new InvalidArgumentError("It must be URLs with ports, such as https://192.0.2.1:2379,https://192.0.2.2:2379.");
}

function existingFile(path: string): string {
  if (path && statSync(path, { throwIfNoEntry: false })?.isFile()) return resolve(path);
  throw new InvalidArgumentError("It must be the path of a file.");
}

export function withEtcdOptions(command: Command): Command {
  return command
    .option("--etcd <urls>", "the client URLs of etcd's members, with commas between", etcdUrls)
    .option("--etcd-ca <file>", "the CA that signed the members' certificates", existingFile)
    .option("--etcd-cert <file>", "the client certificate to present to them", existingFile)
    .option("--etcd-key <file>", "its private key", existingFile);
}

export function appsDomain(): Option {
  const parse = (text: string): string => {
    if (dnsSubdomain(text).length === 0 && text.includes(".") && parseIPv4(text) === undefined) return text;
    throw new InvalidArgumentError("It must be a domain in lower case, such as apps.example.com.");
  };
  return new Option("--apps-domain <domain>", "the domain of Routes' hosts (default: apps.localhost)").argParser(parse);
}

export function hostNames(text: string): string[] {
  const names = text.split(",");
  if (names.every((name) => dnsSubdomain(name).length === 0 && parseIPv4(name) === undefined)) return names;
  throw new InvalidArgumentError("It must be DNS names in lower case, with commas between, such as api.example.com.");
}

function listenAddress(text: string): string {
  if (parseIPv4(text) !== undefined) return text;
  throw new InvalidArgumentError("It must be an IPv4 address of this machine, or 0.0.0.0 for all of them.");
}

export function withRouterOptions(command: Command, usualAddress: string): Command {
  return command
    .option("--router-address <address>", `where Routes are served (default: ${usualAddress})`, listenAddress)
    .option("--http-port <port>", "the router's port for HTTP (default: 80)", wholeNumber(1, 65_535))
    .option("--https-port <port>", "the router's port for HTTPS (default: 443)", wholeNumber(1, 65_535));
}

export function withAccessOptions(command: Command): Command {
  return command
    .option("--kubeconfig <file>", "the cluster to read (default: kubectl's, or else the local one)")
    .option("--context <name>", "the kubeconfig's context (default: the current one)")
    .addOption(new Option("--dir <dir>", "read the local cluster there").argParser(notEmpty).conflicts("kubeconfig"));
}
