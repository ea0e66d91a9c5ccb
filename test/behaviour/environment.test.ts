import { expect } from "vitest";
import { ConfigMap, Node, Pod, Secret, Service } from "../../src/model/generated/core-v1.ts";
import { millisOf, unitsOf } from "../../src/model/quantity.ts";
import { behaviour, BUSYBOX, IDLE, podSpec, refusal } from "../support/behaviour.ts";

const container = (name, command, more = {}) => ({ name, image: BUSYBOX, command, ...more });
const shell = (name, script, more) => container(name, ["sh", "-ec", script], more);
const parseEnv = (text) =>
  Object.fromEntries(
    text
      .trim()
      .split("\n")
      .map((line) => line.split(/=(.*)/, 2)),
  );
const field = (name, fieldPath) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
const amount = (name, resource, more) => ({ name, valueFrom: { resourceFieldRef: { resource, ...more } } });
const waitingOf = (pod) => pod.status.containerStatuses?.[0].state.waiting;

behaviour("ConfigMaps and Secrets become variables", [233, 234, 235, 303, 304, 305], async ({ create, runToEnd }) => {
  await create(ConfigMap, { metadata: { name: "settings" }, data: { colour: "blue", "2.size": "$(colour)" } });
  await create(Secret, { metadata: { name: "keys" }, stringData: { password: "sésame", colour: "hidden" } });
  const prefixes = ["", "p_", "1", "$_-}-"];
  const envFrom = [
    ...prefixes.map((prefix) => ({ prefix, configMapRef: { name: "settings" } })),
    ...prefixes.map((prefix) => ({ prefix: `${prefix}s`, secretRef: { name: "keys" } })),
    { configMapRef: { name: "none", optional: true } },
  ];
  const env = [
    { name: "FROM_MAP", valueFrom: { configMapKeyRef: { name: "settings", key: "colour" } } },
    { name: "FROM_SECRET", valueFrom: { secretKeyRef: { name: "keys", key: "password" } } },
    { name: "NO_KEY", valueFrom: { secretKeyRef: { name: "keys", key: "constructor", optional: true } } },
    { name: "NO_MAP", valueFrom: { configMapKeyRef: { name: "none", key: "a", optional: true } } },
    { name: "p_colour", value: "overridden" },
  ];
  const { main } = await runToEnd({ metadata: { name: "env" }, spec: podSpec({ command: ["env"], env, envFrom }) });
  const variables = parseEnv(main);
  for (const prefix of prefixes) {
    expect(variables).toMatchObject({ [`${prefix}2.size`]: "$(colour)", [`${prefix}spassword`]: "sésame" });
  }
  expect(variables).toMatchObject({ FROM_MAP: "blue", FROM_SECRET: "sésame", colour: "blue", p_colour: "overridden" });
  expect(variables).toMatchObject({ PATH: "/bin", HOSTNAME: "env" });
  expect(Object.keys(variables).filter((name) => name.startsWith("NO_"))).toEqual([]);
});

behaviour("a pod learns about itself from variables", [251, 252, 253, 254, 255, 256], async ({ runToEnd, get }) => {
  const fields = ["metadata.name", "metadata.namespace", "metadata.uid", "metadata.labels['app']", "spec.nodeName"];
  fields.push("spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs");
  const amounts = ["limits.cpu", "limits.memory", "requests.cpu", "requests.memory"].map((name) => amount(name, name));
  const resources = { requests: { cpu: "10m", memory: "32Mi" }, limits: { cpu: "1250m", memory: "64Mi" } };
  const others = amount("others", "limits.cpu", { containerName: "bounded", divisor: "1m" });
  const output = await runToEnd({
    metadata: { name: "self", labels: { app: "mirror" } },
    spec: {
      containers: [
        container("bounded", ["env"], { resources, env: [...amounts, ...fields.map((path) => field(path, path))] }),
        container("free", ["env"], { env: [...amounts, others] }),
      ],
    },
  });
  const { metadata, spec, status } = await get(Pod, "self");
  const { allocatable, addresses } = (await get(Node, spec.nodeName)).status;
  const hostIP = addresses.find(({ type }) => type === "InternalIP").address;
  const bounded = parseEnv(output.bounded);
  const podIP = expect.stringMatching(/^\d+(\.\d+){3}$/);
  expect(fields.map((path) => bounded[path])).toEqual(
    ["self", metadata.namespace, metadata.uid, "mirror", spec.nodeName, "default", hostIP, hostIP].concat(podIP, podIP),
  );
  expect([status.hostIP, status.podIP ?? bounded["status.podIP"]]).toEqual([hostIP, bounded["status.podIP"]]);
  expect(amounts.map(({ name }) => Number(bounded[name]))).toEqual([2, 64 * 2 ** 20, 1, 32 * 2 ** 20]);
  const whole = [Math.ceil(millisOf(allocatable.cpu) / 1000), unitsOf(allocatable.memory)];
  expect([...amounts, others].map(({ name }) => Number(parseEnv(output.free)[name]))).toEqual([...whole, 0, 0, 1250]);
});

behaviour("variables expand in variables, commands and arguments", [316, 317, 318], async ({ runToEnd }) => {
  const env = Object.entries({ A: "one", B: "$(A);$(C);$$(A)", C: "late" }).map(([name, value]) => ({ name, value }));
  const args = ["$(B)", "$(C)", "$$$(A)", "$A", "$(PATH)", "$()", "$(A", "$(A$(A))", "a$", "$$$$"];
  const { main } = await runToEnd({
    metadata: { name: "expand" },
    spec: podSpec({ env, command: ["echo", "$(A)"], args }),
  });
  expect(main).toBe("one one;$(C);$(A) late $one $A $(PATH) $() $(A $(A$(A)) a$ $$\n");
});

behaviour(
  "Services are announced in variables unless the pod declines",
  [],
  async ({ create, runToEnd, eventually }) => {
    const ports = [
      { name: "web-ui", port: 80 },
      { name: "dns", port: 53, protocol: "UDP" },
    ];
    const { clusterIP } = (await create(Service, { metadata: { name: "my-app" }, spec: { ports } })).spec;
    await create(Service, { metadata: { name: "my-headless" }, spec: { ports, clusterIP: "None" } });
    const linksWith = async (enableServiceLinks) => {
      const spec = podSpec({ command: ["env"] }, { enableServiceLinks });
      const variables = parseEnv((await runToEnd({ metadata: { generateName: "links-" }, spec })).main);
      expect(variables.KUBERNETES_SERVICE_PORT).toBe("443");
      return Object.fromEntries(Object.entries(variables).filter(([name]) => name.startsWith("MY_")));
    };
    const link = (port, protocol) => ({
      [`MY_APP_PORT_${port}_${protocol}`]: `${protocol.toLowerCase()}://${clusterIP}:${port}`,
      [`MY_APP_PORT_${port}_${protocol}_PROTO`]: protocol.toLowerCase(),
      [`MY_APP_PORT_${port}_${protocol}_PORT`]: `${port}`,
      [`MY_APP_PORT_${port}_${protocol}_ADDR`]: clusterIP,
    });
    expect(await linksWith(false)).toEqual({});
    // A node may hear of the pod before it hears of the Service.
    await eventually(async () =>
      expect(await linksWith(true)).toEqual({
        MY_APP_SERVICE_HOST: clusterIP,
        MY_APP_SERVICE_PORT: "80",
        MY_APP_SERVICE_PORT_WEB_UI: "80",
        MY_APP_SERVICE_PORT_DNS: "53",
        MY_APP_PORT: `tcp://${clusterIP}:80`,
        ...link(80, "TCP"),
        ...link(53, "UDP"),
      }),
    );
  },
);

behaviour("a container waits for a missing Secret, then for its key", [], async (t) => {
  const env = [{ name: "A", valueFrom: { secretKeyRef: { name: "late", key: "a" } } }];
  const pod = await t.create(Pod, { metadata: { name: "patient" }, spec: podSpec({ env }) });
  const untilSays = async (message) =>
    expect(waitingOf(await t.until(Pod, pod, (now) => waitingOf(now)?.message === message)).reason).toBe(
      "CreateContainerConfigError",
    );
  await untilSays('secret "late" not found');
  await t.create(Secret, { metadata: { name: "late" } });
  await untilSays(`couldn't find key a in Secret ${t.namespace}/late`);
  await t.patch(Secret, "late", { stringData: { a: "here" } });
  await t.untilReady(pod);
  expect(await t.exec(pod, "sh", "-c", "echo $A")).toBe("here\n");
});

const expanding = (name, subPath) => ({
  metadata: { name, annotations: { subPath } },
  spec: podSpec(
    {
      command: IDLE,
      env: [field("SUB", "metadata.annotations['subPath']"), field("POD", "metadata.name")],
      volumeMounts: [
        { name: "data", mountPath: "/part", subPathExpr: "$(SUB)/$(POD)" },
        { name: "data", mountPath: "/whole" },
      ],
    },
    { volumes: [{ name: "data", emptyDir: {} }] },
  ),
});

behaviour(
  "a sub-path that leaves its volume holds the container until it is mended",
  [319, 320, 321, 322, 323],
  async (t) => {
    const cases = [
      ["absolute", "/tmp", "error SubPath `/tmp/absolute` must not be an absolute path"],
      ["upward", "..", "unable to provision SubPath `../upward`: must not contain '..'"],
    ];
    for (const [name, subPath] of cases) await t.create(Pod, expanding(name, subPath));
    for (const [name, , message] of cases) {
      const held = await t.until(Pod, name, (pod) => waitingOf(pod)?.reason === "CreateContainerConfigError");
      expect(waitingOf(held).message).toBe(message);
    }
    await t.patch(Pod, "absolute", { metadata: { annotations: { subPath: "logs/today" } } });
    await t.untilReady("absolute");
    expect(await t.exec("absolute", "sh", "-c", "echo written >/part/a; cat /whole/logs/today/absolute/a")).toBe(
      "written\n",
    );
    await t.patch(Pod, "absolute", { metadata: { annotations: { subPath: "elsewhere" } } });
    expect(await t.exec("absolute", "cat", "/part/a")).toBe("written\n");
  },
);

behaviour(
  "/etc/hosts is managed, with aliases, unless a volume replaces it",
  [267, 268],
  async ({ create, runToEnd, namespace }) => {
    await create(ConfigMap, { metadata: { name: "hosts" }, data: { hosts: "10.9.9.9 mine\n" } });
    const spec = {
      hostAliases: [{ ip: "192.0.2.7", hostnames: ["a.test", "b.test"] }],
      volumes: [{ name: "hosts", configMap: { name: "hosts" } }],
      containers: [
        shell("managed", "cat /etc/hosts"),
        shell("own", "cat /etc/hosts", {
          volumeMounts: [{ name: "hosts", mountPath: "/etc/hosts", subPath: "hosts" }],
        }),
      ],
    };
    const [plain, host] = await Promise.all([
      runToEnd({ metadata: { name: "plain" }, spec: { ...spec, hostname: "db", subdomain: "set" } }),
      runToEnd({ metadata: { name: "host" }, spec: { ...spec, hostNetwork: true } }),
    ]);
    expect(plain.managed).toMatch(/^# Kubernetes-managed hosts file\.\n127\.0\.0\.1\tlocalhost\n/);
    expect(plain.managed).toContain(`\tdb.set.${namespace}.svc.cluster.local\tdb\n`);
    expect(host.managed).toMatch(/^# Kubernetes-managed hosts file \(host network\)\.\n/);
    for (const { managed, own } of [plain, host]) {
      expect(managed).toMatch(/\n192\.0\.2\.7\ta\.test\tb\.test\n$/);
      expect(own).toBe("10.9.9.9 mine\n");
    }
  },
);

behaviour("a pod's resolver and host name follow its spec", [195], async ({ runToEnd, namespace }) => {
  const linesOf = async (name, spec) => {
    const command = ["sh", "-c", "hostname; sort /etc/resolv.conf"];
    return (await runToEnd({ metadata: { name }, spec: podSpec({ command }, spec) })).main.trim().split("\n");
  };
  const dnsConfig = { nameservers: ["192.0.2.1"], searches: ["corp.test"], options: [{ name: "ndots", value: "2" }] };
  const [none, merged] = await Promise.all([
    linesOf("none", { dnsPolicy: "None", dnsConfig }),
    linesOf("merged", { dnsConfig, subdomain: "set", setHostnameAsFQDN: true }),
  ]);
  expect(none).toEqual(["none", "nameserver 192.0.2.1", "options ndots:2", "search corp.test"]);
  expect(merged).toHaveLength(5);
  expect(merged).toEqual(
    expect.arrayContaining([`merged.set.${namespace}.svc.cluster.local`, "nameserver 192.0.2.1", "options ndots:2"]),
  );
  expect(merged[4]).toMatch(
    new RegExp(`^search ${namespace}.svc.cluster.local svc.cluster.local cluster.local .*corp.test$`),
  );
});

behaviour("an immutable ConfigMap or Secret keeps its data, but can be labelled and deleted", [348, 416], async (t) => {
  for (const resource of [ConfigMap, Secret]) {
    await t.create(resource, { metadata: { name: "fixed" }, data: { a: "b25l" } });
    await t.patch(resource, "fixed", { data: { a: "dHdv" } });
    await t.patch(resource, "fixed", { immutable: true });
    for (const change of [{ data: { a: "b25l" } }, { immutable: false }]) {
      expect((await refusal(t.patch(resource, "fixed", change))).reason).toBe("Invalid");
    }
    expect((await t.patch(resource, "fixed", { metadata: { labels: { a: "b" } } })).data).toEqual({ a: "dHdv" });
    await t.remove(resource, "fixed");
    await t.untilGone(resource, "fixed");
  }
});
