import { expect, test } from "vitest";
import { localSortOf, namesLoopback, withinReach } from "./dial.ts";

test.each([
  ["loopback", ["127.0.0.1", "127.255.0.9", "::1", "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1", "::FFFF:7f00:1"]],
  ["unspecified", ["0.0.0.0", "0.1.2.3", "::", "::ffff:0.0.0.0", "::ffff:0:0"]],
  ["link-local", ["169.254.0.1", "169.254.255.255", "::ffff:169.254.0.1", "fe80::1", "FEBF::1", "fe80::1%eth0"]],
  ["multicast", ["224.0.0.1", "239.1.1.1", "ff02::1"]],
  [undefined, ["10.128.0.2", "126.255.255.255", "128.0.0.0", "169.255.0.1", "::ffff:192.0.2.1", "fd00::1", "a.test"]],
])("addresses of the sort %s", (sort, addresses) => {
  expect(addresses.filter((address) => localSortOf(address) !== sort)).toEqual([]);
});

test("an outward call skips a name's local addresses, and fails if it has no others", () => {
  expect(withinReach("outward", ["127.0.0.1", "192.0.2.1", "::1"])).toEqual(["192.0.2.1"]);
  expect(() => withinReach("outward", ["::1", "0.0.0.0"])).toThrow("the loopback address ::1 is not allowed");
  expect(withinReach("anywhere", ["::1"])).toEqual(["::1"]);
});

test("only a plain spelling counts as naming loopback", () => {
  const hosts = ["localhost", "127.0.0.2", "a.localhost", "localhost.", "127.1", "0177.0.0.1", "127.0.0.1.test"];
  expect(hosts.filter(namesLoopback)).toEqual(["localhost", "127.0.0.2"]);
});
