import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { ManualClock } from "../model/clock.ts";
import { Lease } from "../model/generated/coordination-v1.ts";
import { Namespace, Pod, Secret, Service } from "../model/generated/core-v1.ts";
import { silentLog } from "../model/log.ts";
import { AuditFile } from "./audit-file.ts";

const PATIENT = { timeout: 60_000, interval: 5 };
const entriesIn = (path) =>
  readFileSync(path, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

test("the audit log has people's requests and every refusal, but no routine traffic and no secrets", async () => {
  const server = await startTestApi();
  onTestFinished(() => server.stop());
  const admin = server.overHttp();
  const node = server.overHttp(server.issue("system:node:a", "system:nodes"));
  const secret = { namespace: "audited", name: "s" };
  await admin.create(Namespace, {
    metadata: { name: "audited", labels: { "pod-security.kubernetes.io/audit": "baseline" } },
  });
  await admin.create(Secret, { metadata: secret, stringData: { password: "hunter2" } });
  await admin.create(Secret, { metadata: { ...secret, labels: { a: "hunter2!" } } }).catch(() => {});
  await admin.request({ method: "GET", path: "/apis" });
  await node.list(Service);
  await node.create(Lease, { metadata: { namespace: "kube-node-lease", name: "a" } });
  await server.client.get(Secret, secret);
  await node.get(Secret, secret).catch(() => {});
  await server
    .overHttp({ cert: undefined, key: undefined, token: "hunter2" })
    .get(Secret, secret)
    .catch(() => {});
  await server
    .overHttp({ headers: { "impersonate-user": "ann", "impersonate-group": "system:masters" } })
    .get(Secret, secret);
  const hook = "/apis/build.openshift.io/v1/namespaces/audited/buildconfigs/a/webhooks/hunter2/generic";
  await admin.request({ method: "POST", path: hook, query: { access_token: "hunter2" }, body: {} }).catch(() => {});
  await admin.create(Pod, { metadata: secret, spec: { hostPID: true, containers: [{ name: "a", image: "a" }] } });

  const path = join(server.dir, "audit.log");
  const remote = () => entriesIn(path).filter(({ sourceIPs }) => sourceIPs);
  await vi.waitFor(() => expect(remote().at(-1).objectRef.resource).toBe("pods"), PATIENT);
  expect(
    remote().map(({ user, impersonatedUser, verb, objectRef, responseStatus }) => [
      user.username,
      impersonatedUser?.username,
      verb,
      objectRef.resource,
      responseStatus.code,
    ]),
  ).toEqual([
    ["admin", undefined, "create", "namespaces", 201],
    ["admin", undefined, "create", "secrets", 201],
    ["admin", undefined, "create", "secrets", 422],
    ["system:node:a", undefined, "get", "secrets", 403],
    [undefined, undefined, "get", "secrets", 401],
    ["admin", "ann", "get", "secrets", 200],
    ["admin", undefined, "create", "buildconfigs", 404],
    ["admin", undefined, "create", "pods", 201],
  ]);
  expect(remote().at(-1)).toMatchObject({
    apiVersion: "audit.k8s.io/v1",
    sourceIPs: ["127.0.0.1"],
    objectRef: secret,
    annotations: { "pod-security.kubernetes.io/audit-violations": expect.stringContaining("hostPID=true") },
  });
  expect(entriesIn(path).filter(({ verb, sourceIPs }) => verb === "get" && !sourceIPs)).toEqual([]);
  expect(readFileSync(path, "utf8")).not.toMatch(/hunter2|aHVudGVyMg/);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("the file is rotated at its bound, and what is buffered is written when the server stops", async () => {
  const dir = mkdtempSync(join(tmpdir(), "underway-audit-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const path = join(dir, "audit.log");
  const clock = new ManualClock();
  const stopped = new AbortController();
  const file = new AuditFile(path, { clock, log: silentLog, signal: stopped.signal }, 20);
  for (let n = 0; n < 11; n++) {
    file.append({ n });
    await vi.waitFor(() => {
      clock.advance(1000);
      expect(entriesIn(path).at(-1)).toEqual({ n });
    }, PATIENT);
  }
  file.append({ n: 11 });
  stopped.abort();
  const files = readdirSync(dir)
    .toSorted()
    .map((name) => [name, ...entriesIn(join(dir, name)).map(({ n }) => n)]);
  expect(files).toEqual([
    ["audit.log", 10, 11],
    ["audit.log.1", 8, 9],
    ["audit.log.2", 6, 7],
    ["audit.log.3", 4, 5],
  ]);
});
