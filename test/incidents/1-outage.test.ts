// Many nodes lose the server together. The fault is likelier the network's than theirs, so nothing is evicted.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { FABRIC_API_PORT, FAKE_NODES } from "../../src/cluster/settings.ts";
import { run } from "../support/cluster.ts";
import { testCluster, webDeployment } from "../support/host.ts";
import { conditionOf, inTime } from "../support/node-loss.ts";
import { INCIDENT_TIMEOUT_MS, sized } from "./size.ts";

const NODES = sized(6, 40);
const PODS = sized(12, 400);
const OUTAGE_MS = sized(0, 600_000);

test(
  "nodes that are cut off together keep their pods, and name one cause",
  { timeout: INCIDENT_TIMEOUT_MS },
  async () => {
    const cluster = testCluster();
    await cluster.underway("up", "--fake-nodes", `${NODES}`);
    const web = webDeployment("web", PODS, "never served");
    Object.assign(web.spec.template.spec, {
      nodeSelector: { "underway.dev/fake": "true" },
      // So that an eviction would be due at once.
      tolerations: [
        { key: "node.kubernetes.io/unreachable", operator: "Exists", effect: "NoExecute", tolerationSeconds: 0 },
      ],
    });
    const spec = { selector: { app: "web" }, ports: [{ port: 8080 }] };
    await cluster.apply(web, { apiVersion: "v1", kind: "Service", metadata: { name: "web" }, spec });

    const nodes = async () => (await cluster.get("nodes", "-l", "underway.dev/fake=true")).items;
    const states = async () =>
      (await nodes()).map((node) => conditionOf(node, "Waiting")?.reason ?? conditionOf(node, "Ready").status);
    const serving = async () =>
      (await cluster.get("endpointslices", "-l", "kubernetes.io/service-name=web")).items
        .flatMap(({ endpoints }) => endpoints ?? [])
        .flatMap(({ conditions, targetRef }) => (conditions.ready ? [targetRef.uid] : []))
        .toSorted();
    await inTime(serving).toHaveLength(PODS);
    const before = await serving();
    const expectUntouched = async () => {
      expect((await cluster.get("pods")).items.map(({ metadata }) => metadata.uid).toSorted()).toEqual(before);
      expect(await serving()).toEqual(before);
      expect((await cluster.get("deletionrecords")).items.filter(({ object }) => object.kind === "Pod")).toEqual([]);
    };

    // Fake nodes reach the server over the loopback of the cluster's own network namespace, and no real node does.
    const { pid } = (await cluster.status()).components.find(({ name }) => name === FAKE_NODES);
    const nft = (script) => run(["nsenter", `--target=${pid}`, "--net", "nft", script]);
    await nft(`add table ip cut; add chain ip cut in { type filter hook input priority 0; }
    add rule ip cut in iif lo tcp dport ${FABRIC_API_PORT} drop`);
    const cutAtMs = Date.now();
    await inTime(states).toEqual(Array(NODES).fill("NodesSilentTogether"));
    const causes = async () => [
      ...new Set((await nodes()).map((node) => conditionOf(node, "Waiting").message.split(",")[0])),
    ];
    await inTime(causes).toEqual(["More than 5 nodes"]);
    const alerts = async () => (await cluster.get("alerts")).items.map(({ rule }) => rule);
    await inTime(alerts).toEqual(["NodesSilentTogether"]);
    await sleep(Math.max(0, cutAtMs + OUTAGE_MS - Date.now()));
    await expectUntouched();

    await nft("delete table ip cut");
    const healedAtMs = Date.now();
    await inTime(states).toEqual(Array(NODES).fill("True"));
    console.log(
      `Incident 1: ${NODES} nodes were cut off for ${Math.round((healedAtMs - cutAtMs) / 1000)} s, ` +
        `and Ready ${(Date.now() - healedAtMs) / 1000} s after the repair.`,
    );
    await expectUntouched();
  },
);
