import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { expect } from "vitest";
import { Pod, Service } from "../../src/model/generated/core-v1.ts";
import { EndpointSlice } from "../../src/model/generated/discovery-v1.ts";
import { PUBLISHED_PORTS } from "../../src/model/load-balancer.ts";
import { behaviour } from "../support/behaviour.ts";
import { CLIENT, trafficTools } from "../support/traffic.ts";

const ON_NODE = { ...CLIENT, hostNetwork: true };
const tcp = (service, port = 80) => `tcp://${service.spec.clusterIP}:${port}`;
const nodePort = (pod, service) => `tcp://${pod.status.hostIP}:${service.spec.ports[0].nodePort}`;

behaviour("pods and their node reach pods over HTTP and UDP", [206, 207, 208, 209], async (tools) => {
  const { pod, expectAnswers } = trafficTools(tools);
  const [web, ...clients] = await Promise.all([pod("web"), pod("client", CLIENT), pod("on-node", ON_NODE)]);
  const expected = { [`tcp://${web.status.podIP}:8080`]: "web:8080", [`udp://${web.status.podIP}:8081`]: "web:8081" };
  await Promise.all(clients.map((client) => expectAnswers(client, expected)));
});

behaviour(
  "a Service follows its pods as they come and go, on each port and protocol",
  [229, 230, 231],
  async (tools) => {
    const { pod, service, expectAnswers } = trafficTools(tools);
    const ports = [
      { name: "first", port: 80, targetPort: "first" },
      { name: "second", port: 81, targetPort: "second" },
      { name: "datagrams", port: 80, protocol: "UDP", targetPort: 8081 },
    ];
    const [web, client] = await Promise.all([service("web", { ports }), pod("client", CLIENT)]);
    const udp = `udp://${web.spec.clusterIP}:80`;
    await expectAnswers(client, { [tcp(web)]: "ECONNREFUSED" }, 1);

    const a = await pod("a", { ports: [{ name: "first", containerPort: 8080 }] });
    await expectAnswers(client, { [tcp(web)]: "a:8080", [udp]: "a:8081" });
    await expectAnswers(a, { [tcp(web)]: "a:8080" });
    await pod("b", { ports: [{ name: "second", containerPort: 8081 }] });
    await expectAnswers(client, { [tcp(web)]: "a:8080", [tcp(web, 81)]: "b:8081", [udp]: "a:8081 b:8081" });

    await tools.remove(Pod, a);
    await expectAnswers(client, { [tcp(web, 81)]: "b:8081", [udp]: "b:8081" });
    await expectAnswers(client, { [tcp(web)]: "ECONNREFUSED" }, 1);
    await tools.edit(Service, web, ({ spec }) => spec.ports.pop());
    await expectAnswers(client, { [udp]: expect.not.stringContaining("b:") }, 1);
  },
);

behaviour("a Service without a selector joins the addresses and ports of several slices", [199, 200], async (tools) => {
  const { pod, service, expectAnswers } = trafficTools(tools);
  const ports = [80, 81].map((port) => ({ name: `port-${port}`, port }));
  const [web, a, b] = await Promise.all([service("web", { ports, selector: undefined }), pod("a"), pod("b")]);
  const slice = (target, name, port) =>
    tools.create(EndpointSlice, {
      metadata: { generateName: "web-", labels: { "kubernetes.io/service-name": "web" } },
      addressType: "IPv4",
      ports: [{ name, port }],
      endpoints: [{ addresses: [target.status.podIP] }],
    });
  await Promise.all([slice(a, "port-80", 8080), slice(b, "port-80", 8080), slice(b, "port-81", 8081)]);
  await expectAnswers(a, { [tcp(web)]: "a:8080 b:8080", [tcp(web, 81)]: "b:8081" });
});

behaviour(
  "an ExternalName Service that becomes a ClusterIP or a NodePort carries traffic",
  [217, 218],
  async (tools) => {
    const { pod, service, expectAnswers } = trafficTools(tools);
    const changedTo = async (type) => {
      const alias = await service(type.toLowerCase(), { type: "ExternalName", externalName: "example.test" });
      return tools.patch(Service, alias, { spec: { type, externalName: null } });
    };
    const [inner, outer, web] = await Promise.all([changedTo("ClusterIP"), changedTo("NodePort"), pod("web")]);
    await expectAnswers(web, {
      [tcp(inner)]: "web:8080",
      [tcp(outer)]: "web:8080",
      [nodePort(web, outer)]: "web:8080",
    });
  },
);

behaviour(
  "session affinity holds a client to one pod, and can be switched",
  [220, 221, 222, 226, 227],
  async (tools) => {
    const { pod, service, expectAnswers } = trafficTools(tools);
    const [inner, outer, client, onNode] = await Promise.all([
      service("inner", { sessionAffinity: "ClientIP" }),
      service("outer", { sessionAffinity: "ClientIP", type: "NodePort" }),
      pod("client", CLIENT),
      pod("on-node", ON_NODE),
      pod("a"),
      pod("b"),
    ]);
    const expectEverywhere = (answers) => {
      const expected = { [tcp(inner)]: answers, [tcp(outer)]: answers, [nodePort(client, outer)]: answers };
      return Promise.all([client, onNode].map((from) => expectAnswers(from, expected)));
    };
    const switchTo = (sessionAffinity) =>
      Promise.all([inner, outer].map((each) => tools.patch(Service, each, { spec: { sessionAffinity } })));
    const onePod = expect.stringMatching(/^[ab]:8080$/);

    await expectEverywhere(onePod);
    await switchTo("None");
    await expectEverywhere("a:8080 b:8080");
    await switchTo("ClientIP");
    await expectEverywhere(onePod);
  },
);

behaviour("pods share a host port when their host addresses or protocols differ", [203], async (tools) => {
  const { pod, expectAnswers } = trafficTools(tools);
  const onNode = await pod("on-node", ON_NODE);
  // Above the host ports that other tests fix.
  const [address, hostPort] = [onNode.status.hostIP, randomInt(22_000, 30_000)];
  // By way of the scheduler, which must see no conflict either.
  const matchFields = [{ key: "metadata.name", operator: "In", values: [onNode.spec.nodeName] }];
  const affinity = {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchFields }] } },
  };
  const holding = (hostIP, protocol) => ({ affinity, ports: [{ containerPort: 8080, hostPort, hostIP, protocol }] });
  await Promise.all([
    pod("loopback", holding("127.0.0.1", "TCP")),
    pod("tcp", holding(address, "TCP")),
    pod("udp", holding(address, "UDP")),
  ]);
  await expectAnswers(onNode, {
    [`tcp://127.0.0.1:${hostPort}`]: "loopback:8080",
    [`tcp://${address}:${hostPort}`]: "tcp:8080",
    [`udp://${address}:${hostPort}`]: "udp:8080",
  });
});

behaviour(
  "pods reach the API at the kubernetes Service, with a certificate that they can verify",
  [228],
  async (tools) => {
    const { pod, evaluate } = trafficTools(tools);
    const { spec } = await tools.get(Service, { namespace: "default", name: "kubernetes" });
    expect(spec.ports).toMatchObject([{ name: "https", port: 443 }]);
    const script = `
    const read = (name) => fs.readFileSync("/var/run/secrets/kubernetes.io/serviceaccount/" + name, "utf8");
    const options = { ca: read("ca.crt"), headers: { authorization: "Bearer " + read("token") }, agent: false };
    https.get("https://${spec.clusterIP}/api", options, (reply) => reply.pipe(process.stdout));`;
    for (const client of await Promise.all([pod("client", CLIENT), pod("on-node", ON_NODE)]))
      expect(await evaluate(client, script)).toMatchObject({ kind: "APIVersions" });
  },
);

behaviour(
  "a LoadBalancer Service answers on the machine's loopback, at its own port if that is free",
  [],
  async (tools) => {
    const { pod, service } = trafficTools(tools);
    const squatter = createServer().listen(0);
    tools.cleanUp(() => squatter.close());
    // Below the ports that the kernel gives out unasked.
    const [free, taken] = [randomInt(10_000, 20_000), squatter.address().port];
    const ports = [free, taken].map((port, n) => ({ name: `port-${n}`, port, targetPort: 8080 + n }));
    await Promise.all([pod("web"), service("web", { type: "LoadBalancer", ports })]);

    const { metadata, status } = await tools.until(Service, "web", (each) => each.status.loadBalancer?.ingress);
    expect(status.loadBalancer.ingress).toMatchObject([{ ip: "127.0.0.1", ipMode: "Proxy" }]);
    const published = JSON.parse(metadata.annotations[PUBLISHED_PORTS]);
    expect(published[free]).toBe(free);
    const fetchAt = async (port) =>
      (await fetch(`http://127.0.0.1:${port}`, { headers: { connection: "close" } })).text();
    await tools.eventually(async () => expect(await fetchAt(free)).toBe("web:8080"));
    expect(await fetchAt(published[taken])).toBe("web:8081");

    await tools.patch(Service, "web", { spec: { loadBalancerSourceRanges: ["192.0.2.0/24"] } });
    await tools.eventually(() => expect(fetchAt(free)).rejects.toThrow("fetch failed"));
    await tools.patch(Service, "web", { spec: { type: "NodePort", loadBalancerSourceRanges: null } });
    await tools.until(Service, "web", (each) => !each.metadata.annotations?.[PUBLISHED_PORTS]);
    await tools.eventually(() => expect(fetchAt(free)).rejects.toMatchObject({ cause: { code: "ECONNREFUSED" } }));
  },
  { underwayOnly: "the peer has no load balancer" },
);
