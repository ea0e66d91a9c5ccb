import { once } from "node:events";
import { connect } from "node:tls";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { openSession } from "../../../test/support/sessions.ts";
import { until } from "../../../test/support/until.ts";
import { startWebhook } from "../../../test/support/webhook.ts";
import { ManualClock } from "../../model/clock.ts";
import { ValidatingWebhookConfiguration } from "../../model/generated/admissionregistration-v1.ts";
import { ClusterRoleBinding } from "../../model/generated/rbac-v1.ts";
import { MOST_IN_FLIGHT, MOST_QUEUED } from "./shares.ts";

const MAPS = "/api/v1/namespaces/default/configmaps";
const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

let server;
beforeAll(async () => {
  // The clock stands still, so no webhook is given up on.
  server = await startTestApi({ clock: new ManualClock(Date.now()) });
  await server.client.create(ClusterRoleBinding, {
    metadata: { name: "people" },
    roleRef: { kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "Group", name: "people" }],
  });
});
afterAll(() => server.stop());

const tlsOf = (name, group = "people") => ({ ca: server.http.caCert, ...(name && server.issue(name, group)) });
function sessionOf(name, group) {
  const session = openSession(server.http.server, tlsOf(name, group));
  onTestFinished(session.close);
  return session;
}
const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const codesOf = async (answers) => new Set((await Promise.all(answers)).map(({ code }) => code));
/** Requests whose bodies are still to come. */
const unfinished = (session, count, path = REVIEWS) => times(count, () => session.begin("POST", path));

test("a user over their share waits in order and then is refused, while Leases and other users pass", async () => {
  const held = [];
  let isHolding = true;
  const allow = async () => {
    if (isHolding) await new Promise((release) => held.push(release));
    return { allowed: true };
  };
  const { clientConfig, requests } = await startWebhook(server.api.context.signal, allow, { keepAliveTimeout: 0 });
  await server.client.create(ValidatingWebhookConfiguration, {
    metadata: { name: "hold" },
    webhooks: [
      {
        name: "hold.example.com",
        clientConfig,
        sideEffects: "None",
        admissionReviewVersions: ["v1"],
        objectSelector: { matchLabels: { held: "yes" } },
        rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["CREATE"] }],
      },
    ],
  });
  const [busy, other, node] = [sessionOf("busy"), sessionOf("other"), sessionOf("system:node:one", "system:nodes")];
  const create = (name) => busy.send("POST", MAPS, { metadata: { name, labels: { held: "yes" } } });
  const creations = [...times(MOST_IN_FLIGHT, (n) => create(`seated-${n}`)), create("first"), create("second")];
  const reads = times(MOST_QUEUED - 2, () => busy.send("GET", "/version"));
  expect(await busy.send("GET", "/version")).toMatchObject({
    code: 429,
    retryAfter: "1",
    body: expect.stringContaining("busy has 100 requests in flight and 300 waiting"),
  });
  await until(() => expect(held).toHaveLength(MOST_IN_FLIGHT));

  const passing = [
    node.send("POST", LEASES, { metadata: { name: "one" } }),
    busy.send("POST", LEASES, { metadata: { name: "leader" } }),
    other.send("POST", MAPS, { metadata: { name: "other" } }),
  ];
  expect(await codesOf(passing)).toEqual(new Set([201]));
  expect((await busy.send("GET", "/readyz")).code).toBe(200);
  expect(requests).toHaveLength(MOST_IN_FLIGHT);

  for (const [index, name] of ["first", "second"].entries()) {
    held[index]();
    await until(() => expect(requests[MOST_IN_FLIGHT + index]?.name).toBe(name));
    expect(requests).toHaveLength(MOST_IN_FLIGHT + index + 1);
  }
  isHolding = false;
  for (const release of held) release();
  expect([await codesOf(creations), await codesOf(reads)]).toEqual([new Set([201]), new Set([200])]);
});

test.for([
  ["admin", "system:masters"],
  ["system:node:two", "system:nodes"],
])("%s has no share", async ([name, group]) => {
  const session = sessionOf(name, group);
  const open = unfinished(session, MOST_IN_FLIGHT + MOST_QUEUED);
  expect((await session.send("GET", "/version")).code).toBe(200);
  for (const { stream } of open) stream.end("{}");
  expect(await codesOf(open.map(({ answer }) => answer()))).toEqual(new Set([201]));
});

test("strangers have a share, and get it back from a client that goes away", async () => {
  const [leaving, staying] = [sessionOf(), sessionOf()];
  unfinished(leaving, MOST_IN_FLIGHT + MOST_QUEUED, "/oauth/token");
  expect(await leaving.send("GET", "/version")).toMatchObject({
    code: 429,
    body: expect.stringContaining("system:anonymous at 127.0.0.1"),
  });
  leaving.close();
  await until(async () => expect((await staying.send("GET", "/version")).code).toBe(200));
});

test("answers that wait behind another in HTTP/1.1 keep their seats until the client goes away", async () => {
  const socket = connect({ ...tlsOf("piping"), host: "127.0.0.1", port: new URL(server.http.server).port });
  await once(socket, "secureConnect");
  const get = (path) => `GET ${path} HTTP/1.1\r\nhost: server\r\n\r\n`;
  const answered = async () => {
    const metrics = await server.client.request({ method: "GET", path: "/metrics" });
    return /^apiserver_request_total\{code="404".*resource="secrets".*\} (\d+)/m.exec(metrics)?.[1];
  };
  socket.write(get(`${MAPS}?watch=1&fieldSelector=metadata.name=none`));
  await once(socket, "data");
  socket.write(get("/api/v1/namespaces/default/secrets/none").repeat(MOST_IN_FLIGHT));
  await until(async () => expect(await answered()).toBe(String(MOST_IN_FLIGHT)));
  socket.destroy();
  expect((await sessionOf("piping").send("GET", "/version")).code).toBe(200);
});
