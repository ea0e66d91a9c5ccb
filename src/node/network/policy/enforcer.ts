// Keeps the kernel's rules equal to the NetworkPolicies. Until a policy exists, that is one idle watch.
import type { Informer } from "../../../client/informer.ts";
import { Namespace, type Node, type Pod } from "../../../model/generated/core-v1.ts";
import { NetworkPolicy } from "../../../model/generated/networking-v1.ts";
import { equal } from "../../../model/json.ts";
import type { KubeObject } from "../../../model/object.ts";
import { PodAddress, podAddressOf } from "../../../model/pod-address.ts";
import { byNamespace, type Index, type ReadonlyTable } from "../../../model/table.ts";
import { readRecord, writeRecord } from "../../runtime/records.ts";
import type { NetworkEnvironment } from "../environment.ts";
import type { Leases } from "../leases.ts";
import type { Nftables, NftTable } from "../nft.ts";
import { peersOf, realNodes } from "../overlay.ts";
import { Ruleset } from "../ruleset.ts";
import { Sync } from "../sync.ts";
import { policyRules } from "./rules.ts";

/** How long a new pod waits for a watch that is broken. Informers try again at least once a second. */
const PATIENCE_MS = 2000;

const byUid: Index<Pod> = ({ metadata }) => [metadata.uid];

interface Peers {
  readonly pods: Informer<PodAddress>;
  readonly namespaces: Informer<Namespace>;
  readonly nodes: Informer<Node>;
}

export class PolicyEnforcer {
  readonly #environment: NetworkEnvironment;
  readonly #leases: Leases;
  readonly #policies: Informer<NetworkPolicy>;
  readonly #table: NftTable;
  readonly #sync: Sync;
  readonly #path: string;
  /** Those with a policy. Stored before the rules are, for an agent that starts while the API is away. */
  #guardedNamespaces: readonly string[];
  #mayHaveTable: boolean;
  #peers: Peers | undefined;
  #ownPods: ReadonlyTable<Pod> | undefined;
  /** By uid. A pod whose name has passed to another is still isolated for as long as it has its address. */
  readonly #lastSeen = new Map<string, Pod>();

  constructor(environment: NetworkEnvironment, nftables: Nftables, leases: Leases) {
    this.#environment = environment;
    this.#leases = leases;
    this.#path = `${environment.settings.dir}/network/policies.json`;
    this.#guardedNamespaces = readRecord<{ namespaces: string[] }>(this.#path)?.namespaces ?? [];
    this.#mayHaveTable = this.#guardedNamespaces.length > 0;
    this.#table = nftables.table("underway_policies", () => this.#sync.request());
    this.#sync = new Sync("NetworkPolicies", environment, () => this.#apply());
    this.#policies = environment.informers.of(NetworkPolicy);
    this.#policies.table.subscribe(() => this.#sync.request());
    void this.#policies.loaded().then(() => this.#refresh());
  }

  follow(pods: ReadonlyTable<Pod>): void {
    this.#ownPods = pods;
    pods.subscribe((_key, pod, old) => equal(pod?.metadata.labels, old?.metadata.labels) || this.#refresh());
    this.#refresh();
  }

  /** Resolves once the rules for a pod that has its lease are in the kernel. Throws if they cannot be known. */
  async protect(podUid: string): Promise<void> {
    await caughtUp(this.#policies);
    const namespace = this.#ownPods?.lookup(byUid, podUid)[0]?.metadata.namespace;
    const guarded = this.#policies.state.loaded ? this.#namespacesWithPolicies() : this.#guardedNamespaces;
    if (namespace === undefined ? guarded.length === 0 : !guarded.includes(namespace)) return this.#refresh();

    const { pods, namespaces } = this.#watchPeers();
    const informers = [this.#policies, pods, namespaces];
    await Promise.all(informers.map(caughtUp));
    const missing = informers.find(({ state }) => !state.loaded);
    if (missing || !this.#ownPods) {
      const cause = missing?.state.problem ?? "the API has not answered yet";
      throw new Error(`the pod stays off the network until its namespace's NetworkPolicies are known: ${cause}`);
    }
    await this.#sync.run();
  }

  release(podUid: string): void {
    this.#lastSeen.delete(podUid);
    this.#refresh();
  }

  #refresh(): void {
    if (this.#policies.table.size > 0 || this.#guardedNamespaces.length > 0) this.#sync.request();
  }

  #namespacesWithPolicies(): string[] {
    return [...new Set(this.#policies.table.all().flatMap(byNamespace))].toSorted();
  }

  #watchPeers(): Peers {
    if (this.#peers) return this.#peers;
    const watch = <T extends KubeObject>(informer: Informer<T>, gistOf: (item: T) => unknown): Informer<T> => {
      informer.table.subscribe((_key, item, old) => equal(item && gistOf(item), old && gistOf(old)) || this.#refresh());
      void informer.loaded().then(() => this.#refresh());
      return informer;
    };
    const { informers } = this.#environment;
    return (this.#peers = {
      pods: watch(informers.of(PodAddress), ({ metadata, address, ports }) => [metadata.labels, address, ports]),
      namespaces: watch(informers.of(Namespace), ({ metadata }) => metadata.labels),
      nodes: watch(realNodes(this.#environment), (node) => peersOf([node], this.#environment.settings)),
    });
  }

  /** Until all is known, an earlier agent's rules stand. */
  async #apply(): Promise<void> {
    if (!this.#policies.state.loaded) return;
    const namespaces = this.#namespacesWithPolicies();
    if (namespaces.length > 0) this.#remember(namespaces);
    const rules = namespaces.length > 0 ? this.#rules() : new Ruleset();
    if (!rules) return;
    if (rules.chains.size > 0) this.#mayHaveTable = true;
    if (this.#mayHaveTable) await this.#table.apply(rules);
    this.#remember(namespaces);
  }

  #rules(): Ruleset | undefined {
    const { pods, namespaces, nodes } = this.#watchPeers();
    const known = this.#ownPods;
    if (!pods.state.loaded || !namespaces.state.loaded || !known) return undefined;
    const ownPods = this.#leases.all().flatMap(({ podUid, address }) => {
      const pod = known.lookup(byUid, podUid)[0] ?? this.#lastSeen.get(podUid);
      if (pod) this.#lastSeen.set(podUid, pod);
      return pod ? [{ ...podAddressOf(pod), address }] : [];
    });
    const routers = peersOf(nodes.table.all(), this.#environment.settings).map(({ gateway }) => gateway);
    return policyRules({
      policies: this.#policies.table,
      namespaces: namespaces.table,
      pods: pods.table,
      ownPods,
      routers,
    });
  }

  #remember(namespaces: readonly string[]): void {
    if (equal(namespaces, this.#guardedNamespaces)) return;
    writeRecord(this.#path, { namespaces });
    this.#guardedNamespaces = namespaces;
  }
}

/** A refusal is an answer too, which waiting would not change. */
function caughtUp(informer: Informer<KubeObject>): Promise<void> {
  return informer.until(() => {
    const { loaded, problem } = informer.state;
    return problem === undefined ? loaded : problem.includes("is forbidden");
  }, PATIENCE_MS);
}
