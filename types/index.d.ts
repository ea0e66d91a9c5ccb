/// <reference lib="esnext.disposable" />

export interface ClusterOptions {
  /**
   * With `false`, the nodes are fake: pods are scheduled and reported Ready, and nothing runs. That needs neither root
   * nor Linux. Default: `true`, with which an ordinary user gets a rootless cluster, of one node.
   */
  readonly containers?: boolean;
  /** Default: 1. */
  readonly nodes?: number;
  /** `upstream` has Kubernetes' own timers, and no forced steps. */
  readonly profile?: "default" | "upstream";
  /** Gives pods no way out, and leaves the host's network alone. */
  readonly offline?: boolean;
  /** The paths of Docker or OCI archives, to be loaded on every node. Without containers they are not read. */
  readonly images?: readonly string[];
}

export interface Cluster extends AsyncDisposable {
  /** The path of the administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** The API's URL. */
  readonly server: string;
  /** The cluster's CA, and the administrator's certificate and key, in PEM: options of `https.request` as they are. */
  readonly tls: { readonly ca: string; readonly cert: string; readonly key: string };
  /** Holds `logs/`. With containers, `underway` takes it as `--dir`. */
  readonly dir: string;
  /** Deletes the cluster. That also happens when this process ends, however it does. */
  stop(): Promise<void>;
}

/** Starts a new cluster in a temporary directory, on free ports. Resolves when a pod can run in `default`. */
export function startCluster(options?: ClusterOptions): Promise<Cluster>;
