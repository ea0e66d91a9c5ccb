// A server and agents on machines of their own. The tests share one cluster, and each leaves it to the next.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { createRequest, expiryMs, generateKey, parseCertificateRequest, signRequest } from "../../src/model/x509.ts";
import { attempt, UNDERWAY } from "../support/cluster.ts";
import { cgroupNameOf, cgroupsCalled, eventually, processesWith, webDeployment } from "../support/host.ts";
import { newHosts } from "../support/hosts.ts";

const DAY_MS = 86_400_000;

let hosts, server, one, two, spare;
const programs = {};

beforeAll(async () => {
  hosts = newHosts();
  [server, one, two] = [await hosts.add("control"), await hosts.add("one"), await hosts.add("two")];
  spare = await hosts.add("spare");
  programs.server = await server.start("server");
  [programs.one, programs.two] = await Promise.all([one.join(server), two.join(server)]);
}, 180_000);
afterEach(({ task }) => task.result?.state === "fail" && console.error(hosts.complaints()));
afterAll(() => hosts.dispose(), 120_000);

const pods = async () => (await server.get("pods", "-l", "app=web")).items;
const newToken = async (...flags) => (await server.underway("token", "create", ...flags)).trim();
const tryToJoin = (token, ...flags) => spare.tryUnderway("agent", "--server", server.url, "--token", token, ...flags);
const record = (host, file) => JSON.parse(readFileSync(join(host.dir, file), "utf8"));
const rewrite = (host, file, change) =>
  writeFileSync(join(host.dir, file), JSON.stringify({ ...record(host, file), ...change }));
const containers = async () => (await pods()).map(({ status }) => status.containerStatuses[0].containerID);

/** Signs again with the cluster's CA, for the given time. */
function certify(identity, key, usage, notBeforeMs, notAfterMs) {
  const request = parseCertificateRequest(createRequest(identity, key));
  return signRequest(record(server, "credentials.json").ca, request, ["signing", usage], { notBeforeMs, notAfterMs });
}

function redate(host, ...time) {
  const identity = { commonName: `system:node:${host.name}`, organizations: ["system:nodes"] };
  const { key } = record(host, "identity.json");
  const [clientCert, servingCert] = ["client auth", "server auth"].map((usage) =>
    certify(identity, key, usage, ...time),
  );
  rewrite(host, "membership.json", { clientCert, servingCert });
}

/** When the certificate that a port presents now expires. */
async function presentedExpiryMs(address) {
  const { stdout } = await attempt([...server.within, "openssl", "s_client", "-connect", address]);
  return expiryMs(/-----BEGIN CERTIFICATE-----[^]*?-----END CERTIFICATE-----/.exec(stdout)[0]);
}

async function expectExecOn(host) {
  const { name } = (await pods()).find(({ spec }) => spec.nodeName === host.name).metadata;
  await eventually(() => server.kubectl("exec", name, "--", "hostname")).toBe(`${name}\n`);
}

test("a Deployment runs across two machines, with logs, exec and traffic between them", async () => {
  const deployment = webDeployment("web", 2, "hello");
  const { spec } = deployment.spec.template;
  spec.containers[0].command[2] = `echo serving; ${spec.containers[0].command[2]}`;
  const apart = [{ labelSelector: { matchLabels: { app: "web" } }, topologyKey: "kubernetes.io/hostname" }];
  spec.affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
  await server.apply(deployment);
  await eventually(async () => (await server.get("deployment", "web")).status.readyReplicas).toBe(2);

  const nodes = (await server.get("nodes")).items;
  expect(nodes.map((node) => node.spec.podCIDR).toSorted()).toEqual(["10.128.0.0/23", "10.128.2.0/23"]);
  expect(nodes.map(({ status }) => status.addresses[0].address)).toEqual([one.address, two.address]);
  for (const { metadata } of await pods()) {
    await eventually(() => server.kubectl("logs", metadata.name)).toBe("serving\n");
    expect(await server.kubectl("exec", metadata.name, "--", "hostname")).toBe(`${metadata.name}\n`);
  }
  const [from, to] = await pods();
  const fetch = ["timeout", "5", "wget", "-qO-", `${to.status.podIP}:8080`];
  await eventually(() => server.kubectl("exec", from.metadata.name, "--", ...fetch)).toBe("hello\n");
  expect(await server.status()).toMatchObject({ state: "ready", api: server.url });
  expect(await one.status()).toMatchObject({ state: "ready", node: "one", api: server.url });
});

test("pods on two machines reach each other, and a load balancer answers at both machines' addresses", async () => {
  const [first, second] = await pods();
  expect(first.spec.nodeName).not.toBe(second.spec.nodeName);
  const fetchSecond = ["timeout", "5", "wget", "-qO-", `http://${second.status.podIP}:8080`];
  await eventually(() => server.kubectl("exec", first.metadata.name, "--", ...fetchSecond)).toBe("hello\n");

  await server.kubectl("expose", "deployment", "web", "--type=LoadBalancer", "--port=80", "--target-port=8080");
  const ingress = async () => (await server.get("service", "web")).status.loadBalancer.ingress;
  await eventually(ingress).toMatchObject([{ ip: one.address }, { ip: two.address }]);
  for (const { address } of [one, two]) {
    const command = [
      ...server.within,
      "busybox",
      "timeout",
      "5",
      "busybox",
      "wget",
      "-Y",
      "off",
      "-qO-",
      `http://${address}`,
    ];
    await eventually(async () => (await attempt(command)).stdout).toBe("hello\n");
  }
  await server.kubectl("delete", "service", "web");
});

test("a Route answers at both machines' addresses", async () => {
  await server.kubectl("expose", "deployment", "web", "--name=routed", "--port=8080");
  const spec = { to: { name: "routed" }, tls: { termination: "edge" } };
  await server.apply({ apiVersion: "route.openshift.io/v1", kind: "Route", metadata: { name: "web" }, spec });
  for (const { address } of [one, two]) {
    const options = ["--noproxy", "*", "--cacert", join(server.dir, "ca.crt"), "--connect-to", `::${address}:`];
    const curl = [...server.within, "curl", "-sm5", ...options, "https://web-default.apps.localhost"];
    await eventually(async () => (await attempt(curl)).stdout).toBe("hello\n");
  }
  expect(await server.kubectl("delete", "route/web", "service/routed")).toContain("deleted");
});

test("a token of another CA is not sent, and one that is cut, wrong or expired is refused", async () => {
  const [id, proof, ca] = (await newToken()).split(".");
  const otherCa = await tryToJoin(`${id}.${proof}.${"0".repeat(64)}`);
  expect(otherCa).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("does not have the CA that the token names"),
  });
  expect(readFileSync(join(server.dir, "logs/audit.log"), "utf8")).not.toContain(spare.address);
  expect((await tryToJoin(`${id}.${proof}`)).stderr).toContain("not a whole token");
  expect((await tryToJoin(`${id}.${"a".repeat(16)}.${ca}`)).stderr).toContain("The token has expired or was deleted");

  const brief = await newToken("--ttl", "1s");
  const secrets = () => server.kubectl("get", "secrets", "-n", "kube-system", "-o", "name");
  await eventually(secrets).not.toContain(brief.split(".")[0]);
  expect((await tryToJoin(brief)).stderr).toContain("The token has expired or was deleted");
  expect((await server.get("nodes")).items).toHaveLength(2);
});

test("a token is good for nothing but joining, and for no certificate that could pass for the server's", async () => {
  const [id, proof] = (await newToken()).split(".");
  const caFile = join(spare.scratch, "ca.crt");
  writeFileSync(caFile, record(server, "credentials.json").ca.cert);
  const asToken = ["--server", server.url, "--certificate-authority", caFile, "--token", `${id}.${proof}`];
  await expect(spare.kubectl(...asToken, "get", "nodes")).rejects.toThrow(`"system:bootstrap:${id}" cannot list`);

  const identity = { commonName: "system:node:other", organizations: ["system:nodes"], ipAddresses: [server.address] };
  const csr = {
    apiVersion: "certificates.k8s.io/v1",
    kind: "CertificateSigningRequest",
    metadata: { name: "overreach", annotations: { "underway.dev/machine": "a test" } },
    spec: {
      signerName: "kubernetes.io/kubelet-serving",
      usages: ["digital signature", "server auth"],
      request: btoa(createRequest(identity, generateKey())),
    },
  };
  await spare.kubectl(...asToken, "create", "--validate=false", "-f", "-", { input: JSON.stringify(csr) });
  await eventually(async () => (await server.get("csr", "overreach")).status.conditions).toMatchObject([
    { type: "Denied", reason: "InvalidRequest" },
  ]);
});

test("a second machine that claims a name is refused, and both are shown", async () => {
  const both = new RegExp(`belongs to the host one at ${one.address} .* so the host spare at ${spare.address} `);
  expect(await tryToJoin(await newToken(), "--name", "one")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(both),
  });
  await eventually(async () => (await server.get("events", "--field-selector=reason=NameTaken")).items).toMatchObject([
    { involvedObject: { kind: "Node", name: "one" }, message: expect.stringMatching(both) },
  ]);
  expect((await server.get("node", "one")).status.addresses[0].address).toBe(one.address);
});

test("a node keeps its name and containers when its host is renamed, and renews its certificates as it runs", async () => {
  const before = await containers();
  await programs.one.stop();
  await one.sh("echo localhost >/proc/sys/kernel/hostname");
  expect((await one.tryUnderway("agent", "--name", "uno")).stderr).toContain("This machine joined as one");
  // Two thirds of this life have passed in a few seconds.
  const dueMs = Date.now() + 6000;
  redate(one, dueMs - 2 * DAY_MS, dueMs + DAY_MS);
  programs.one = await one.start("agent");
  await eventually(() => presentedExpiryMs(`${one.address}:10250`)).toBeGreaterThan(Date.now() + 300 * DAY_MS);
  expect(expiryMs(record(one, "membership.json").clientCert)).toBeGreaterThan(Date.now() + 300 * DAY_MS);
  await expectExecOn(one);
  expect(programs.one.isRunning).toBe(true);
  expect(await containers()).toEqual(before);
  expect((await server.get("nodes")).items.map(({ metadata }) => metadata.labels["kubernetes.io/hostname"])).toEqual([
    "one",
    "two",
  ]);
});

test("a node whose certificates expired while it was off returns with no token, and only by its own key", async () => {
  await programs.two.stop();
  const expired = [Date.now() - 400 * DAY_MS, Date.now() - 35 * DAY_MS];
  const askAs = async (key) => {
    const cert = certify(
      { commonName: "system:node:two", organizations: ["system:nodes"] },
      key,
      "client auth",
      ...expired,
    );
    const file = join(spare.scratch, "expired.pem");
    writeFileSync(file, cert + key);
    const curl = `curl -s --noproxy '*' --cacert ${spare.scratch}/ca.crt --cert ${file} ${server.url}/api/v1/nodes/two`;
    return JSON.parse(await spare.sh(curl)).reason;
  };
  expect(await askAs(generateKey())).toBe("Unauthorized");
  expect(await askAs(record(two, "identity.json").key)).toBe("Forbidden");

  redate(two, ...expired);
  programs.two = await two.start("agent");
  await expectExecOn(two);
  await eventually(() => two.status()).toMatchObject({ state: "ready" });
});

test("a server that was killed resumes, and renews its own certificates as it runs", async () => {
  const before = await containers();
  await programs.server.stop();
  const { issued } = record(server, "credentials.json");
  const identity = { commonName: "underway-server", ipAddresses: ["127.0.0.1", server.address, "172.30.0.1"] };
  const cert = certify(
    identity,
    issued.server.key,
    "server auth",
    Date.now() - DAY_MS,
    Date.now() + 365 * DAY_MS + 6000,
  );
  rewrite(server, "credentials.json", { issued: { ...issued, server: { ...issued.server, cert } } });
  programs.server = await server.start("server");
  await eventually(() => presentedExpiryMs(`${server.address}:6443`)).toBeGreaterThan(Date.now() + 700 * DAY_MS);
  await expectExecOn(one);
  expect(await containers()).toEqual(before);
});

test("a directory serves one role and one process, and a machine is one node", async () => {
  expect((await server.tryUnderway("server")).stderr).toContain("is already running");
  expect((await server.tryUnderway("up")).stderr).toContain('belongs to "underway server"');
  expect((await one.tryUnderway("token", "create")).stderr).toContain('belongs to "underway agent"');
  const second = ["--server", server.url, "--token", await newToken(), "--dir", join(one.scratch, "second")];
  expect((await one.tryUnderway("agent", ...second)).stderr).toContain("the node of another directory");
  expect(await one.underway("logs")).toMatch(/ agent info started /);
});

test("a machine takes the place of a deleted node, and the old one is shut out", async () => {
  await programs.two.stop();
  await server.underway("node", "fence", "two");
  await server.kubectl("delete", "node", "two");
  await spare.join(server, "--name", "two");
  await eventually(async () =>
    (await pods()).map(({ status }) => `${status.phase} ${status.hostIP}`).toSorted(),
  ).toEqual([one, spare].map(({ address }) => `Running ${address}`));
  expect((await server.get("node", "two")).metadata.annotations["underway.dev/machine"]).toContain(spare.address);
  two.spawn([process.execPath, UNDERWAY, "agent"]);
  await eventually(async () => (await two.status()).problem).toBe("the server no longer knows this machine as two");
});

test.for([
  ["down", () => spare],
  ["delete", () => one],
])("%s leaves no container, mount, link or rule of an agent", async ([verb, pick]) => {
  const host = pick();
  const cgroup = cgroupNameOf(host);
  const traces = async () => ({
    processes: processesWith("cgroup", cgroup).length,
    cgroups: (await cgroupsCalled(cgroup)).length,
    mounts: Number(await host.sh(`grep -c ${host.dir} /proc/self/mountinfo || true`)),
    links: Number(await host.sh("ip -o link | grep -Evc ': (lo|eth0)[:@]' || true")),
    tables: Number(await host.sh("nft list tables | wc -l")),
  });
  expect(Object.values(await traces())).not.toContain(0);
  await host.underway(verb);
  expect(await traces()).toEqual({ processes: 0, cgroups: 0, mounts: 0, links: 0, tables: 0 });
  expect(existsSync(host.dir)).toBe(verb === "down");
});

test.for(["server", "agent"])("systemd accepts the unit of the %s, whatever its directory is called", async (role) => {
  const file = join(spare.scratch, `underway-${role}.service`);
  const text = await spare.underway("unit", role, "--dir", "/srv/50% of $HOME", "--", "--port", "7443");
  writeFileSync(file, text);
  expect(text).toContain(` ${role} --dir "/srv/50%% of $$HOME" --port 7443\n`);
  const { code, stderr } = await attempt(["systemd-analyze", "verify", file]);
  expect({ code, about: stderr.split("\n").filter((line) => line.includes("underway-")) }).toEqual({
    code: 0,
    about: [],
  });
});
