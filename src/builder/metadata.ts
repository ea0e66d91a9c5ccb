// What an image says about the build that made it, and the variables that the build was given.
import { join } from "node:path";
import { type BuildOrder, BuildPaths, indirectVariable } from "../model/builds.ts";
import type { GitSourceRevision } from "../model/generated/openshift-build-v1.ts";
import { expanding, literal, type Pairs } from "./dockerfile.ts";
import { readText, write } from "./files.ts";

export interface Commit extends GitSourceRevision {
  readonly date?: string;
  readonly ref?: string;
}

const COMMIT_FILE = join(BuildPaths.work, "commit.json");

/** For the later containers of the pod. */
export function recordCommit(commit: Commit): void {
  write(COMMIT_FILE, JSON.stringify(commit));
}

function commitOf({ spec }: BuildOrder): Commit {
  const recorded = readText(COMMIT_FILE);
  return recorded ? (JSON.parse(recorded) as Commit) : (spec.revision?.git ?? {});
}

export function withoutPassword(uri: string): string {
  return uri.replace(/^(https?:\/\/)[^/]*@/, "$1");
}

function present(values: Readonly<Record<string, string | undefined>>): Pairs {
  return Object.entries(values).flatMap(([name, value]) => (value ? [[name, literal(value)] as const] : []));
}

export function buildVariables(order: BuildOrder): Pairs {
  const git = order.spec.source?.git;
  return present({
    OPENSHIFT_BUILD_NAME: order.name,
    OPENSHIFT_BUILD_NAMESPACE: order.namespace,
    OPENSHIFT_BUILD_SOURCE: git && withoutPassword(git.uri),
    OPENSHIFT_BUILD_REFERENCE: git?.ref,
    OPENSHIFT_BUILD_COMMIT: commitOf(order).commit,
  });
}

export function imageLabels(order: BuildOrder): Pairs {
  const { source, output, strategy } = order.spec;
  const { commit, author, date, ref, message } = commitOf(order);
  const own = present({
    "io.openshift.build.commit.author": author?.name && `${author.name} <${author.email}>`,
    "io.openshift.build.commit.date": date,
    "io.openshift.build.commit.id": commit,
    "io.openshift.build.commit.message": message,
    "io.openshift.build.commit.ref": ref,
    "io.openshift.build.image": strategy.sourceStrategy?.from.name,
    "io.openshift.build.name": order.name,
    "io.openshift.build.namespace": order.namespace,
    "io.openshift.build.source-context-dir": source?.contextDir,
    "io.openshift.build.source-location": source?.git && withoutPassword(source.git.uri),
  });
  return [...own, ...(output?.imageLabels ?? []).map(({ name, value = "" }) => [name, literal(value)] as const)];
}

/** With `$(NAME)` replaced where an earlier variable has that name. */
function valuesOf(
  { spec: { strategy } }: BuildOrder,
  list: "env" | "buildArgs",
): [string, string, isIndirect: boolean][] {
  const given =
    list === "env" ? (strategy.sourceStrategy ?? strategy.dockerStrategy)?.env : strategy.dockerStrategy?.buildArgs;
  const known = new Map<string, string>();
  return (given ?? []).map(({ name, value = "", valueFrom }, at) => {
    const resolved = valueFrom
      ? (process.env[indirectVariable(list, at)] ?? "")
      : value.replaceAll(/\$\((\w+)\)/g, (reference, other: string) => known.get(other) ?? reference);
    known.set(name, resolved);
    return [name, resolved, !!valueFrom];
  });
}

/** As on OpenShift, `$PATH` in a value is the image's. What comes from a Secret or a ConfigMap is taken as it is. */
export function strategyVariables(order: BuildOrder): Pairs {
  return valuesOf(order, "env").map(([name, value, isIndirect]) => [
    name,
    isIndirect ? literal(value) : expanding(value),
  ]);
}

export function buildArguments(order: BuildOrder): Map<string, string> {
  return new Map(valuesOf(order, "buildArgs").map(([name, value]) => [name, value]));
}
