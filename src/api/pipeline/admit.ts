import type { KubeObject } from "../../model/object.ts";
import type { AdmissionRequest } from "../admission/admission.ts";
import { admissionPlugins } from "../admission/index.ts";
import { annotate } from "../audit.ts";
import { tidy, type BodyKind } from "./body.ts";
import type { Operation } from "./operation.ts";
import { collectionOf } from "./storage.ts";

const OPTIONS_KINDS = { CREATE: "CreateOptions", UPDATE: "UpdateOptions", DELETE: "DeleteOptions", CONNECT: undefined };

/** One attempt's passage through the admission plugins. */
export class Admission {
  /** For the write that this attempt ends with. */
  readonly guards = new Map<string, number>();
  readonly #operation: Operation;
  readonly #request: AdmissionRequest & { name: string };
  readonly #callbacks: ((stored: boolean) => void)[] = [];

  private constructor(
    operation: Operation,
    type: AdmissionRequest["operation"],
    oldObject: KubeObject | undefined,
    options: object,
  ) {
    const { kind, subresource, namespace, name = "", dryRun, request } = operation;
    const optionsKind = OPTIONS_KINDS[type];
    this.#operation = operation;
    this.#request = {
      operation: type,
      resource: kind.resource,
      subresource,
      namespace,
      name,
      oldObject,
      options: optionsKind
        ? { ...options, ...(dryRun && { dryRun: ["All"] }), kind: optionsKind, apiVersion: "meta.k8s.io/v1" }
        : {},
      user: request.user,
      dryRun,
      // Few requests need one, and it is costly to make.
      get signal() {
        return request.signal;
      },
      warn: (message) => request.warn(message),
      annotate: (key, value) => annotate(request, key, value),
      whenSettled: (callback) => this.whenSettled(callback),
      guard: (name) => this.guard(name),
    };
  }

  /** Runs an attempt, and then tells whoever asked whether it was stored. The attempt returns undefined if it lost a race. */
  static async around<V>(
    operation: Operation,
    { type, old, options = {} }: { type: AdmissionRequest["operation"]; old?: KubeObject; options?: object },
    attempt: (admission: Admission) => Promise<V>,
  ): Promise<V> {
    const admission = new Admission(operation, type, old, options);
    let stored = false;
    try {
      const result = await attempt(admission);
      stored = result !== undefined && !operation.dryRun;
      return result;
    } finally {
      for (const callback of admission.#callbacks) callback(stored);
    }
  }

  whenSettled(callback: (stored: boolean) => void): void {
    this.#callbacks.push(callback);
  }

  guard(name: string): void {
    if (!this.guards.has(name)) this.guards.set(name, this.#operation.storage.cache.revision);
  }

  /** Allocates what must be unique among the objects of a kind, and holds it until the write has settled. */
  reserve(draft: KubeObject, old: KubeObject | undefined): void {
    const { kind } = this.#operation;
    const release = kind.reserve?.(draft, old, this.#operation);
    if (!release) return;
    this.whenSettled(release);
    this.guard(collectionOf(kind));
  }

  /** Returns the object as the plugins leave it, with defaults for whatever they added. */
  async mutate(kind: BodyKind, object: KubeObject): Promise<KubeObject> {
    let mutated = await this.#run("mutate", object);
    if (this.#request.needsSecondRound) mutated = await this.#run("mutate", mutated);
    const { value } = tidy(kind, mutated);
    kind.defaults?.(value);
    return value;
  }

  async validate(object: KubeObject): Promise<void> {
    await this.#run("validate", object);
  }

  /** Both phases, for a request that has no object to store: a deletion, or a connection with its options. */
  async pass(object?: KubeObject): Promise<void> {
    await this.#run("validate", await this.#run("mutate", object));
  }

  async #run(phase: "mutate" | "validate", object: KubeObject | undefined): Promise<KubeObject | undefined> {
    const request = this.#request;
    request.object = object;
    request.name = this.#operation.name ?? object?.metadata?.name ?? "";
    for (const plugin of admissionPlugins) {
      const pending = plugin[phase]?.(request, this.#operation.context);
      if (pending) await pending;
    }
    return request.object;
  }
}
