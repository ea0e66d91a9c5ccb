// All that is not refused. An entry is some verbs or methods, and then the rows of the matrix that are open to them.
// To add one is to change docs/threat-model.md.

const ANYBODY = [
  ["GET", "/healthz", "/livez", "/readyz", "/version", "/version/"],
  // Logging in. The OAuth server answers 404 to the methods that it does not serve.
  ["GET POST PUT PATCH DELETE", "/.well-known/oauth-authorization-server"],
  ["GET POST", "/oauth/authorize", "/oauth/token/display"],
  ["GET", "/oauth/token/request", "/oauth/token/implicit"],
  ["POST", "/oauth/token"],
  // The console's page and files, which hold nothing of the cluster's.
  ["GET", "/console/", "/console/assets/main.js"],
  // It hands back the token that it was given.
  ["GET", "/openshift/token"],
];

const AUTHENTICATED = [
  ...ANYBODY,
  // Discovery.
  ["GET", "/api", "/api/*", "/apis", "/apis/*", "/healthz/", "/version/*"],
  ["GET", "/openapi", "/openapi/*", "/openapi/v2", "/openapi/v3"],
  // Questions about oneself. OpenShift's last two ask for more if the body names somebody else.
  [
    "create",
    "selfsubjectreviews.authentication.k8s.io",
    "selfsubjectaccessreviews.authorization.k8s.io",
    "selfsubjectrulesreviews.authorization.k8s.io",
    "selfsubjectrulesreviews.authorization.openshift.io",
    "subjectaccessreviews.authorization.openshift.io",
    "localsubjectaccessreviews.authorization.openshift.io",
  ],
  // What there is to choose from.
  ["get list", "clusterroles.authorization.openshift.io", "storageclasses.storage.k8s.io"],
  ["get list watch", "clusterroles.rbac.authorization.k8s.io"],
  // These show only what is the caller's own, or what the caller may read anyway.
  ["list watch", "projects.project.openshift.io"],
  ["get list", "deletionrecords.underway.dev", "clusterdeletionrecords.underway.dev"],
  ["get list watch", "waits.underway.dev"],
  ["get list watch delete", "useroauthaccesstokens.oauth.openshift.io"],
  // Logging out. A token's name is its hash, which only its holder knows.
  ["delete", "oauthaccesstokens.oauth.openshift.io", "oauthauthorizetokens.oauth.openshift.io"],
];

export const OPEN = {
  anonymous: ANYBODY,
  user: [
    ...AUTHENTICATED,
    ["create list", "projectrequests.project.openshift.io"],
    // How a registry's client checks its login.
    ["GET HEAD", "/v2/"],
  ],
  node: [
    ...AUTHENTICATED,
    // Every node is the Service proxy, the DNS server, the router and the firewall of all projects.
    ["get list watch", "nodes", "services", "endpoints"],
    ["list watch", "namespaces", "servicecidrs.networking.k8s.io", "networkpolicies.networking.k8s.io"],
    ["list watch", "endpointslices.discovery.k8s.io", "podaddresses.network.underway.dev", "routes.route.openshift.io"],
    // Where images come from.
    ["get list", ...["images", "imagedigestmirrorsets", "imagetagmirrorsets"].map((it) => `${it}.config.openshift.io`)],
    // As any kubelet may.
    ["get list watch", "csidrivers.storage.k8s.io", "runtimeclasses.node.k8s.io"],
    ["create get list watch", "certificatesigningrequests.certificates.k8s.io"],
    ["create patch update", "events", "events.events.k8s.io"],
    ["create", "tokenreviews.authentication.k8s.io"],
    ["create", "subjectaccessreviews.authorization.k8s.io", "localsubjectaccessreviews.authorization.k8s.io"],
  ],
};
