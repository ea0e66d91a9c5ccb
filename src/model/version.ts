/** The Kubernetes release whose API is served, as the server and the nodes report it. */
export const KUBERNETES_VERSION = "v1.34.3+underway";

/** The OpenShift release whose API is served, as ClusterVersion and the ClusterOperators report it. */
export const OPENSHIFT_VERSION = "4.20.0";

/** The one ClusterVersion. */
export const CLUSTER_VERSION = { name: "version" };
