import { on } from "node:events";
import { expect } from "vitest";
import { WebSocket } from "ws";
import { pathOf } from "../../src/client/client.ts";
import { ConfigMap, Pod, PodTemplate } from "../../src/model/generated/core-v1.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";
import { unscheduled } from "../support/drafts.ts";

/** The first events of a watch. */
async function take(events, count) {
  const taken = [];
  for await (const event of events) if (taken.push(event) === count) break;
  return taken;
}

const brief = ({ type, object }) => `${type} ${object.metadata.name} ${object.data?.n ?? ""}`.trim();

behaviour("a watch reports the additions, changes and deletions that its labels select", [92], async (t) => {
  const { resourceVersion } = (await t.client.list(ConfigMap, { namespace: t.namespace })).metadata;
  const watch = (labelSelector) =>
    t.client.watch(ConfigMap, { namespace: t.namespace, labelSelector, resourceVersion });
  const live = take(watch("side in (a,b)"), 5);

  await t.create(ConfigMap, { metadata: { name: "a", labels: { side: "a" } } });
  await t.patch(ConfigMap, "a", { data: { n: "1" } });
  await t.create(ConfigMap, { metadata: { name: "b", labels: { side: "b" } } });
  await t.remove(ConfigMap, "a");
  await t.remove(ConfigMap, "b");

  expect((await live).map(brief)).toEqual(["ADDED a", "MODIFIED a 1", "ADDED b", "DELETED a 1", "DELETED b"]);
  expect((await take(watch("side=a"), 3)).map(brief)).toEqual(["ADDED a", "MODIFIED a 1", "DELETED a 1"]);
  expect((await take(watch("side=b"), 2)).map(brief)).toEqual(["ADDED b", "DELETED b"]);
});

behaviour("a removed pod's last event says that its grace period is over", [], async (t) => {
  const { metadata } = await t.create(Pod, { metadata: { name: "p" }, spec: unscheduled });
  await t.remove(Pod, "p");
  const events = t.client.watch(Pod, { namespace: t.namespace, resourceVersion: metadata.resourceVersion });
  let last;
  for await (last of events) if (last.type === "DELETED") break;
  expect(last.object.metadata).toMatchObject({ deletionGracePeriodSeconds: 0, deletionTimestamp: expect.any(String) });
});

behaviour("a watch starts after any version, such as the last that an earlier watch saw", [90, 91], async (t) => {
  const created = await t.create(ConfigMap, { metadata: { name: "c" } });
  const watch = ({ metadata: { resourceVersion } }) =>
    t.client.watch(ConfigMap, { namespace: t.namespace, fieldSelector: "metadata.name=c", resourceVersion });
  for (const n of ["1", "2", "3"]) await t.patch(ConfigMap, "c", { data: { n } });

  const first = await take(watch(created), 2);
  await t.remove(ConfigMap, "c");
  const rest = await take(watch(first[1].object), 2);

  expect([...first, ...rest].map(brief)).toEqual(["MODIFIED c 1", "MODIFIED c 2", "MODIFIED c 3", "DELETED c 3"]);
});

behaviour(
  "an object that leaves a watch's selection is deleted from it, and added when it returns",
  [93],
  async (t) => {
    const { metadata } = await t.create(ConfigMap, {
      metadata: { name: "c", labels: { in: "yes" } },
      data: { n: "0" },
    });
    await t.patch(ConfigMap, "c", { metadata: { labels: { in: "no" } }, data: { n: "1" } });
    await t.patch(ConfigMap, "c", { data: { n: "2" } });
    await t.patch(ConfigMap, "c", { metadata: { labels: { in: "yes" } }, data: { n: "3" } });

    const options = { namespace: t.namespace, labelSelector: "in=yes", resourceVersion: metadata.resourceVersion };
    expect((await take(t.client.watch(ConfigMap, options), 2)).map(brief)).toEqual(["DELETED c 0", "ADDED c 3"]);
  },
);

behaviour("watches that start at different versions see concurrent writes in the same order", [94], async (t) => {
  const { resourceVersion } = (await t.client.list(ConfigMap, { namespace: t.namespace })).metadata;
  const versions = async (from, count) => {
    const events = await take(t.client.watch(ConfigMap, { namespace: t.namespace, resourceVersion: from }), count);
    return events.map(({ object }) => object.metadata.resourceVersion);
  };
  const live = versions(resourceVersion, 30);
  await Promise.all(
    Array.from({ length: 10 }, async (_, i) => {
      await t.create(ConfigMap, { metadata: { name: `c${i}` } });
      await t.patch(ConfigMap, `c${i}`, { data: { n: "1" } });
      await t.remove(ConfigMap, `c${i}`);
    }),
  );

  const order = await live;
  expect(new Set(order).size).toBe(30);
  for (const start of [0, 7, 19]) expect(await versions(order[start], 29 - start)).toEqual(order.slice(start + 1));
});

behaviour("a watch with no version begins with what exists, and ends at its time-out", [], async (t) => {
  await t.create(ConfigMap, { metadata: { name: "c", labels: { a: "b" } } });
  const events = await take(
    t.client.watch(ConfigMap, { namespace: t.namespace, labelSelector: "a", timeoutSeconds: 1 }),
    9,
  );
  expect(events.map(brief)).toEqual(["ADDED c"]);
});

behaviour("the pages of a list are one snapshot, whatever is written between them", [83], async (t) => {
  const names = Array.from({ length: 25 }, (_, i) => `t${String(i).padStart(2, "0")}`);
  const template = { spec: podSpec() };
  await Promise.all(names.map((name) => t.create(PodTemplate, { metadata: { name }, template })));
  const page = (token) => t.client.list(PodTemplate, { namespace: t.namespace, limit: 10, continue: token });

  const first = await page();
  await t.remove(PodTemplate, "t15");
  await t.patch(PodTemplate, "t16", { metadata: { labels: { late: "yes" } } });
  await t.create(PodTemplate, { metadata: { name: "t99" }, template });
  const second = await page(first.metadata.continue);
  const third = await page(second.metadata.continue);

  const pages = [first, second, third];
  expect(pages.flatMap(({ items }) => items.map(({ metadata }) => metadata.name))).toEqual(names);
  expect(second.items[6].metadata.labels).toBeUndefined();
  expect(pages.map(({ metadata }) => metadata.remainingItemCount)).toEqual([15, 5, undefined]);
  expect(new Set(pages.map(({ metadata }) => metadata.resourceVersion)).size).toBe(1);
  expect(third.metadata.continue).toBeUndefined();
});

behaviour("a bad selector or continue token is a bad request", [], async (t) => {
  for (const options of [{ labelSelector: "a in b" }, { fieldSelector: "data.x=1" }, { limit: 1, continue: "junk" }]) {
    expect((await refusal(t.client.list(ConfigMap, { namespace: t.namespace, ...options }))).code).toBe(400);
  }
});

behaviour("a watch can be had over a WebSocket", [], async (t) => {
  const { server, caCert: ca, cert, key, token } = t.settings;
  const { resourceVersion } = (await t.create(ConfigMap, { metadata: { name: "c" } })).metadata;
  const url = `${server}${pathOf(ConfigMap, { namespace: t.namespace })}?watch=true&resourceVersion=${resourceVersion}`;
  const socket = new WebSocket(url, {
    ca,
    cert,
    key,
    origin: server,
    headers: token && { authorization: `Bearer ${token}` },
  });
  t.cleanUp(() => socket.terminate());
  const messages = take(on(socket, "message"), 2);
  await t.patch(ConfigMap, "c", { data: { n: "1" } });
  await t.remove(ConfigMap, "c");
  expect((await messages).map(([text]) => brief(JSON.parse(text)))).toEqual(["MODIFIED c 1", "DELETED c 1"]);
});
