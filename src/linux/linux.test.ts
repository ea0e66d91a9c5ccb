// These use the real kernel, and need root. All that they make is inside namespaces and directories of their own.
import { once } from "node:events";
import {
  closeSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { hostname, tmpdir } from "node:os";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { libc, whenReady } from "./libc.ts";
import { bindMount, mountOverlay, mountsUnder, mountTmpfs, unmount, unmountAllUnder } from "./mount.ts";
import { createNamespace, inNamespace, isPinned, setHostname, unpinNamespace, writeSysctls } from "./namespaces.ts";
import { withNetlink } from "./netlink.ts";
import { run } from "./run.ts";
import { Family, openSocket, recv, send, SocketType } from "./socket-calls.ts";
import { bindUdpIn, connectPackets, dialFrom, listenIn } from "./sockets.ts";

const root = mkdtempSync(`${tmpdir()}/underway-linux-`);
afterAll(async () => {
  await unmountAllUnder(root, { lazy: true });
  rmSync(root, { recursive: true });
});

function dir(name: string) {
  mkdirSync(`${root}/${name}`, { recursive: true });
  return `${root}/${name}`;
}

function network(name: string) {
  createNamespace("net", `${root}/${name}`);
  withNetlink(`${root}/${name}`, (netlink) => netlink.setUp("lo"));
  return `${root}/${name}`;
}

describe("mounts", () => {
  test("an error names the call, its subject and the code", async () => {
    await expect(mountTmpfs(`${root}/absent`)).rejects.toMatchObject({
      code: "ENOENT",
      message: `mount tmpfs on ${root}/absent: no such file or directory (ENOENT)`,
    });
  });

  test("calls made at once each get their own error, however many they are", async () => {
    const close = libc<[number]>("int close(int)");
    const chdir = libc<[string]>("int chdir(const char *)");
    const calls = Array.from({ length: 600 }, (_, n) =>
      (n % 2 ? close.callOffLoop("", -1) : chdir.callOffLoop("", `${root}/absent`)).catch((error) => error.code),
    );
    expect(await Promise.all(calls)).toEqual(calls.map((_, n) => (n % 2 ? "EBADF" : "ENOENT")));
  });

  test("mounts are listed innermost first, and a busy one gives way only to a lazy unmount", async () => {
    const outer = dir("with space");
    await mountTmpfs(outer, { sizeBytes: 2 ** 20, mode: 0o700 });
    await mountTmpfs(dir("with space too"));
    await bindMount(dir("source"), dir("with space/inner"), { readOnly: true });
    expect(await mountsUnder(outer)).toMatchObject([
      { target: `${outer}/inner`, readOnly: true },
      { target: outer, type: "tmpfs", readOnly: false },
    ]);
    expect(() => writeFileSync(`${outer}/inner/file`, "")).toThrow("EROFS");
    await expect(unmount(outer)).rejects.toMatchObject({ code: "EBUSY" });
    expect([await unmount(outer, { lazy: true }), await unmount(outer)]).toEqual([true, false]);
  });

  test("an overlay takes many layers with awkward names, the first on top", async () => {
    await mountTmpfs(dir("layers"));
    const lowerDirs = Array.from({ length: 120 }, (_, n) => dir(`layers/sha256:${"a,".repeat(32)}${n}`));
    for (const [n, layer] of lowerDirs.entries()) writeFileSync(`${layer}/top`, `${n}`);
    await mountOverlay(dir("merged"), { lowerDirs, upperDir: dir("layers/upper"), workDir: dir("layers/work") });
    expect(readFileSync(`${root}/merged/top`, "utf8")).toBe("0");
  });
});

describe("namespaces", () => {
  test("a pinned namespace keeps its settings apart, and the thread comes back even after a throw", async () => {
    const [uts, ownName, ownNetwork] = [`${root}/uts`, hostname(), readlinkSync("/proc/thread-self/ns/net")];
    createNamespace("uts", uts);
    setHostname(uts, "inside");
    createNamespace("uts", uts);
    expect([inNamespace("uts", uts, hostname), hostname()]).toEqual(["inside", ownName]);

    const net = network("sysctls");
    writeSysctls("net", net, { "net.ipv4.ip_default_ttl": "17" });
    expect(await run("cat", ["/proc/sys/net/ipv4/ip_default_ttl"], { networkNamespace: net })).toBe("17\n");
    expect(() => writeSysctls("net", net, { "net.ipv4.absent": "1" })).toThrow("sysctl net.ipv4.absent=1");
    expect(() => writeSysctls("net", net, { "net/../net/ipv4/ip_default_ttl": "1" })).toThrow("not the name");
    expect(readlinkSync("/proc/thread-self/ns/net")).toBe(ownNetwork);

    await unpinNamespace(uts);
    await unpinNamespace(uts);
    expect([isPinned(uts), isPinned(net)]).toEqual([false, true]);
  });
});

describe("links and sockets", () => {
  test("two namespaces that are joined by a bridge and a veth exchange TCP and UDP", async () => {
    const [left, right] = [network("left"), network("right")];
    withNetlink(left, (netlink) => {
      netlink.addBridge("br0", { mac: "0a:58:00:00:00:01" });
      netlink.addAddress("br0", "10.9.0.1/24");
      netlink.addVeth({ name: "port", bridge: "br0", mtu: 1400, peer: { name: "eth0", namespacePath: right } });
      netlink.enableHairpin("port");
      expect(() => netlink.addBridge("br0")).toThrow("EEXIST");
    });
    withNetlink(right, (netlink) => {
      netlink.setUp("eth0");
      netlink.addAddress("eth0", "10.9.0.2/24");
      netlink.addRoute({ destination: "0.0.0.0/0", gateway: "10.9.0.1" });
      expect(() => netlink.addRoute({ destination: "10.1.0.0/16", gateway: "10.8.0.1" })).toThrow("invalid gateway");
      expect(netlink.link("eth0")).toMatchObject({ mtu: 1400, up: true });
      expect(netlink.addresses()).toContainEqual({ link: "eth0", address: "10.9.0.2", prefixLength: 24 });
      expect(netlink.routes()).toContainEqual({ destination: "0.0.0.0/0", gateway: "10.9.0.1", link: "eth0" });
    });

    const server = createServer((socket) => socket.end(socket.remoteAddress!));
    onTestFinished(() => void server.close());
    const port = await listenIn(left, server, "10.9.0.1", 0);
    expect(await text(await dialFrom(right)("10.9.0.1", port))).toBe("10.9.0.2");
    await expect(dialFrom(right)("localhost", port)).rejects.toMatchObject({ code: "ECONNREFUSED" });
    await expect(listenIn(left, createServer(), "10.9.0.1", port)).rejects.toMatchObject({ code: "EADDRINUSE" });
    await expect(dialFrom(right)("10.9.0.77", port, AbortSignal.timeout(20))).rejects.toThrow("timeout");

    const [receiver, sender] = [await bindUdpIn(left, "10.9.0.1", 53), await bindUdpIn(right, "0.0.0.0", 0)];
    sender.send("hello", 53, "10.9.0.1");
    expect(String((await once(receiver, "message"))[0])).toBe("hello");
    receiver.close();
    sender.close();

    withNetlink(right, (netlink) => {
      netlink.deleteRoute("0.0.0.0/0");
      netlink.deleteRoute("0.0.0.0/0");
      expect(netlink.routes()).toHaveLength(1);
      netlink.deleteLink("eth0");
      netlink.deleteLink("eth0");
      expect(netlink.link("eth0")).toBeUndefined();
    });
  });

  test("a name that a namespace cannot resolve is an error that names it", async () => {
    await expect(dialFrom(network("alone"))("registry.invalid", 443)).rejects.toMatchObject({
      code: "ENOTFOUND",
      message: "lookup registry.invalid: no such host",
    });
  });

  test("packets keep their bounds in both directions, and the last ones survive the peer's closing", async () => {
    const home = openSync(dir("long".repeat(40)), "r");
    const address = Buffer.from(`\x01\0/proc/self/fd/${home}/attach\0`);
    const listener = openSocket(undefined, { family: Family.unix, type: SocketType.packets }, (fd) => {
      libc<[number, Buffer, number]>("int bind(int, void *, int)").call("", fd, address, address.length);
      libc<[number, number]>("int listen(int, int)").call("", fd, 1);
    });
    const stream = connectPackets(`${dir("long".repeat(40))}/attach`);
    const peer = libc<[number, null, null]>("int accept(int, void *, void *)").call("", listener, null, null);

    stream.end(Buffer.alloc(2 ** 20));
    const sizes = [];
    do {
      await new Promise<void>((resolve) => whenReady(peer, "readable", resolve));
      sizes.push(recv.call("", peer, Buffer.alloc(65_536), 65_536, 0));
    } while (sizes.at(-1) !== 0);
    expect(sizes).toEqual([...Array(128).fill(8192), 0]);

    for (const packet of ["one", "two", "three"]) send.call("", peer, Buffer.from(packet), packet.length, 0);
    for (const fd of [peer, listener, home]) closeSync(fd);
    expect((await stream.toArray()).map(String)).toEqual(["one", "two", "three"]);
  });
});

describe("programs", () => {
  test("a failure says what was run and what it said", async () => {
    expect(await run("cat", [], { input: "in" })).toBe("in");
    await expect(run("sh", ["-c", "echo no >&2; exit 3"])).rejects.toMatchObject({ exitCode: 3, stderr: "no\n" });
    await expect(run("underway-absent", [])).rejects.toThrow("cannot run underway-absent: it is not installed");
    await expect(run("sleep", ["60"], { timeoutMs: 10 })).rejects.toThrow("sleep 60 did not finish within 0.01 s");
  });
});
