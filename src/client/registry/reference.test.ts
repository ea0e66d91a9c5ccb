import { expect, test } from "vitest";
import { credentialsFor } from "./credentials.ts";
import { fullName, InvalidImageName, parseReference } from "../../model/image-reference.ts";

const digest = `sha256:${"a".repeat(64)}`;

test.for([
  ["nginx", "docker.io/library/nginx:latest"],
  ["index.docker.io/nginx:1.27", "docker.io/library/nginx:1.27"],
  ["team/app", "docker.io/team/app:latest"],
  ["localhost/app:1", "localhost/app:1"],
  ["localhost:5000", "docker.io/library/localhost:5000"],
  ["[::1]:5000/a__b/c--d", "[::1]:5000/a__b/c--d:latest"],
  [`quay.test:8443/a/b:1@${digest}`, `quay.test:8443/a/b@${digest}`],
])("%s is stored as %s", ([given, full]) => {
  expect(fullName(parseReference(given))).toBe(full);
});

test.for(["", "Nginx", "a:", "a b", "a//b", "a/../b", "https://quay.test/a", "a@sha256:12", "a:-1", "a\n"])(
  "%j is no image name",
  (given) => expect(() => parseReference(given)).toThrow(InvalidImageName),
);

test.for([
  ["https://index.docker.io/v1/", "nginx", true],
  ["docker.io", "team/app", true],
  ["docker.io", "quay.test/app", false],
  ["*.quay.test", "eu.quay.test/app", true],
  ["*.quay.test", "quay.test/app", false],
  ["*.test", "eu.quay.test/app", false],
  ["e*-1.*.test", "eu-1.quay.test/app", true],
  ["quay.test", "quay.test:5000/app", false],
  ["quay.test", "quay.test.evil.test/app", false],
  ["http://quay.test:5000/team", "quay.test:5000/team/app", true],
  ["quay.test/team", "quay.test/other/app", false],
])("a pull secret for %s applies to %s: %s", ([server, image, applies]) => {
  const { registry, repository } = parseReference(image);
  const data = { ".dockercfg": btoa(JSON.stringify({ [server]: { username: "me", password: "pw" } })) };
  const broken = { metadata: { name: "broken" }, type: "kubernetes.io/dockerconfigjson", data: {} };
  expect(credentialsFor([{ type: "kubernetes.io/dockercfg", data }, broken], registry, repository)).toEqual({
    credentials: applies ? [{ username: "me", password: "pw" }] : [],
    problems: ["the pull secret broken holds no valid Docker configuration"],
  });
});
