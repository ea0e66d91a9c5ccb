import { expect, test } from "vitest";
import { decide, NOW_MS, secondsAgo, stored } from "../../../test/support/decisions.ts";
import { ConfigMap, Node, Secret } from "../../model/generated/core-v1.ts";
import { controlledBy } from "../../model/object.ts";
import { worldOf } from "../../reconcile/snapshot.ts";
import { garbageCollector } from "./controller.ts";
import { presenceOf } from "./owners.ts";

const kinds = [ConfigMap, Secret, Node].map((kind) => ({ ...kind, verbs: ["list", "watch", "delete"] }));
const collectorOf = (kind) => garbageCollector(kind, (world, resource, key) => presenceOf(world.get(resource, key)));
const collect = (subject, others, kind = ConfigMap) => decide(collectorOf(kind), subject, others, { kinds });
const ownedBy = (owner) => ({ ownerReferences: [controlledBy(owner)] });
const deleting = (finalizer) => ({ deletionTimestamp: secondsAgo(0), finalizers: [finalizer] });

/** Decides in a world where Secrets cannot be read. */
function collectWithoutSecrets(subject) {
  const world = worldOf([subject], NOW_MS, { kinds });
  world.problemWith = ({ kind }) => (kind === "Secret" ? "its API is down" : undefined);
  return collectorOf(ConfigMap).decide(subject, world).actions;
}

const owner = stored(Secret, "owner");
const dependent = stored(ConfigMap, "dependent", { metadata: ownedBy(owner) });

test("a dependent is deleted only after the API has confirmed that its owner is gone", async () => {
  expect(collect(dependent, [owner]).actions).toEqual([]);
  const [check, deletion] = collect(dependent, []).actions;
  expect(deletion.options).toMatchObject({
    preconditions: { resourceVersion: "1" },
    cause: { reason: "OwnerDeleted", causedBy: { kind: "Secret", namespace: "ns", name: "owner", uid: "uid-owner" } },
  });
  const ask = (answer) =>
    collectorOf(ConfigMap).perform(check.step, { subject: dependent, client: { find: async () => answer } });
  await expect(ask(owner)).rejects.toThrow("exists");
  await expect(ask(undefined)).resolves.toBeUndefined();
});

test("an owner of a kind that is unknown or broken is taken to exist", () => {
  const alien = stored(ConfigMap, "alien", { metadata: ownedBy({ ...owner, apiVersion: "example.com/v1" }) });
  expect(collect(alien, []).actions).toEqual([]);
  expect(collectWithoutSecrets(dependent)).toEqual([]);
});

test("a broken kind does not hold up a foreground deletion, but is asked before dependents are orphaned", () => {
  const actionsFor = (finalizer) => collectWithoutSecrets(stored(ConfigMap, "top", { metadata: deleting(finalizer) }));
  expect(actionsFor("foregroundDeletion")).toMatchObject([{ type: "patch" }]);
  expect(actionsFor("orphan")).toMatchObject([{ step: { hasDependentsAmong: { kind: "Secret" } } }, { type: "patch" }]);
});

test("an object outside any namespace with an owner inside one is warned, and never deleted", () => {
  expect(collect(stored(Node, "node", { metadata: ownedBy(owner) }), [], Node).actions).toMatchObject([
    { notice: { reason: "OwnerRefInvalidNamespace" } },
  ]);
});

test("a foreground deletion names the dependent that holds it, unless that one is waiting for it in turn", () => {
  const top = stored(ConfigMap, "top", { metadata: deleting("foregroundDeletion") });
  const held = (finalizer) => stored(Secret, "held", { metadata: { ...ownedBy(top), ...deleting(finalizer) } });
  expect(collect(top, [held("example.com/hold")]).wait.message).toBe(
    "Secret held is held by the finalizer example.com/hold",
  );

  const other = held("foregroundDeletion");
  const inCycle = { ...top, metadata: { ...top.metadata, ...ownedBy(other) } };
  expect(collect(inCycle, [other]).actions).toMatchObject([{ patch: { metadata: { finalizers: null } } }]);
});
