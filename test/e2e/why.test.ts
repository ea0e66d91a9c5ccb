// `why`, `gather` and `oc adm must-gather` on a running cluster.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newCluster } from "../support/cluster.ts";

const SECRET = "correct-horse-battery";
const LAST_WORDS = "unknown flag --colour";

const cluster = newCluster();

const pod = (name, script, restartPolicy) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace: "shop", name },
  spec: { restartPolicy, containers: [{ name: "main", image: "localhost/busybox:1", command: ["sh", "-c", script] }] },
});

async function why(...args) {
  const { code, stdout, stderr } = await cluster.tryUnderway("why", "-o", "json", ...args);
  return { code, stderr, ...(stdout && JSON.parse(stdout)) };
}

function textOf(folder) {
  return readdirSync(join(cluster.scratch, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8"))
    .join("\n");
}

beforeAll(() => cluster.start());
afterAll(() => cluster.dispose());

test("a healthy cluster, found with no kubeconfig, has no findings", async () => {
  const report = await why({ env: { KUBECONFIG: "", HOME: cluster.scratch } });
  expect(report).toMatchObject({ code: 0, verdict: "healthy", findings: [], skipped: [] });
  expect(report.examined).toBeGreaterThan(50);
});

test("a crash is told with its last words: live, from `gather`, and from `oc adm must-gather`", async () => {
  await cluster.createNamespace("shop");
  const metadata = { namespace: "shop", name: "db" };
  await cluster.apply({ apiVersion: "v1", kind: "Secret", metadata, stringData: { password: SECRET } });
  await cluster.kubectl("create", "configmap", "-n", "shop", "gone");
  await cluster.kubectl("delete", "configmap", "-n", "shop", "gone");
  await cluster.apply(pod("web", `echo ${LAST_WORDS}; exit 2`, "Never"));
  await cluster.kubectl("wait", "-n", "shop", "pod/web", "--for=jsonpath={.status.phase}=Failed", "--timeout=120s");
  await Promise.all([
    cluster.underway("gather", "ours"),
    cluster.oc("adm", "must-gather", "--dest-dir", "theirs", "--volume-percentage", "100"),
  ]);

  for (const source of [[], ["--from", "ours"], ["--from", "theirs"]]) {
    const { code, findings, skipped } = await why("po/web", "-n", "shop", ...source);
    expect({ source, code, skipped }).toEqual({ source, code: 1, skipped: [] });
    const logs = findings[0].chain.flatMap(({ evidence }) => evidence).filter(({ type }) => type === "log");
    expect(logs).toMatchObject([{ lines: [LAST_WORDS] }]);
  }
  for (const text of ["ours", "theirs"].map(textOf)) {
    expect(text).toContain("kind: DeletionRecord\n");
    expect(text).toContain("kind: Secret\n");
    expect(text).not.toContain(SECRET);
    expect(text).not.toContain(Buffer.from(SECRET).toString("base64"));
  }
});
