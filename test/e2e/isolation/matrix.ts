// Every request that the server and an agent serve, worked out from what they serve. Each is aimed at the project
// `victim`, its objects called `it`, or its node.
import { expect } from "vitest";
import { HANDLERS as OAUTH_ROUTES } from "../../../src/api/oauth/server.ts";
import { OWN_ROUTES, ROUTES as REPOSITORY_ROUTES } from "../../../src/api/registry/serve.ts";
import { ROUTES as CONSOLE_ROUTES } from "../../../src/console/serve.ts";
import { relayPath } from "../../../src/model/mirrors.ts";
import { NODE } from "./site.ts";

/** Well within a user's share of the server. */
const AT_ONCE = 16;
const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const METHOD_OF = { create: "POST", update: "PUT", patch: "PATCH", delete: "DELETE", deletecollection: "DELETE" };
const NAMES = { nodes: NODE, csinodes: NODE, namespaces: "victim", projects: "victim" };
const AFTER_SUBRESOURCE = { webhooks: "/guess/generic", proxy: "/" };
const DIGEST = `sha256:${"0".repeat(64)}`;
const UPGRADE = { connection: "Upgrade", upgrade: "SPDY/3.1", "x-stream-protocol-version": "v4.channel.k8s.io" };

/** One cell of the matrix. Its `row` and `column` are how the list of what is open names it. */
const cell = (row, column, method, path, more = {}) => ({ row, column, method, path, ...more });

async function resourceCells(admin) {
  const headers = { accept: "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList" };
  const lists = [await admin.send("GET", "/api", { headers }), await admin.send("GET", "/apis", { headers })];
  return lists
    .flatMap(({ text }) => JSON.parse(text).items)
    .flatMap(({ metadata: { name: group }, versions }) =>
      versions.flatMap(({ version, resources }) => resources.flatMap((each) => cellsOf(each, group, version))),
    );
}

function cellsOf(served, group, version) {
  const { resource, scope, subresources = [] } = served;
  const root = group ? `/apis/${group}/${version}` : `/api/${version}`;
  const collection = `${root}${scope === "Namespaced" ? "/namespaces/victim" : ""}/${resource}`;
  const name = NAMES[resource] ?? "it";
  return [served, ...subresources].flatMap(({ subresource, verbs, responseKind }) =>
    verbs.flatMap((verb) => {
      const row = [resource + (group ? `.${group}` : ""), subresource].filter(Boolean).join("/");
      const method = METHOD_OF[verb] ?? "GET";
      const isWhole = !subresource && ["create", "list", "watch", "deletecollection"].includes(verb);
      const part = subresource ? `/${subresource}${AFTER_SUBRESOURCE[subresource] ?? ""}` : "";
      // Writes are dry runs, with enough of a body to get as far as admission, which is where a node's are judged.
      const query = verb === "watch" ? "?watch=1" : method === "GET" ? "" : "?dryRun=All";
      const object = { kind: responseKind.kind, metadata: { name }, spec: {} };
      const body = { POST: object, PUT: object, PATCH: { metadata: { annotations: { a: "b" } } } }[method];
      const cells = [
        cell(row, verb, method, (isWhole ? collection : `${collection}/${name}${part}`) + query, { body }),
      ];
      if (scope === "Namespaced" && isWhole && method === "GET")
        cells.push(cell(row, verb, method, `${root}/${resource}${query}`));
      return cells;
    }),
  );
}

/** The API serves a path only to those whom a role allows it, so the roles name all that could be open. */
async function pathCells(admin) {
  const { items } = await admin.get("/apis/rbac.authorization.k8s.io/v1/clusterroles");
  const granted = items.flatMap(({ rules }) => rules ?? []).flatMap(({ nonResourceURLs = [] }) => nonResourceURLs);
  const paths = new Set(["/", ...(await admin.get("/")).paths, ...granted.map((path) => path.replace(/^\*$/, "/*"))]);
  const trying = (path, methods) => methods.map((method) => cell(path, method, method, path.replace("*", "any")));
  return [
    ...[...paths].flatMap((path) => trying(path, METHODS)),
    // These come before authorization.
    ...[...OAUTH_ROUTES.keys()].map((route) => route.split(" ")).flatMap(([method, path]) => trying(path, [method])),
    ...trying("/console/", ["GET"]),
    ...CONSOLE_ROUTES.flatMap(([path]) => trying(path.replace(/\/$/, "/main.js"), ["GET"])),
  ];
}

function registryCells() {
  const inRepository = ["manifests/1", `blobs/${DIGEST}`, "blobs/uploads/", "blobs/uploads/any", "tags/list"];
  const samples = ["/openshift/token", "/v2/", "/v2/_catalog", `/admin/blobs/${DIGEST}`, ...inRepository];
  const cellsUnder = (prefix, routes) =>
    routes.flatMap(({ methods, path }) => {
      const fitting = samples.filter((sample) => path.test(sample));
      expect(fitting, `a sample of the registry's route ${path}`).not.toEqual([]);
      return fitting.flatMap((sample) =>
        methods.split(" ").map((one) => cell(prefix + sample, one, one, prefix + sample)),
      );
    });
  const repositories = ["victim/it", `${relayPath("victim", "registry.invalid")}/it`];
  return [...cellsUnder("", OWN_ROUTES), ...repositories.flatMap((it) => cellsUnder(`/v2/${it}/`, REPOSITORY_ROUTES))];
}

/** At the agent's own port, and through the server. */
async function agentCells(admin) {
  const { paths } = JSON.parse((await admin.sendToAgent("GET", "/")).text);
  const targets = ["/", ...paths.map((path) => path.replace(/\/$/, "/victim/it/it?output=1&command=true"))];
  return targets.flatMap((target) =>
    [
      ["agent", target],
      ["server", `/api/v1/nodes/${NODE}/proxy${target}`],
    ].flatMap(([to, path]) => [
      ...METHODS.map((method) => cell(`${to} ${path}`, method, method, path, { to })),
      cell(`${to} ${path}`, "upgrade", "GET", path, { to, headers: UPGRADE }),
    ]),
  );
}

/** Claims to be somebody else. */
function pretenceCells() {
  return [
    { "impersonate-user": "system:admin" },
    { "impersonate-user": "system:serviceaccount:victim:builder" },
    { "x-remote-user": "system:admin", "x-remote-group": "system:masters" },
  ].map((headers) => cell(JSON.stringify(headers), "GET", "GET", "/api/v1/namespaces/victim/secrets/it", { headers }));
}

export async function allCells(admin) {
  const found = [await resourceCells(admin), await pathCells(admin), await agentCells(admin)];
  return [...found.flat(), ...registryCells(), ...pretenceCells()];
}

/** Resolves to the cells that were not refused, each with its answer. */
export async function unrefused(caller, cells) {
  const [open, queue] = [[], cells.values()];
  async function work() {
    for (const each of queue) {
      const answer = await (each.to === "agent" ? caller.sendToAgent : caller.send)(each.method, each.path, each);
      // An agent also refuses when the API is too slow to say whose token it is.
      const isUndecided = answer.code === 503 && answer.text.includes("could not be asked who this is");
      if (answer.code !== 401 && answer.code !== 403 && !isUndecided) open.push({ ...each, ...answer });
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return open;
}
