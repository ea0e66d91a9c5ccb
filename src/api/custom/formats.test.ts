import { expect, test } from "vitest";
import { stringFormat } from "./formats.ts";

test.each([
  ["bsonobjectid", "507f1f77bcf86cd799439011", "507f"],
  ["byte", "YQ==", "YQ"],
  ["cidr", "10.0.0.0/8", "10.0.0.0/33"],
  ["creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"],
  ["date", "2024-02-29", "2023-02-29"],
  ["date-time", "2024-02-29T10:00:00.5+01:00", "2024-02-29T25:00:00Z"],
  ["duration", "1h30m", "90"],
  ["email", "Ops <ops@example.com>", "ops@@example.com"],
  ["hexcolor", "#fa0", "#fa"],
  ["hostname", "my-host.example.com", "my_host.example.com"],
  ["ipv4", "10.0.0.1", "::1"],
  ["ipv6", "::1", "10.0.0.1"],
  ["isbn10", "0-306-40615-2", "0-306-40615-3"],
  ["isbn13", "978-0-306-40615-7", "978-0-306-40615-8"],
  ["mac", "00:00:5e:00:53:01", "00:00:5e:00:53"],
  ["rgbcolor", "rgb(0, 128,255)", "rgb(0,128,256)"],
  ["ssn", "000-00-0000", "000-00-000"],
  ["uri", "https://example.com/a?b", "example.com"],
  ["uuid4", "f47ac10b-58cc-4372-a567-0e02b2c3d479", "f47ac10b-58cc-1372-a567-0e02b2c3d479"],
])("%s takes %s and refuses %s", (format, good, bad) => {
  expect([good, bad].map(stringFormat(format))).toEqual([true, false]);
});
