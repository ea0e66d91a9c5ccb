// The truth about a simulated cluster, in the form that the checkers take: see ../promises/view.ts.
import { type Cluster, DIR } from "./cluster.ts";

export class Observer {
  readonly acknowledged = [];
  signalled: string[] = [];
  cutOffTogether = new Set<string>();
  readonly #cluster: Cluster;
  /** By machine. */
  readonly #disturbances = new Map<string, { count: number; endedAtMs: number }>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    for (const { name } of [cluster.server, ...cluster.nodes])
      this.#disturbances.set(name, { count: 0, endedAtMs: this.nowMs });
    for (const { containers } of cluster.nodes) containers.onSignal = ({ podUid }) => this.signalled.push(podUid);
  }

  get nowMs(): number {
    return this.#cluster.timeline.nowMs;
  }

  readonly list = (collection: string) => this.#cluster.backing.table(collection).all();

  /** Returns a function that ends the disturbance. */
  disturb(machine: string): () => void {
    const disturbance = this.#disturbances.get(machine);
    disturbance.count++;
    return () => Object.assign(disturbance, { count: disturbance.count - 1, endedAtMs: this.nowMs });
  }

  calmMs(node = "server"): number {
    const both = [this.#disturbances.get("server"), this.#disturbances.get(node)];
    return Math.min(...both.map(({ count, endedAtMs }) => (count > 0 ? 0 : this.nowMs - endedAtMs)));
  }

  get containers() {
    return this.#cluster.nodes.flatMap(({ name: node, containers }) =>
      Array.from(containers.specs.values(), ({ origin }) => ({ node, podUid: origin.podUid })),
    );
  }

  get writers() {
    return [...this.#cluster.storage.sessions];
  }

  get strayHostPaths() {
    return this.#cluster.nodes.flatMap(({ name: node, disk }) =>
      disk.reads.readdirSync("/etc").map((name) => ({ node, path: `/etc/${name}` })),
    );
  }

  hasHostPath(node: string, path: string): boolean {
    return this.#cluster.nodes.find(({ name }) => name === node).disk.reads.existsSync(path);
  }

  hasImage(name: string): boolean {
    return !name.includes("missing");
  }

  get holdings() {
    const served = Array.from(this.#cluster.storage.volumes.keys(), (handle) => ({ what: "the data", handle }));
    return [...served, ...this.#cluster.nodes.flatMap((node) => holdingsOf(node, this.list("pods")))];
  }

  get watches() {
    return this.#cluster.nodes.flatMap(({ name: node, link }) =>
      [...link.calls].flatMap(({ request: { path, query } }) => {
        const [, namespace] = /namespaces\/([^/]+)\/(configmaps|secrets|persistentvolumeclaims)$/.exec(path) ?? [];
        return namespace && query.watch ? { node, namespace, name: query.fieldSelector.split("=")[1] } : [];
      }),
    );
  }
}

function holdingsOf({ name, containers, disk: { reads } }, pods) {
  const within = (dir) => (reads.existsSync(`${DIR}/${dir}`) ? reads.readdirSync(`${DIR}/${dir}`) : []);
  const leaseholder = (address) => JSON.parse(reads.readFileSync(`${DIR}/addresses/${address}`, "utf8")).podUid;
  // A pod that has finished keeps its record and its logs for as long as its object exists.
  const isGone = (uid) => !pods.some(({ metadata }) => metadata.uid === uid);
  const uids = {
    "the sandbox": [...containers.sandboxes.keys()],
    "the address": within("addresses").map(leaseholder),
    "the volume directory": within("volumes"),
    "the logs": [...containers.pods].filter(isGone),
    "the record": within("pods")
      .map((file) => file.split(".")[0])
      .filter(isGone),
  };
  return [
    ...Object.entries(uids).flatMap(([what, each]) => each.map((podUid) => ({ what: `on ${name}, ${what}`, podUid }))),
    ...within("storage/local.underway.dev").map((handle) => ({ what: `on ${name}, the data`, handle })),
  ];
}
