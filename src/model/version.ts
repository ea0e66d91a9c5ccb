/** The Kubernetes release whose API is served, as the server and the nodes report it. */
export const KUBERNETES_VERSION = "v1.34.3+underway";

/** The OpenShift release whose API is served, as ClusterVersion and the ClusterOperators report it. */
export const OPENSHIFT_VERSION = "4.20.0";

/** The one ClusterVersion. */
export const CLUSTER_VERSION = { name: "version" };

const GO_NAMES: Readonly<Record<string, string>> = { x64: "amd64", ia32: "386", ppc64: "ppc64le" };
/** This machine's, as Go names it, and so Kubernetes and images. */
export const ARCHITECTURE = GO_NAMES[process.arch] ?? process.arch;

/** The answer to `/version`. What only a build of upstream has is empty. */
export function versionInfo(): Record<string, string> {
  const [, major = "", minor = ""] = /^v(\d+)\.(\d+)/.exec(KUBERNETES_VERSION) ?? [];
  return {
    major,
    minor,
    emulationMajor: major,
    emulationMinor: minor,
    gitVersion: KUBERNETES_VERSION,
    gitCommit: "",
    gitTreeState: "",
    buildDate: "",
    goVersion: "",
    compiler: `node${process.versions.node}`,
    platform: `${process.platform}/${ARCHITECTURE}`,
  };
}
