import { expect } from "vitest";
import { ConfigMap } from "../../src/model/generated/core-v1.ts";
import { behaviour } from "../support/behaviour.ts";

behaviour("kubectl explains a field from the published schema", [], async ({ kubectl }) => {
  const text = await kubectl("explain", "deployment.spec.template.spec.containers");
  expect(text).toMatch(/FIELD: +containers <\[\]Container>/);
  expect(text).toMatch(/name\t<string> -required-/);
  expect(text).toMatch(/enum: Always, IfNotPresent, Never/);
  expect(await kubectl("explain", "service.spec.ports", "--output=plaintext-openapiv2")).toMatch(
    /port\t<integer> -required-/,
  );
});

behaviour("kubectl checks the items of a List against OpenAPI v2", [], async ({ kubectl, get }) => {
  const apply = (fields) => {
    const items = [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "c" }, ...fields }];
    return kubectl("apply", "-f", "-", { input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) });
  };
  await expect(apply({ dta: {} })).rejects.toThrow('unknown field "dta" in io.k8s.api.core.v1.ConfigMap');
  await apply({ data: { a: "1" } });
  expect((await get(ConfigMap, "c")).data).toEqual({ a: "1" });
});

behaviour("every reference in an OpenAPI document leads to a definition", [], async ({ kubectl }) => {
  const read = async (path) => JSON.parse(await kubectl("get", "--raw", path));
  const { paths } = await read("/openapi/v3");
  expect(paths["apis/apps/v1"].serverRelativeURL).toMatch(/^\/openapi\/v3\/apis\/apps\/v1\?hash=\w+$/);
  for (const path of ["/openapi/v2", "/openapi/v3/api/v1", "/openapi/v3/apis/apps/v1"]) {
    const document = await read(path);
    const defined = document.definitions ?? document.components.schemas;
    const names = [...JSON.stringify(document).matchAll(/"#\/(?:definitions|components\/schemas)\/([^"]+)"/g)];
    expect(names.length).toBeGreaterThan(100);
    expect(names.map(([, name]) => name).filter((name) => !(name in defined))).toEqual([]);
  }
});
