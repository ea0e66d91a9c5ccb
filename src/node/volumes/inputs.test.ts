// Against the real API, as a node that may read only what its pods use.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { ManualClock, systemClock } from "../../model/clock.ts";
import { ConfigMap, Namespace, Node, Pod, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import { Table } from "../../model/table.ts";
import { DiskCopies } from "../copies.ts";
import { followInputs } from "./inputs.ts";

const namespace = "team";
const poll = (read) => expect.poll(read, { timeout: 60_000 });

async function startNode(clock = systemClock) {
  const { client, overHttp, issue, stop } = await startTestApi();
  const stopped = new AbortController();
  onTestFinished(() => (stopped.abort(), stop()));
  await client.create(Node, { metadata: { name: "one" } });
  await client.create(Namespace, { metadata: { name: namespace } });
  await client.create(ServiceAccount, { metadata: { namespace, name: "default" } });
  const pods = new Table();
  const asNode = overHttp(issue("system:node:one", "system:nodes"));
  const tables = followInputs(pods, { client: asNode, clock, signal: stopped.signal });
  const createPod = (name, source) => {
    const spec = { nodeName: "one", containers: [{ name: "a", image: "a" }], volumes: [{ name: "v", ...source }] };
    return client.create(Pod, {
      metadata: { namespace, name },
      spec: { ...spec, automountServiceAccountToken: false },
    });
  };
  return { client, asNode, pods, createPod, ...tables };
}

test("a ConfigMap is followed from before it exists until its last pod ends", async () => {
  const { client, pods, createPod, configMaps } = await startNode();
  for (const name of ["a", "b"]) pods.set(name, await createPod(name, { configMap: { name: "map" } }));
  const seen = () => configMaps.get("team/map");
  await poll(seen).toEqual({ state: "absent" });
  await client.create(ConfigMap, { metadata: { namespace, name: "map" }, data: { a: "1" } });
  await poll(() => seen().value?.data).toEqual({ a: "1" });
  pods.set("a", undefined);
  await client.delete(ConfigMap, { namespace, name: "map" });
  await poll(seen).toEqual({ state: "absent" });
  pods.set("b", { ...pods.get("b"), status: { phase: "Succeeded" } });
  expect(configMaps.size).toBe(0);
});

test("a Secret that the node may not read is unreadable, and not absent", async () => {
  const { client, pods, createPod, secrets } = await startNode();
  await client.create(Secret, { metadata: { namespace, name: "key" } });
  const source = { secret: { secretName: "key" } };
  pods.set("a", { metadata: { namespace, name: "a" }, spec: { containers: [], volumes: [source] } });
  await poll(() => secrets.get("team/key")).toEqual({
    state: "unreadable",
    problem: expect.stringContaining("forbidden"),
  });
  await createPod("a", source);
  await poll(() => secrets.get("team/key").state).toBe("present");
});

test("a token is bound to its pod, and replaced before it expires", async () => {
  const clock = new ManualClock();
  const { pods, createPod, tokens } = await startNode(clock);
  const sources = [{ serviceAccountToken: { path: "token", audience: "vault", expirationSeconds: 1000 } }];
  pods.set("a", await createPod("a", { projected: { sources } }));
  const token = () => tokens.all()[0]?.value;
  // A refusal is retried by the clock, so the clock creeps on until there is a token.
  await poll(() => (clock.advance(10), token())).toBeDefined();
  const first = token();
  const claims = JSON.parse(Buffer.from(first.split(".")[1], "base64url"));
  expect(claims).toMatchObject({ aud: ["vault"], "kubernetes.io": { pod: { uid: pods.get("a").metadata.uid } } });
  clock.advance(800_000);
  await poll(token).not.toBe(first);
  expect(tokens.all()).toMatchObject([{ state: "present" }]);
});

test("an agent that starts while the API is away has the inputs of the one before", async () => {
  const { client, asNode, pods, createPod } = await startNode();
  const dir = mkdtempSync(join(tmpdir(), "underway-copies-"));
  const [first, second] = [new AbortController(), new AbortController()];
  onTestFinished(() => (first.abort(), second.abort(), rmSync(dir, { recursive: true })));
  const follow = (from, { signal }) => {
    const parts = { clock: systemClock, log: console, signal };
    const { secrets, configMaps, tokens } = followInputs(pods, {
      ...parts,
      client: from,
      copies: new DiskCopies(dir, 0, parts),
    });
    return () => [secrets.get("team/key"), configMaps.get("team/none"), ...tokens.all()];
  };
  await client.create(Secret, { metadata: { namespace, name: "key" }, stringData: { a: "1" } });
  const sources = [
    { secret: { name: "key" } },
    { configMap: { name: "none" } },
    { serviceAccountToken: { path: "t" } },
  ];
  pods.set("a", await createPod("a", { projected: { sources } }));
  const inputs = follow(asNode, first);
  await poll(() => inputs().map((input) => input?.state)).toEqual(["present", "absent", "present"]);
  const before = inputs();
  expect(before[0].value.data).toEqual({ a: btoa("1") });
  first.abort();

  const away = () => Promise.reject(new Error("no route to host"));
  await poll(follow({ list: away, request: away }, second)).toEqual(before);
});
