// What runs on the cluster, and what its user does meanwhile.
import { Deployment, StatefulSet } from "../../src/model/generated/apps-v1.ts";
import { Job } from "../../src/model/generated/batch-v1.ts";
import * as core from "../../src/model/generated/core-v1.ts";
import { UNCONSTRAINED } from "../../src/model/projects.ts";
import { isLeaving, ownerOf } from "../promises/view.ts";
import { BUSYBOX } from "../support/images.ts";

const { ConfigMap, Namespace, PersistentVolumeClaim, Pod, Secret, Service } = core;

export const SECRET = "a-secret-of-the-chaos-run";
export const NAMESPACE = "chaos";
/** The claims that are written to for the whole run. Each has a file of receipts by its name. */
export const CLAIMS = ["data-member-0", "data-member-1", "data-single"];
/** The file of receipts in which the ownerless pod notes how each request to the Service ended. */
export const REQUESTS = "requests";

const MOST_PASSING_NAMESPACES = 2;
const MOST_JOBS = 4;
const LEDGER_PAGES = 64;

const IDLE = "sleep 1000000 & wait";
/** It never gives up after an error, so a fence that leaks would show. */
const WRITE = `run=$(cat /proc/sys/kernel/random/uuid)
while :; do
  line="$NODE $run $((++count))"
  echo "$line" | dd of=/data/log oflag=append conv=notrunc,fsync 2>/dev/null && echo "$line" >>/receipts/data-\${NAME:-$HOSTNAME}
  sleep 0.3
done`;
const ASK = `while :; do
  if timeout 2 wget -q -O /dev/null http://web:8080/; then echo answered; else echo failed; fi >>/receipts/${REQUESTS}
  sleep 0.5
done`;

/** No container ends by itself but a Job's. Evictions come sooner than usual, so that more faults reach them. */
function podSpec(script, volumes = {}, variables = {}) {
  const env = [
    { name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
    ...Object.entries({ WORD: SECRET, ...variables }).map(([name, value]) => ({ name, value })),
  ];
  const volumeMounts = Object.keys(volumes).map((name) => ({ name, mountPath: `/${name}` }));
  return {
    terminationGracePeriodSeconds: 2,
    tolerations: [
      { key: "node.kubernetes.io/unreachable", operator: "Exists", effect: "NoExecute", tolerationSeconds: 5 },
    ],
    containers: [
      { name: "main", image: BUSYBOX, command: ["sh", "-c", `trap exit TERM; ${script}`], env, volumeMounts },
    ],
    volumes: Object.entries(volumes).flatMap(([name, source]) => (source ? { name, ...source } : [])),
  };
}

function replicated(app, replicas, spec, more = {}) {
  return { replicas, selector: { matchLabels: { app } }, template: { metadata: { labels: { app } }, spec }, ...more };
}

const CLAIM = {
  storageClassName: "block",
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage: "32Mi" } },
};
const claimed = (claimName) => ({ persistentVolumeClaim: { claimName } });

/** Resolves to a function that creates objects in it. */
async function createNamespace(client, namespace) {
  await client.create(Namespace, { metadata: { name: namespace, labels: { [UNCONSTRAINED]: "true" } } });
  return (resource, name, rest) => client.create(resource, { metadata: { namespace, name }, ...rest });
}

export async function createWorkloads(client, receiptsDir: string): Promise<void> {
  const create = await createNamespace(client, NAMESPACE);
  const receipts = { hostPath: { path: receiptsDir, type: "Directory" } };
  const web = podSpec("echo page >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait");
  await create(Deployment, "web", { spec: replicated("web", 3, web) });
  await create(Service, "web", { spec: { selector: { app: "web" }, ports: [{ port: 8080 }] } });
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: CLAIM }];
  const member = podSpec(WRITE, { data: undefined, receipts });
  await create(StatefulSet, "member", { spec: replicated("member", 2, member, { volumeClaimTemplates }) });
  await create(PersistentVolumeClaim, "data-single", { spec: CLAIM });
  const single = podSpec(WRITE, { data: claimed("data-single"), receipts }, { NAME: "single" });
  await create(Deployment, "single", { spec: replicated("single", 1, single, { strategy: { type: "Recreate" } }) });
  // It waits for ever, since nothing may make that path.
  const careless = podSpec(IDLE, { missing: { hostPath: { path: "/etc/underway-chaos" } } });
  await create(Deployment, "careless", { spec: replicated("careless", 1, careless) });
  await create(Pod, "ownerless", { spec: podSpec(ASK, { receipts }) });
}

/** Writes the ledger's pages in turn, so that each has been checked many times before it is written again. */
export async function writeLedger({ client, observer }, number: number): Promise<void> {
  const key = { namespace: NAMESPACE, name: `ledger-${number % LEDGER_PAGES}` };
  const page = { apiVersion: "v1", kind: "ConfigMap", metadata: key, data: { number: String(number) } };
  observer.acknowledged.set(
    key.name,
    await client.patch(ConfigMap, key, page, { type: "apply", fieldManager: "chaos" }),
  );
}

async function makeOrDeleteNamespace({ client, observer, pause }, random, number) {
  const lateMs = random.between(0, 6000);
  const passing = observer.list("namespaces").filter(({ metadata }) => metadata.name.startsWith("passing-"));
  if (passing.length >= MOST_PASSING_NAMESPACES)
    return client.delete(Namespace, passing[number % passing.length].metadata);
  const create = await createNamespace(client, `passing-${number}`);
  await create(Secret, "word", { stringData: { word: SECRET } });
  await create(PersistentVolumeClaim, "data", { spec: CLAIM });
  const volumes = {
    data: claimed("data"),
    word: { secret: { secretName: "word" } },
    late: { configMap: { name: "late" } },
  };
  await create(Deployment, "guest", { spec: replicated("guest", 1, podSpec(IDLE, volumes)) });
  await pause(lateMs);
  await create(ConfigMap, "late");
}

const WEB = { namespace: NAMESPACE, name: "web" };

/** By title. Each takes the run, a source of choices, and a number that no other deed has. */
export const DEEDS = {
  "make or delete a namespace": makeOrDeleteNamespace,
  "scale the Deployment": ({ client }, random) =>
    client.patch(Deployment, WEB, { spec: { replicas: random.between(2, 4) } }),
  "roll the Deployment out": ({ client }, _random, number) =>
    client.patch(Deployment, WEB, { spec: { template: { metadata: { annotations: { round: String(number) } } } } }),
  async "run a Job"({ client, observer }, random, number) {
    const template = { spec: { ...podSpec(`sleep ${random.between(0, 8)}`), restartPolicy: "Never" } };
    const spec = { completions: 2, ttlSecondsAfterFinished: 5, template };
    if (observer.list("jobs.batch").length < MOST_JOBS)
      await client.create(Job, { metadata: { namespace: NAMESPACE, name: `job-${number}` }, spec });
  },
  async "delete a pod that has an owner"({ client, observer }, random) {
    const pod = random.pick(observer.list("pods").filter((each) => ownerOf(each) && !isLeaving(each)));
    if (pod) await client.delete(Pod, pod.metadata);
  },
};
