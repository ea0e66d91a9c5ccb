import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { ManualClock } from "../../model/clock.ts";
import { ClusterRoleBinding } from "../../model/generated/rbac-v1.ts";
import { Scrapers } from "./scrapers.ts";

test("a yes holds for a minute, and for an hour while the API cannot be asked", async () => {
  const { api, client, loopEnvironment, stop } = await startTestApi();
  onTestFinished(stop);
  const node = api.clientFor({ name: "system:node:a", groups: ["system:nodes", "system:authenticated"] });
  let isCut = false;
  const cuttable = { create: (...args) => (isCut ? Promise.reject(new Error("no route")) : node.create(...args)) };
  const clock = new ManualClock();
  const scrapers = new Scrapers("a", { ...loopEnvironment, clock, client: cuttable });
  const codeFor = (username) =>
    scrapers.admit({ user: { username } }).then(
      () => 200,
      ({ status }) => status.code,
    );
  const roleRef = { apiGroup: ClusterRoleBinding.group, kind: "ClusterRole", name: "underway:scraper" };
  const grant = (name) =>
    client.create(ClusterRoleBinding, { metadata: { name }, roleRef, subjects: [{ kind: "User", name }] });

  expect(await codeFor("ann")).toBe(403);
  await Promise.all(["ann", "bob"].map(grant));
  expect([await codeFor("ann"), await codeFor("bob")]).toEqual([200, 200]);
  await client.delete(ClusterRoleBinding, { name: "bob" });
  expect(await codeFor("bob")).toBe(200);
  clock.advance(60_000);
  expect(await codeFor("bob")).toBe(403);

  isCut = true;
  expect([await codeFor("ann"), await codeFor("bob")]).toEqual([200, 503]);
  clock.advance(3_540_000);
  expect(await codeFor("ann")).toBe(503);
});
