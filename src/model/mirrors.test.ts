import { expect, test } from "vitest";
import { candidatesFor, isInsecure, registriesConf, registryPolicy } from "./mirrors.ts";

const policy = registryPolicy({
  digestSets: [
    {
      metadata: { name: "a" },
      spec: {
        imageDigestMirrors: [
          { source: "quay.io", mirrors: ["all.lan/quay"] },
          { source: "quay.io/team", mirrors: ["team.lan:5000/t"], mirrorSourcePolicy: "NeverContactSource" },
        ],
      },
    },
  ],
  tagSets: [
    { metadata: { name: "a" }, spec: { imageTagMirrors: [{ source: "*.example.com", mirrors: ["all.lan"] }] } },
  ],
  config: { spec: { registrySources: { insecureRegistries: ["team.lan:5000"] } } },
  authorities: { data: { "all.lan..8443": "PEM" } },
});

test.each([
  ["quay.io", "team/app", "digest", ["team.lan:5000/t/app"]],
  ["quay.io", "teams/app", "digest", ["all.lan/quay/teams/app", "quay.io/teams/app"]],
  ["quay.io", "teams/app", undefined, ["quay.io/teams/app"]],
  ["a.example.com", "x/y", undefined, ["all.lan/x/y", "a.example.com/x/y"]],
  ["example.com", "x/y", undefined, ["example.com/x/y"]],
])("%s/%s by %s is looked for at %j", (registry, repository, digest, expected) => {
  const found = candidatesFor(policy, { registry, repository, digest });
  expect(found.map((each) => `${each.registry}/${each.repository}`)).toEqual(expected);
});

test("trust is by host and port", () => {
  expect([isInsecure(policy, "team.lan:5000/t"), isInsecure(policy, "team.lan")]).toEqual([true, false]);
  expect(policy.authorities).toEqual({ "all.lan:8443": "PEM" });
  expect(registriesConf(policy)).toContain(
    'blocked = true\n\n[[registry.mirror]]\nlocation = "team.lan:5000/t"\ninsecure = true\npull-from-mirror = "digest-only"',
  );
});
