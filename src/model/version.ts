/** The Kubernetes release whose API is served, as the server and the nodes report it. */
export const KUBERNETES_VERSION = "v1.34.3+underway";
