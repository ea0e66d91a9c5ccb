// OpenShift's kinds were once served with `apiVersion: v1`, and old templates still name them so.

const KINDS_BY_GROUP: Readonly<Record<string, readonly string[]>> = {
  apps: ["DeploymentConfig"],
  authorization: ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "RoleBindingRestriction"],
  build: ["Build", "BuildConfig"],
  image: ["Image", "ImageStream", "ImageStreamImport", "ImageStreamMapping", "ImageStreamTag"],
  network: ["EgressNetworkPolicy"],
  oauth: ["OAuthClient"],
  project: ["Project", "ProjectRequest"],
  quota: ["ClusterResourceQuota"],
  route: ["Route"],
  security: ["SecurityContextConstraints"],
  template: ["Template"],
  user: ["Group", "Identity", "User", "UserIdentityMapping"],
};

/** The version under which a kind that was named with `apiVersion: v1` is served today. */
export function groupedApiVersion(kind: string): string {
  const group = Object.keys(KINDS_BY_GROUP).find((name) => KINDS_BY_GROUP[name]?.includes(kind));
  return group ? `${group}.openshift.io/v1` : "v1";
}
