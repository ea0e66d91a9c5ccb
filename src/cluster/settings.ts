import type { ReplaceablePart } from "../controllers/index.ts";
import { isRootless } from "../linux/rootless.ts";
import { addressIn, parseCidr } from "../model/ip.ts";
import type { Profile } from "../model/profile.ts";
import { DEFAULT_APPS_DOMAIN } from "../model/routes.ts";
import { USUAL_PORTS } from "../node/router/settings.ts";
import type { ClusterDir } from "./directory.ts";
import { readRecord } from "./files.ts";

export const SERVER = "server";
export const AGENT = "agent";
export const FAKE_NODES = "fake-nodes";
export const USUAL_API_PORT = 6443;
/** On the fabric, where no port is ever taken. */
export const FABRIC_API_PORT = 6443;
export const AGENT_PORT = 10250;
export const MOST_LOCAL_NODES = 250;
export const MOST_FAKE_NODES = 5000;

export interface LocalNode {
  readonly name: string;
  /** On the fabric, the bridge that joins the server and the nodes. */
  readonly address: string;
  readonly podCidr: string;
}

/** One machine of a cluster of several. */
export interface Machine {
  readonly role: typeof SERVER | typeof AGENT;
  /** Where the others reach it. An agent that was given none finds its own at each start. */
  readonly address?: string;
}

/** The members' client URLs, and the paths of the files for TLS. */
export interface EtcdAccess {
  readonly urls: readonly string[];
  readonly caFile?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
}

export interface EtcdWishes {
  readonly etcd?: readonly string[];
  readonly etcdCa?: string;
  readonly etcdCert?: string;
  readonly etcdKey?: string;
}

/** What is left out stays as it was. */
export function etcdAccessOf(wishes: EtcdWishes, old: EtcdAccess | undefined): EtcdAccess | undefined {
  const { etcd: urls = old?.urls, etcdCa: caFile = old?.caFile } = wishes;
  const { etcdCert: certFile = old?.certFile, etcdKey: keyFile = old?.keyFile } = wishes;
  if (!certFile !== !keyFile) throw new Error("--etcd-cert and --etcd-key go together.");
  if ((wishes.etcdCa ?? wishes.etcdCert) && !urls?.every((url) => url.startsWith("https:")))
    throw new Error("--etcd-ca, --etcd-cert and --etcd-key need --etcd with https URLs.");
  return urls && { urls, caFile, certFile, keyFile };
}

export type RouterWishes = Partial<Pick<ClusterSettings, "appsDomain" | "routerAddress" | "httpPort" | "httpsPort">>;

const USUAL_ROUTER = { appsDomain: DEFAULT_APPS_DOMAIN, httpPort: USUAL_PORTS.http, httpsPort: USUAL_PORTS.https };

/** What is left out stays as it was. */
export function withRouter(settings: ClusterSettings, wishes: RouterWishes): ClusterSettings {
  const { appsDomain = settings.appsDomain, routerAddress = settings.routerAddress } = wishes;
  const { httpPort = settings.httpPort, httpsPort = settings.httpsPort } = wishes;
  if (httpPort === httpsPort) throw new Error(`The router cannot have port ${httpPort} for both HTTP and HTTPS.`);
  return { ...settings, appsDomain, httpPort, httpsPort, ...(routerAddress && { routerAddress }) };
}

/** All ranges live in the cluster's own network namespaces, so clusters side by side can have the same ones. */
export interface ClusterSettings {
  /** Absent for a local cluster. */
  readonly machine?: Machine;
  /** Absent: the store is SQLite. */
  readonly etcd?: EtcdAccess;
  readonly profile: Profile;
  /** Pods get no way out, and the host's network is left alone. */
  readonly offline: boolean;
  /** The parts that stay off, for the user to run others in their place. */
  readonly without: readonly ReplaceablePart[];
  /** Where the API was last published on the host's loopback address. */
  readonly apiPort: number;
  /** DNS names that lead to the server, for its certificate. */
  readonly apiNames?: readonly string[];
  readonly appsDomain: string;
  /** Where the router listens, if not on loopback or, on a machine, at the node's address. */
  readonly routerAddress?: string;
  /** Where it was last published. */
  readonly httpPort: number;
  readonly httpsPort: number;
  readonly fabricCidr: string;
  readonly clusterCidr: string;
  readonly serviceCidr: string;
  readonly clusterDomain: string;
  readonly nodes: readonly LocalNode[];
  readonly fakeNodes: number;
  /** The path of a program that powers a node off, or empty. */
  readonly fenceCommand: string;
  /** The user ids that new projects get, as `first-last/size`. Absent: OpenShift's. */
  readonly uidRange?: string;
  /** An ordinary user made it. Its files have that user's subordinate ids, so it stays theirs. */
  readonly rootless?: true;
}

export function newSettings(): ClusterSettings {
  const ranges = { fabricCidr: "100.64.0.0/22", clusterCidr: "10.128.0.0/14", serviceCidr: "172.30.0.0/16" };
  return {
    profile: "default",
    offline: false,
    without: [],
    apiPort: USUAL_API_PORT,
    ...USUAL_ROUTER,
    ...ranges,
    clusterDomain: "cluster.local",
    nodes: [localNode(ranges, 1)],
    fakeNodes: 0,
    fenceCommand: "",
    ...(isRootless && { rootless: true }),
  };
}

function localNode(ranges: Pick<ClusterSettings, "fabricCidr" | "clusterCidr">, number: number): LocalNode {
  return {
    name: `node-${number}`,
    address: addressIn(parseCidr(ranges.fabricCidr), 10 + number),
    podCidr: `${addressIn(parseCidr(ranges.clusterCidr), (number - 1) * 512)}/23`,
  };
}

export function nextNodeName({ nodes }: ClusterSettings): string {
  let number = 1;
  while (nodes.some(({ name }) => name === `node-${number}`)) number++;
  return `node-${number}`;
}

export function withNode(settings: ClusterSettings, name: string): ClusterSettings {
  const number = Number(/^node-([1-9]\d*)$/.exec(name)?.[1] ?? Infinity);
  if (number > MOST_LOCAL_NODES) {
    throw new Error(`"${name}" cannot be a local node's name; those are node-1 to node-${MOST_LOCAL_NODES}.`);
  }
  if (settings.nodes.some((node) => node.name === name)) throw new Error(`The cluster already has ${name}.`);
  return { ...settings, nodes: [...settings.nodes, localNode(settings, number)] };
}

/** A cluster only grows: a node's directory may hold the one copy of a volume. */
export function withNodeCount(settings: ClusterSettings, count: number): ClusterSettings {
  if (count < settings.nodes.length) {
    throw new Error(`The cluster has ${settings.nodes.length} nodes, and none can be removed; leave out --nodes.`);
  }
  return count === settings.nodes.length ? settings : withNodeCount(withNode(settings, nextNodeName(settings)), count);
}

export function withFakeNodes(settings: ClusterSettings, fakeNodes: number): ClusterSettings {
  if (fakeNodes >= settings.fakeNodes) return { ...settings, fakeNodes };
  throw new Error(`The cluster has ${settings.fakeNodes} fake nodes, and none can be removed; leave out --fake-nodes.`);
}

export function readSettings(dir: ClusterDir): ClusterSettings {
  dir.requireCluster();
  const optional = { ...USUAL_ROUTER, without: [], fakeNodes: 0, fenceCommand: "" };
  return { ...optional, ...(readRecord(dir.settings) as Omit<ClusterSettings, keyof typeof optional>) };
}

/** Where nodes and pods reach the API. On a local cluster it is the bridge's address, and the nodes' gateway. */
export function serverAddress(settings: ClusterSettings): string {
  return settings.machine?.address ?? addressIn(parseCidr(settings.fabricCidr), 1);
}

export function publishedUrl(settings: ClusterSettings): string {
  return `https://${settings.machine?.address ?? "127.0.0.1"}:${settings.apiPort}`;
}

/** Throws unless the directory is that of this role, or, with none, of a local cluster. */
export function requireRole(dir: ClusterDir, { machine }: ClusterSettings, role?: Machine["role"]): void {
  if (machine?.role === role) return;
  const [held, wanted] = [machine?.role, role].map((each) => `"underway ${each ?? "up"}"`);
  throw new Error(`${dir.path} belongs to ${held}, and this needs a directory of ${wanted}; name one with --dir.`);
}

/** The processes of a cluster: its server, an agent for each node, and one for all fake nodes. */
export function componentNames({ machine, nodes, fakeNodes }: ClusterSettings): string[] {
  if (machine) return [machine.role];
  return [SERVER, ...nodes.map(({ name }) => name), ...(fakeNodes > 0 ? [FAKE_NODES] : [])];
}
