// The two files with which a repository steers a Source build. Pure.
import { expanding, type Pairs } from "./dockerfile.ts";

function linesOf(text: string): string[] {
  return text
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => line && !line.startsWith("#") && !line.startsWith("//"));
}

/** `.s2i/environment`. As in S2I, quotes are part of a value, and a line without `=` is skipped. */
export function parseEnvironment(text: string): Pairs {
  return linesOf(text).flatMap((line) => {
    const [, name, value = ""] = /^([^=]+)=(.*)/.exec(line) ?? [];
    return name ? [[name.trim(), expanding(value.trim())] as const] : [];
  });
}

/** `.s2iignore`: whether a path from the source's top is left out. The last line that matches decides, and `!` keeps. */
export function parseIgnore(text: string): (path: string) => boolean {
  const rules = linesOf(text).map((line) => ({
    keeps: line.startsWith("!"),
    pattern: patternOf(line.replace(/^!/, "")),
  }));
  return (path) => rules.findLast(({ pattern }) => pattern.test(path))?.keeps === false;
}

function patternOf(glob: string): RegExp {
  const source = glob.replaceAll(/^\.?\/+|\/+$/g, "").replaceAll(/\[[^\]]+\]|\*+|\\?[^\w/]/g, (token) => {
    if (token.startsWith("*")) return "[^/]*";
    if (token === "?") return "[^/]";
    return token.startsWith("[") && token.length > 1 ? token : `\\${token.at(-1)}`;
  });
  return new RegExp(`^${source}$`);
}
