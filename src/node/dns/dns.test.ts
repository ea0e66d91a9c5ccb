import { createServer } from "node:net";
import dnsPacket from "dns-packet";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { DNS, nodeNetwork, service, slice, tablesOf, udpFlow } from "../../../test/support/node-network.ts";
import { run } from "../../linux/run.ts";
import { bindUdpIn, dialFrom, listenIn } from "../../linux/sockets.ts";
import { parseCidr } from "../../model/ip.ts";
import { framed, messagesFrom } from "./framing.ts";
import { encodeReply, parseQuery } from "./messages.ts";
import { isClusterName, resolve } from "./zone.ts";

const SHOP = "shop.svc.cluster.local";
const http = { name: "http", protocol: "TCP", port: 80 };
const alias = (name: string, externalName: string) =>
  service(name, undefined, [], { type: "ExternalName", externalName });
const objects = [
  service("web", "172.30.1.1", [http]),
  slice("web", [{ ...http, port: 8080 }], ["10.128.0.2", "10.128.0.5"]),
  service("db", "None", [http]),
  slice(
    "db",
    [{ ...http, port: 5432 }],
    [
      { address: "10.128.0.2", hostname: "db-0" },
      "10.128.0.3",
      { address: "10.128.0.4", conditions: { ready: false } },
    ],
  ),
  service("empty", "None", [http]),
  alias("inner", `web.${SHOP}.`),
  alias("outer", "example.test"),
  alias("loop", `loop.${SHOP}`),
];

describe("the zone", () => {
  const zone = { ...tablesOf(...objects), domain: "cluster.local", ranges: ["10.128.0.0/14"].map(parseCidr) };

  test.each([
    [`web.${SHOP}`, "A", ["172.30.1.1"]],
    [`WeB.${SHOP.toUpperCase()}`, "A", ["172.30.1.1"]],
    [`web.${SHOP}`, "AAAA", []],
    [`_http._tcp.web.${SHOP}`, "SRV", [`web.${SHOP}:80`]],
    [`_tcp.web.${SHOP}`, "SRV", []],
    [`_http._udp.web.${SHOP}`, "SRV", "NXDOMAIN"],
    [`db.${SHOP}`, "A", ["10.128.0.2", "10.128.0.3"]],
    [`db.${SHOP}`, "SRV", [`db-0.db.${SHOP}:5432`, `10-128-0-3.db.${SHOP}:5432`]],
    [`db-0.db.${SHOP}`, "A", ["10.128.0.2"]],
    [`10-128-0-3.db.${SHOP}`, "A", ["10.128.0.3"]],
    [`10-128-0-4.db.${SHOP}`, "A", "NXDOMAIN"],
    [`empty.${SHOP}`, "A", "NXDOMAIN"],
    [`absent.${SHOP}`, "A", "NXDOMAIN"],
    [`web.shop.${SHOP}`, "A", "NXDOMAIN"],
    [SHOP, "A", []],
    ["web.svc.cluster.local", "A", "NXDOMAIN"],
    ["web.cluster.local", "A", "NXDOMAIN"],
    ["10-128-9-9.shop.pod.cluster.local", "A", ["10.128.9.9"]],
    ["10-128-9.shop.pod.cluster.local", "A", "NXDOMAIN"],
    [`inner.${SHOP}`, "A", [`web.${SHOP}`, "172.30.1.1"]],
    [`outer.${SHOP}`, "CNAME", ["example.test"]],
    [`loop.${SHOP}`, "A", Array(8).fill(`loop.${SHOP}`)],
    ["1.1.30.172.in-addr.arpa", "PTR", [`web.${SHOP}`]],
    ["2.0.128.10.in-addr.arpa", "PTR", [`db-0.db.${SHOP}`]],
    ["5.0.128.10.in-addr.arpa", "PTR", [`10-128-0-5.web.${SHOP}`]],
    ["9.0.128.10.in-addr.arpa", "PTR", "NXDOMAIN"],
    ["dns-version.cluster.local", "TXT", ["1.1.0"]],
  ])("%s %s", (name, type, expected) => {
    const { exists, answers, authorities } = resolve(name, type, zone);
    const data = answers.map(({ data }: any) => (data.target ? `${data.target}:${data.port}` : data));
    expect(exists ? data : "NXDOMAIN").toEqual(expected);
    expect(authorities?.[0]?.type).toBe(answers.length === 0 ? "SOA" : undefined);
  });

  test("ends at a label's edge, and at the cluster's ranges", () => {
    const names = ["cluster.local", "mycluster.local", "1.0.128.10.in-addr.arpa", "1.0.0.10.in-addr.arpa"];
    expect(names.map((name) => isClusterName(name, zone))).toEqual([true, false, true, false]);
  });
});

const queryFor = (name: string, type = "A", more = {}) =>
  dnsPacket.encode({
    type: "query",
    id: 7,
    flags: dnsPacket.RECURSION_DESIRED,
    questions: [{ name, type }],
    ...more,
  } as any);

test("a damaged query gets a well-formed reply or none", () => {
  const whole = queryFor(`web.${SHOP}`);
  const damage = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 3 });
  fc.assert(
    fc.property(damage, fc.nat(whole.length * 3), (changes, length) => {
      const bytes = Buffer.from(whole);
      for (const [at, value] of changes) bytes[at] = value;
      const query = parseQuery(bytes.subarray(0, length), "udp");
      return !query || dnsPacket.decode(encodeReply(query, { rcode: query.problem ?? 0 })).type === "response";
    }),
    { seed: 1, numRuns: 3000 },
  );
});

describe("the server", () => {
  async function start(resolvConf = "") {
    const lab = await nodeNetwork({ resolvConf });
    lab.put(...objects);
    const { namespace } = await lab.pod("client");
    const flow = await udpFlow(namespace, DNS, 53, 30_000);
    const overUdp = async (query: Buffer): Promise<any> => dnsPacket.decode(await flow(query));
    async function overTcp(...queries: Buffer[]) {
      const socket = await dialFrom(namespace)(DNS, 53);
      socket.end(Buffer.concat(queries.map(framed)));
      const replies: any[] = [];
      for await (const reply of messagesFrom(socket)) replies.push(dnsPacket.decode(reply));
      return replies;
    }
    return { lab, namespace, overUdp, overTcp };
  }

  test("satisfies a real resolver", async () => {
    const { namespace } = await start();
    const script = `dns.setServers(["${DNS}"]); dns.resolveSrv("db.${SHOP}", (e, all) => console.log(e, all.length))`;
    expect(await run(process.execPath, ["-e", script], { networkNamespace: namespace })).toBe("null 2\n");
  });

  test("cuts a long answer to fit UDP and says so, and gives it whole over TCP", async () => {
    const { lab, overUdp, overTcp } = await start();
    lab.put(
      slice(
        "empty",
        [http],
        Array.from({ length: 100 }, (_, n) => `10.129.0.${n}`),
      ),
    );
    const cut = await overUdp(queryFor(`empty.${SHOP}`));
    expect([cut.flag_tc, cut.answers.length]).toEqual([true, 29]);
    const edns = { additionals: [{ type: "OPT", name: ".", udpPayloadSize: 4096 }] };
    const roomy = await overUdp(queryFor(`empty.${SHOP}`, "A", edns));
    expect([roomy.flag_tc, roomy.answers.length, roomy.additionals[0].type]).toEqual([false, 100, "OPT"]);
    const [whole, absent] = await overTcp(queryFor(`empty.${SHOP}`), queryFor(`absent.${SHOP}`));
    expect([whole.answers.length, whole.flag_aa, absent.rcode]).toEqual([100, true, "NXDOMAIN"]);
  });

  test("asks the machine's resolvers for other names, past those that are out of reach", async () => {
    const { lab, overUdp, overTcp } = await start(
      "nameserver 192.0.2.1\nnameserver 127.0.0.54\nnameserver 127.0.0.53\n",
    );
    const replyTo = (bytes: Buffer) => {
      const { id, questions } = dnsPacket.decode(bytes);
      const answers = [{ type: "A" as const, name: questions![0].name, data: "192.0.2.80" }];
      return dnsPacket.encode({ type: "response", id, questions, answers });
    };
    const udp = await bindUdpIn(lab.machine, "127.0.0.53", 53);
    udp.on("message", (bytes, from) => udp.send(replyTo(bytes), from.port, from.address));
    const tcp = createServer((socket) =>
      socket.once("data", (bytes) => socket.end(framed(replyTo(bytes.subarray(2))))),
    );
    await listenIn(lab.machine, tcp, "127.0.0.53", 53);
    onTestFinished(() => void [udp, tcp].map((each) => each.close()));

    const outside = { name: "example.test", data: "192.0.2.80" };
    expect((await overUdp(queryFor("example.test"))).answers).toMatchObject([outside]);
    expect((await overTcp(queryFor("example.test")))[0].answers).toMatchObject([outside]);
    expect((await overUdp(queryFor(`outer.${SHOP}`))).answers).toMatchObject([{ type: "CNAME" }, outside]);
  });

  test.each(["", "nameserver 192.0.2.1\n"])(
    "fails other names, and keeps aliases, with the resolvers %j",
    async (conf) => {
      const { overUdp } = await start(conf);
      expect((await overUdp(queryFor("example.test"))).rcode).toBe("SERVFAIL");
      expect(await overUdp(queryFor(`outer.${SHOP}`))).toMatchObject({
        rcode: "NOERROR",
        answers: [{ type: "CNAME" }],
      });
    },
  );

  test("does not deny a name while it has not heard from the API", async () => {
    const { lab, overUdp } = await start();
    await lab.restart({ hearsFromApi: false });
    expect((await overUdp(queryFor(`absent.${SHOP}`))).rcode).toBe("SERVFAIL");
  });
});
