import { expect, test } from "vitest";
import { podField } from "./downward.ts";
import { planHostname, resolvConf } from "./names.ts";
import { planProcess } from "./process.ts";

const podWith = (spec, metadata) => ({ metadata: { name: "pod", namespace: "team", ...metadata }, spec });
const processOf = (container, image) =>
  planProcess(podWith({}), container, { image, hostname: "pod" }, { services: () => [] });

test.for([
  [{}, "entry cmd"],
  [{ args: ["arg"] }, "entry arg"],
  [{ command: ["own"] }, "own"],
  [{ command: ["own"], args: ["arg"] }, "own arg"],
])("%j replaces that much of the image's command", ([container, line]) => {
  expect(processOf(container, { Entrypoint: ["entry"], Cmd: ["cmd"] }).value.args.join(" ")).toBe(line);
});

test("the pod's variables outrank the image's", () => {
  const { value } = processOf({ env: [{ name: "A", value: "pod" }] }, { Cmd: ["sh"], Env: ["A=image", "PATH=/x=y"] });
  expect(value.env).toEqual(["PATH=/x=y", "HOSTNAME=pod", "A=pod"]);
});

test("what cannot be run is a wait that does not quote the value", () => {
  expect(processOf({}, { Entrypoint: [""] }).wait.message).toBe("no command specified");
  const { wait } = processOf({ command: ["sh"], env: [{ name: "KEY", value: "secret\0" }] }, {});
  expect(wait.message).toBe("the value of environment variable KEY contains a NUL byte");
});

test("annotations are written as Go string literals", () => {
  const pod = podWith({}, { annotations: { b: 'é "q"\\\n\x1b\u00a0😀', a: "" } });
  expect(podField(pod, "metadata.annotations", {})).toBe('a=""\nb="é \\"q\\"\\\\\\n\\x1b\\u00a0😀"');
});

const node = {
  clusterDomain: "c.local",
  dnsAddress: "10.0.0.10",
  hostname: "node",
  resolvConf: "# comment\r\nsearch old\nsearch corp. .\nnameserver 192.0.2.1 # first\noptions edns0\n",
};
const cluster = "search team.svc.c.local svc.c.local c.local corp\nnameserver 10.0.0.10\noptions ndots:5\n";
const own = "search corp\nnameserver 192.0.2.1\noptions edns0\n";

test.for([
  [{}, cluster],
  [{ dnsPolicy: "Default" }, own],
  [{ dnsPolicy: "ClusterFirst", hostNetwork: true }, own],
  [{ dnsPolicy: "ClusterFirstWithHostNet", hostNetwork: true }, cluster],
])("the resolver for %j", ([spec, text]) => {
  expect(resolvConf(podWith(spec), node)).toBe(text);
});

test("a long name is cut to a host name, but a long full name is refused", () => {
  const name = `${"a".repeat(62)}-b`;
  expect(planHostname(podWith({}, { name }), node).value).toBe("a".repeat(62));
  expect(planHostname(podWith({ subdomain: "s", setHostnameAsFQDN: true }, { name }), node).wait.reason).toBe(
    "HostnameTooLong",
  );
});

test("a resolver on the machine's loopback is reached through cluster DNS", () => {
  const machine = { ...node, resolvConf: "nameserver 127.0.0.53\nnameserver ::1\nnameserver 192.0.2.1\n" };
  expect(resolvConf(podWith({ dnsPolicy: "Default" }), machine)).toBe(
    `nameserver ${node.dnsAddress}\nnameserver 192.0.2.1\n`,
  );
});

test("a resolver's option starts no line of its own", () => {
  const dnsConfig = { options: [{ name: "ndots", value: "1\nnameserver 192.0.2.9" }] };
  expect(resolvConf(podWith({ dnsPolicy: "None", dnsConfig }), node)).toBe("options ndots:1 nameserver 192.0.2.9\n");
});

test("variables may be named like what every object inherits", () => {
  const inputs = {
    services: () => [],
    configMap: () => ({ state: "present", value: { data: { ["__proto__"]: "1" } } }),
  };
  const container = {
    command: ["$(__proto__)", "$(constructor)", "$(toString)"],
    envFrom: [{ configMapRef: { name: "map" } }],
    env: [{ name: "toString", valueFrom: { configMapKeyRef: { name: "map", key: "toString", optional: true } } }],
  };
  const { value } = planProcess(podWith({}), container, { image: {}, hostname: "pod" }, inputs);
  expect([value.args, value.env.slice(2)]).toEqual([["1", "$(constructor)", "$(toString)"], ["__proto__=1"]]);
});
