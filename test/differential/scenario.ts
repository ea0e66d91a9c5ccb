// The life of one manifest on both servers. Mutations are dry runs, except where the test is about what they leave behind.
import { setTimeout as pause } from "node:timers/promises";
import { schemaOfKind } from "../../src/model/definitions.ts";
import { parseApiVersion } from "../../src/model/object.ts";
import { STATUS_FROM_MANAGER } from "./known-differences.ts";
import { asJsonPatch, asMergePatch, mutated, pickMutation } from "./mutations.ts";
import { randomFrom } from "./values.ts";

const JSON_PATCH = "application/json-patch+json";
const MERGE = "application/merge-patch+json";
const STRATEGIC = "application/strategic-merge-patch+json";
const APPLY = "application/apply-patch+yaml";
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const DRY = "dryRun=All";

/** The condition with which each server answers a new object of these kinds by itself. */
const SETTLED_BY = { CustomResourceDefinition: "Established", APIService: "Available", FlowSchema: "Dangling" };

/** A larger manifest takes seconds to check, so it is sent only as it is. */
const LARGEST_MUTATED = 64 * 1024;

let namespaces = 0;

export const prefixOf = (apiVersion) => (apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`);

/** Finds a manifest's resource in upstream's discovery. One that is not there gets the path that a client would guess. */
async function resourceOf(servers, { apiVersion, kind }) {
  const { resources = [] } = (await servers.upstream({ method: "GET", path: prefixOf(apiVersion) })).body;
  const found = resources.find((resource) => resource.kind === kind && !resource.name.includes("/"));
  const { name, namespaced, verbs } = found ?? { name: `${kind.toLowerCase()}s`, namespaced: true, verbs: [] };
  const has = (subresource) => resources.some((resource) => resource.name === `${name}/${subresource}`);
  return { plural: name, namespaced, isServed: found !== undefined, isStored: verbs.includes("get"), has };
}

const withoutNulls = (object) => JSON.parse(JSON.stringify(object, (_key, value) => value ?? undefined));

async function until(what, holds) {
  const deadlineMs = Date.now() + 60_000;
  for (let pauseMs = 20; !(await holds()); pauseMs = Math.min(pauseMs * 2, 500)) {
    if (Date.now() > deadlineMs) throw new Error(`Gave up waiting until ${what}.`);
    await pause(pauseMs);
  }
}

/** Definitions come first and go last. Objects outside namespaces can affect all others, so each of them runs alone. */
export async function runScenarios(comparison, manifests, options) {
  const scenariosOf = async (chosen) => {
    const scenarios = [];
    for (const manifest of chosen)
      scenarios.push(
        new Scenario(comparison, manifest, await resourceOf(comparison.servers, manifest.object), options),
      );
    return scenarios;
  };
  const isDefinition = ({ object }) => object.kind === "CustomResourceDefinition";
  const definitions = await scenariosOf(manifests.filter(isDefinition));
  for (const scenario of definitions) await scenario.run();

  const others = await scenariosOf(manifests.filter((manifest) => !isDefinition(manifest)));
  const runAll = async (queue) => {
    for (const scenario of queue) await scenario.run().then(() => scenario.remove());
  };
  await runAll(others.filter(({ namespace }) => !namespace));
  const shared = others.filter(({ namespace }) => namespace).values();
  await Promise.all(Array.from({ length: 4 }, () => runAll(shared)));
  for (const scenario of definitions) await scenario.remove();
}

class Scenario {
  /** `rounds` is how many mutations each kind of request gets. */
  constructor(comparison, { source, object }, resource, { seed, rounds }) {
    Object.assign(this, { comparison, resource, rounds, context: { seed, source, kind: object.kind } });
    this.random = randomFrom(`${seed} ${source}`);
    this.schema = schemaOfKind({ ...parseApiVersion(object.apiVersion), kind: object.kind }) ?? {};
    this.namespace = resource.namespaced ? `differential-${++namespaces}` : undefined;
    const text = JSON.stringify({ ...object, metadata: { ...object.metadata, namespace: undefined } });
    this.object = JSON.parse(text.replaceAll("<namespace>", this.namespace));
    if (text.length > LARGEST_MUTATED) this.rounds = 0;
    const scope = this.namespace ? `/namespaces/${this.namespace}` : "";
    this.collection = `${prefixOf(object.apiVersion)}${scope}/${resource.plural}`;
    this.path = `${this.collection}/${object.metadata?.name}`;
  }

  async run() {
    await this.prepareNamespace();
    await this.creates();
    if (!this.resource.isStored || !(await this.install())) return;
    await this.changes("");
    for (const part of STATUS_FROM_MANAGER.includes(this.object.kind)
      ? []
      : ["status", "resize", "ephemeralcontainers", "approval"])
      if (this.resource.has(part)) await this.changes(`/${part}`);
    if (this.resource.has("scale")) await this.scales();
    await this.otherVersion();
    await this.applies();
    if (this.namespace) await this.compare("list", "GET", this.collection);
  }

  /** Once a real write has left the servers with different objects, comparing their answers would only repeat that. */
  async compare(step, method, path, body, type) {
    const request = { method, path, body, type };
    if (this.hasDiverged) return method === "DELETE" ? this.comparison.send(request) : {};
    const answers = await this.comparison.compare({ ...this.context, step }, request);
    const isStored = !path.includes(DRY) && (answers.upstream.code < 300 || answers.underway.code < 300);
    this.hasDiverged = isStored && !answers.isAlike;
    return answers;
  }

  apply(step, query, body, part = "") {
    return this.compare(step, "PATCH", `${this.path}${part}?fieldManager=${query}`, body, APPLY);
  }

  *mutationsOf(object, within, schema = this.schema) {
    for (let round = 0; round < this.rounds; round++) yield pickMutation(object, schema, this.random, within);
  }

  async prepareNamespace() {
    if (!this.namespace || !this.resource.isServed) return;
    const create = (path, name) => this.comparison.send({ method: "POST", path, body: { metadata: { name } } });
    await create("/api/v1/namespaces", this.namespace);
    if (this.object.kind !== "Pod") return;
    for (const account of new Set(["default", this.object.spec.serviceAccountName ?? "default"]))
      await create(`/api/v1/namespaces/${this.namespace}/serviceaccounts`, account);
  }

  async creates() {
    const { object, collection } = this;
    const annotations = { ...object.metadata.annotations, [LAST_APPLIED]: JSON.stringify(object) };
    const annotated = { ...object, metadata: { ...object.metadata, annotations } };
    await this.compare("client-side apply", "POST", `${collection}?${DRY}&fieldValidation=Strict`, annotated);
    if (!this.resource.isServed) return;
    for (const mutation of this.resource.isStored ? this.mutationsOf(object) : [])
      await this.apply(`create by apply: ${mutation.description}`, `first&${DRY}`, mutated(object, mutation));
    for (let pass = 0; pass < 3; pass++) {
      for (const mutation of this.mutationsOf(object))
        await this.compare(
          `create: ${mutation.description}`,
          "POST",
          `${collection}?${DRY}`,
          mutated(object, mutation),
        );
    }
  }

  /** Resolves to whether both servers now hold the object. */
  async install() {
    const { accepted } = await this.apply("first apply", "first", this.object);
    const type = SETTLED_BY[this.object.kind];
    const isSettled = ({ body }) =>
      body.status?.conditions?.some((found) => found.type === type && found.reason !== "Installing");
    if (accepted && type)
      await until(`${this.path} has ${type}`, async () => Object.values(await this.read()).every(isSettled));
    if (accepted && this.object.kind === "ValidatingAdmissionPolicy")
      await until(`${this.path} is checked`, async () => (await this.read()).underway.body.status?.observedGeneration);
    return accepted;
  }

  read(part = "") {
    return this.comparison.send({ method: "GET", path: this.path + part });
  }

  /** Updates and the three patches. A status is built up: each update that both servers accept is kept. */
  async changes(part) {
    const within = { "/status": "status", "/approval": "status", "": undefined }[part] ?? (part ? "spec" : undefined);
    const isKept = within === "status" && !SETTLED_BY[this.object.kind];
    let live = await this.read();
    const forms = [
      ["update", "PUT", undefined, mutated],
      ["JSON patch", "PATCH", JSON_PATCH, asJsonPatch],
      ["merge patch", "PATCH", MERGE, asMergePatch],
      ["strategic patch", "PATCH", STRATEGIC, (object, mutation) => asMergePatch(object, mutation, this.schema)],
    ];
    if (isKept && this.object.status) {
      const answers = await this.apply("status apply", "reporter", this.object, part);
      if (answers.accepted) live = answers;
    }
    for (const [name, method, type, form] of forms) {
      for (let round = 0; round < this.rounds; round++) {
        const objects = { upstream: withoutNulls(live.upstream.body), underway: live.underway.body };
        const mutation = pickMutation(
          objects.upstream,
          this.schema,
          this.random,
          this.random.oneIn(6) ? undefined : within,
        );
        const body = (side) => form(objects[side], mutation);
        const step = `${name}${part}: ${mutation.description}`;
        const tried = await this.compare(step, method, `${this.path}${part}?${DRY}`, body, type);
        if (isKept && method === "PUT" && tried.accepted && tried.isAlike)
          live = await this.comparison.send({ method, path: this.path + part, body });
      }
    }
  }

  async scales() {
    const path = `${this.path}/scale`;
    const scale = { apiVersion: "autoscaling/v1", kind: "Scale", metadata: { name: this.object.metadata.name } };
    const spec = () => ({ replicas: this.random.pick([0, 1, 2, 7, -1]) });
    await this.compare("read scale", "GET", path);
    await this.apply("scale apply", "scaler", { ...scale, spec: spec() }, "/scale");
    await this.compare("scale update", "PUT", path, { ...scale, spec: spec() });
    await this.compare("scale patch", "PATCH", path, { spec: spec() }, this.random.pick([MERGE, STRATEGIC]));
    await this.compare("read after scaling", "GET", this.path);
  }

  /** An autoscaler's versions have different fields for its target, and each manager owns those of the version it wrote. */
  async otherVersion() {
    if (this.object.kind !== "HorizontalPodAutoscaler") return;
    const target = { type: "Utilization", averageUtilization: 33 };
    const [apiVersion, spec] =
      this.object.apiVersion === "autoscaling/v1"
        ? ["autoscaling/v2", { metrics: [{ type: "Resource", resource: { name: "cpu", target } }] }]
        : ["autoscaling/v1", { targetCPUUtilizationPercentage: 33 }];
    const path = this.path.replace(this.object.apiVersion, apiVersion);
    const body = { apiVersion, kind: this.object.kind, metadata: { name: this.object.metadata.name }, spec };
    await this.compare("read in another version", "GET", path);
    await this.compare("apply in another version", "PATCH", `${path}?fieldManager=other&${DRY}`, body, APPLY);
    await this.compare("patch in another version", "PATCH", path, { spec }, MERGE);
  }

  /** Two managers take turns. */
  async applies() {
    if (SETTLED_BY[this.object.kind]) return;
    for (const mutation of [...this.mutationsOf(this.object), ...this.mutationsOf(this.object)]) {
      const query = this.random.pick(["first", "first&force=true", "second", "second&force=true"]);
      const step = `apply as ${query}: ${mutation.description}`;
      const body = mutated(this.object, mutation);
      const tried = await this.apply(step, `${query}&${DRY}`, body);
      if (tried.accepted && tried.isAlike) await this.apply(step, query, body);
    }
  }

  async remove() {
    if (!this.resource.isStored) return;
    await this.compare("delete", "DELETE", this.path);
    if (this.object.kind === "CustomResourceDefinition")
      await until(`${this.path} is gone`, async () =>
        Object.values(await this.read()).every(({ code }) => code === 404),
      );
    else if (!this.namespace) await this.release();
  }

  /** Does what the stopped controllers would, so that the name is free for the next manifest. */
  async release() {
    const metadata = { name: this.object.metadata.name };
    if (this.object.kind === "Namespace")
      await this.comparison.send({ method: "PUT", path: `${this.path}/finalize`, body: { metadata } });
    await this.comparison.send({
      method: "PATCH",
      path: this.path,
      body: { metadata: { finalizers: null } },
      type: MERGE,
    });
  }
}
