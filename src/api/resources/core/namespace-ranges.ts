// Gives each project user ids of its own. The annotations on the stored namespaces are the only record of what is taken.
import type { Field } from "../../../model/field.ts";
import { Namespace } from "../../../model/generated/core-v1.ts";
import {
  DEFAULT_UID_POOL,
  firstFreeBlock,
  type IdRange,
  levelOfBlock,
  parseIdPool,
  parseIdRanges,
} from "../../../model/id-ranges.ts";
import { memoized } from "../../../model/memo.ts";
import type { KubeObject } from "../../../model/object.ts";
import { GROUP_RANGE, isExempt, isProject, SELINUX_LEVEL, UID_RANGE, UNCONSTRAINED } from "../../../model/projects.ts";
import { forbidden } from "../../../model/status.ts";
import { type ApiContext, perServer } from "../../context.ts";

/** The blocks of writes that are still under way. */
const heldBlocks = perServer(() => new Set<IdRange>());

/** Each new project looks at all the others, so a stored namespace's annotation is parsed once. */
const uidRangesOf = memoized(({ metadata }: Namespace) => parseIdRanges(metadata.annotations?.[UID_RANGE]) ?? []);

/**
 * Annotates a namespace that is to be a project: any, or under the upstream profile one whose uid range is present but
 * empty. An update that drops the annotations keeps them. Returns what releases the block once the write has settled.
 */
export function reserveRanges(
  { metadata }: KubeObject,
  old: KubeObject | undefined,
  context: ApiContext,
): (() => void) | undefined {
  for (const key of [UID_RANGE, GROUP_RANGE, SELINUX_LEVEL]) {
    const kept = old?.metadata.annotations?.[key];
    if (kept) (metadata.annotations ??= {})[key] ||= kept;
  }
  const asked = metadata.annotations?.[UID_RANGE];
  if (asked || (asked === undefined && context.settings.profile === "upstream")) return undefined;

  const { uidRange = DEFAULT_UID_POOL } = context.settings;
  const pool = parseIdPool(uidRange);
  const held = heldBlocks(context);
  const stored = context.table(Namespace).all().flatMap(uidRangesOf);
  const min = firstFreeBlock(pool, [...stored, ...held]);
  if (min === undefined)
    throw forbidden(Namespace, metadata.name, `every block of the uid range ${uidRange} is taken; widen --uid-range`);

  const annotations = (metadata.annotations ??= {});
  annotations[UID_RANGE] = `${min}/${pool.blockSize}`;
  annotations[GROUP_RANGE] ||= annotations[UID_RANGE];
  annotations[SELINUX_LEVEL] ||= levelOfBlock((min - pool.min) / pool.blockSize);
  const block = { min, max: min + pool.blockSize - 1 };
  held.add(block);
  return () => held.delete(block);
}

export function validateRanges({ metadata }: KubeObject, at: Field, old: KubeObject | undefined): void {
  for (const key of [UID_RANGE, GROUP_RANGE]) {
    const value = metadata.annotations?.[key];
    if (value !== undefined && value !== old?.metadata.annotations?.[key] && !parseIdRanges(value))
      at.child("metadata", `annotations[${key}]`).invalid(value, "must be FIRST/COUNT or FIRST-LAST");
  }
}

/** Makes projects of namespaces that were stored without ranges. Their workloads have run unconstrained, and go on so. */
export async function adoptNamespaces(context: ApiContext): Promise<void> {
  if (context.settings.profile === "upstream") return;
  for (const { metadata } of context
    .table(Namespace)
    .all()
    .filter((namespace) => !isProject(namespace))) {
    const releases: ((() => void) | undefined)[] = [];
    try {
      await context.change(Namespace, metadata, (namespace) => {
        if (!isProject(namespace) && !isExempt(namespace)) (namespace.metadata.labels ??= {})[UNCONSTRAINED] = "true";
        releases.push(reserveRanges(namespace, undefined, context));
      });
    } catch (error) {
      context.log.warn("a namespace could not be given a uid range", { namespace: metadata.name, error });
    } finally {
      for (const release of releases) release?.();
    }
  }
}
