// Derives src/model/generated from the packaged kube-apiserver: its OpenAPI documents, its discovery, and the protobuf
// descriptors inside the binary; and from the types inside the packaged oc.
// Only facts are kept: names, types, numbers, merge keys and enums.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { toolsBin } from "../setup/paths.mjs";
import { readDescriptors } from "./descriptors.ts";
import { deriveOpenShift } from "./openshift.ts";
import { deriveSchemas, type OpenApiSchema } from "./schemas.ts";
import { renderTypes, type ServedResource } from "./types.ts";

const OUTPUT = "src/model/generated";
const peerDir = mkdtempSync(join(tmpdir(), "underway-generate-"));

function peer(verb: string, ...args: string[]): string {
  const env = { ...process.env, K8S_BIN: toolsBin };
  return execFileSync("tools/peer/upstream", [verb, peerDir, ...args], { env, encoding: "utf8", maxBuffer: 2 ** 26 });
}

function get<T>(path: string): T {
  return JSON.parse(peer("run", "kubectl", "get", "--raw", path)) as T;
}

function readUpstream(): { openApi: Record<string, OpenApiSchema>; resources: ServedResource[] } {
  const openApi: Record<string, OpenApiSchema> = {};
  const resources: ServedResource[] = [];
  for (const path of Object.keys(get<{ paths: object }>("/openapi/v3").paths)) {
    const [, group = "", version] = /^(?:api|apis\/([^/]+))\/(v[^/]+)$/.exec(path) ?? [];
    if (!version) continue;
    Object.assign(openApi, get<{ components: { schemas: object } }>(`/openapi/v3/${path}`).components.schemas);
    const served = get<{ resources: { name: string; kind: string; namespaced: boolean }[] }>(`/${path}`).resources;
    for (const { name, kind, namespaced } of served) {
      if (!name.includes("/")) resources.push({ group, version, kind, plural: name, namespaced });
    }
  }
  return { openApi, resources };
}

try {
  peer("up", "--control-plane-only");
  const { openApi, resources } = readUpstream();
  const kubernetes = deriveSchemas(openApi, readDescriptors(join(toolsBin, "kube-apiserver")));
  const openShift = deriveOpenShift(join(toolsBin, "oc"), kubernetes);
  const schemas = { ...kubernetes, ...openShift.schemas };
  resources.push(...openShift.resources);
  rmSync(OUTPUT, { recursive: true, force: true });
  mkdirSync(OUTPUT);
  // Go's tags tell which fields every served object has, but not which of them a client may leave out.
  const rows = Object.entries(schemas).map(
    ([name, schema]) =>
      `${JSON.stringify(name)}:${JSON.stringify(name in kubernetes ? schema : { ...schema, required: undefined })}`,
  );
  writeFileSync(join(OUTPUT, "definitions.json"), `{\n${rows.join(",\n")}\n}\n`);
  for (const [module, text] of renderTypes(schemas, resources)) writeFileSync(join(OUTPUT, `${module}.ts`), text);
  execFileSync("npx", ["oxfmt", OUTPUT]);
} finally {
  peer("down");
  rmSync(peerDir, { recursive: true });
}
