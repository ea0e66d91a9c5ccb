import { expect, test } from "vitest";
import { readMonitoringConfig } from "./monitoring.ts";

const withEntry = (fields) => `prometheusK8s: {additionalAlertmanagerConfigs: [{${fields}}]}`;

test("an entry stands for each of its addresses", async () => {
  const text = withEntry('scheme: https, pathPrefix: /, timeout: 1m30s, staticConfigs: [a.test, "[fd00::1]:9093"]');
  expect((await readMonitoringConfig(text)).alertmanagers).toMatchObject([
    { url: "https://a.test/api/v2/alerts", timeoutMs: 90_000 },
    { url: "https://[fd00::1]:9093/api/v2/alerts" },
  ]);
});

test.each(["", "# nothing\n", "prometheusK8s:\n"])("%j configures nothing", async (text) => {
  expect(await readMonitoringConfig(text)).toEqual({
    alertmanagers: [],
    externalLabels: {},
    problems: [],
    ignored: [],
  });
});

test.each([
  ["a: [", /line 1/],
  ["- a", /^config.yaml: .*must be a map/],
  ["prometheusK8s: {additionalAlertmanagerConfigs: {}}", /must be a list/],
  ["prometheusK8s: {externalLabels: {a-b: c}}", /"a-b": must be the name of a Prometheus label/],
  ["prometheusK8s: {externalLabels: {a: 1}}", /\[a]: .*must be a string/],
  [withEntry("staticConfigs: ['https://ann:hunter2@a.test']"), /staticConfigs\[0]: .*HOST:PORT/],
  [withEntry("staticConfigs: ['a.test:99999']"), /staticConfigs\[0]/],
  [withEntry("staticConfigs: [a.test], bearerToken: hunter2"), /bearerToken: .*the name and the key of a Secret/],
  [withEntry("staticConfigs: [a.test], bearertoken: hunter2"), /Unsupported value: "bearertoken"/],
  [withEntry("staticConfigs: [a.test], timeout: soon"), /timeout: .*duration/],
  [withEntry("staticConfigs: [a.test], tlsConfig: {serverName: a}"), /needs the scheme https/],
  [withEntry("staticConfigs: [a.test], scheme: https, tlsConfig: {key: {name: a, key: b}}"), /both cert and key/],
  [withEntry("staticConfigs: [a.test], basicAuth: {username: {name: a, key: b}}"), /both username and password/],
])("%s is refused, and no secret is quoted", async (text, problem) => {
  const config = await readMonitoringConfig(text);
  expect(config).toMatchObject({ alertmanagers: [], problems: [expect.stringMatching(problem)] });
  expect(JSON.stringify(config)).not.toContain("hunter2");
});
