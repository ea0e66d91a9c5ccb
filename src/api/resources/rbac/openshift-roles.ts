// The roles that OpenShift adds to Kubernetes'. Templates and `oc adm policy` refer to them by name.
import type { PolicyRule } from "../../../model/generated/rbac-v1.ts";
import { allow, allowPaths, READ, WRITE } from "../../auth/rules.ts";
import { STANDARD_CONSTRAINTS } from "../openshift/security/standard.ts";

const APPS = "apps.openshift.io";
const AUTHORIZATION = "authorization.openshift.io";
const BUILD = "build.openshift.io";
const IMAGE = "image.openshift.io";
const OAUTH = "oauth.openshift.io";
const PROJECT = "project.openshift.io";
const ROUTE = "route.openshift.io";
const SECURITY = "security.openshift.io";
const TEMPLATE = "template.openshift.io";
const USER = "user.openshift.io";
const RBAC = "rbac.authorization.k8s.io";

const ALL = `${READ} ${WRITE}`;
const STREAMS = "imagestreamimages imagestreammappings imagestreams imagestreamtags imagetags";
const TEMPLATES = "processedtemplates templateconfigs templateinstances templates";
const POD_REVIEWS = "podsecuritypolicyreviews podsecuritypolicyselfsubjectreviews podsecuritypolicysubjectreviews";

const pullImages = allow("get", IMAGE, "imagestreams/layers");
const pushImages = allow("get update", IMAGE, "imagestreams/layers");
const getProject = allow("get", PROJECT, "projects");
const getNamespace = allow("get", "core", "namespaces");
const editImages = [
  allow(ALL, IMAGE, `${STREAMS} imagestreams/secrets`),
  allow("create", IMAGE, "imagestreamimports"),
  pushImages,
];

/** What `view`, `edit` and `admin` gain. Each includes the one before it by aggregation. */
export function openShiftLadder(): Record<"view" | "edit" | "admin", PolicyRule[]> {
  return {
    view: [
      allow(READ, APPS, "deploymentconfigs deploymentconfigs/log deploymentconfigs/scale deploymentconfigs/status"),
      allow(READ, BUILD, "buildconfigs buildconfigs/webhooks buildlogs builds builds/log"),
      allow("view", BUILD, "jenkins"),
      allow(READ, IMAGE, `${STREAMS} imagestreams/status`),
      pullImages,
      getProject,
      allow(READ, ROUTE, "routes routes/status"),
      allow(READ, TEMPLATE, TEMPLATES),
    ],
    edit: [
      allow(WRITE, APPS, "deploymentconfigs deploymentconfigs/scale"),
      allow("create", APPS, "deploymentconfigrollbacks deploymentconfigs/instantiate deploymentconfigs/rollback"),
      allow(WRITE, BUILD, "buildconfigs buildconfigs/webhooks buildlogs builds"),
      allow("create", BUILD, "buildconfigs/instantiate buildconfigs/instantiatebinary builds/clone"),
      allow("update", BUILD, "builds/details"),
      allow("edit", BUILD, "jenkins"),
      ...editImages,
      allow(WRITE, ROUTE, "routes"),
      allow("create", ROUTE, "routes/custom-host"),
      allow(WRITE, TEMPLATE, TEMPLATES),
      allow("create delete get patch update", "core", "grouplesstemplates"),
    ],
    admin: [
      allow(ALL, AUTHORIZATION, "rolebindings roles"),
      allow("create", AUTHORIZATION, "localresourceaccessreviews localsubjectaccessreviews subjectrulesreviews"),
      allow("create", AUTHORIZATION, "resourceaccessreviews subjectaccessreviews"),
      allow("admin", BUILD, "jenkins"),
      allow("delete patch update", PROJECT, "projects"),
      allow("update", ROUTE, "routes/status"),
      allow("create", SECURITY, POD_REVIEWS),
    ],
  };
}

/** What `cluster-reader` may read beyond `view`. Secrets and tokens are not among it. */
export function clusterReaderRules(): PolicyRule[] {
  return [
    allow(READ, "core", "componentstatuses nodes nodes/status persistentvolumes persistentvolumes/status podtemplates"),
    allow("get", "core", "nodes/metrics nodes/spec nodes/stats"),
    allow(READ, "admissionregistration.k8s.io apiextensions.k8s.io apiregistration.k8s.io certificates.k8s.io", "*"),
    allow(READ, "coordination.k8s.io events.k8s.io flowcontrol.apiserver.k8s.io networking.k8s.io node.k8s.io", "*"),
    allow(READ, `config.openshift.io ${RBAC} resource.k8s.io scheduling.k8s.io storage.k8s.io`, "*"),
    allow(READ, AUTHORIZATION, "clusterrolebindings clusterroles rolebindings roles"),
    allow(READ, "underway.dev", "alerts"),
    allow(READ, IMAGE, "images imagesignatures"),
    allow(READ, PROJECT, "projectrequests projects"),
    allow(READ, SECURITY, "securitycontextconstraints"),
    allow(READ, USER, "groups identities useridentitymappings users"),
    allow("create", "authentication.k8s.io", "tokenreviews"),
    allow("create", `authorization.k8s.io ${AUTHORIZATION}`, "localsubjectaccessreviews subjectaccessreviews"),
    allow("create", AUTHORIZATION, "localresourceaccessreviews resourceaccessreviews subjectrulesreviews"),
    allow("create", SECURITY, POD_REVIEWS),
    allowPaths("get", "*"),
  ];
}

function userRoles(): Record<string, PolicyRule[]> {
  const reviewSelf = [
    allow("create", AUTHORIZATION, "selfsubjectrulesreviews"),
    allow("create", "authorization.k8s.io", "selfsubjectaccessreviews"),
  ];
  return {
    "basic-user": [
      allow("get", USER, "users", "~"),
      allow("list", PROJECT, "projectrequests"),
      allow("list watch", PROJECT, "projects"),
      allow("get list", AUTHORIZATION, "clusterroles"),
      allow(READ, RBAC, "clusterroles"),
      allow("get list", "storage.k8s.io", "storageclasses"),
      ...reviewSelf,
    ],
    "cluster-status": [allowPaths("get", "/healthz /healthz/ /version /version/*")],
    "self-access-reviewer": reviewSelf,
    "self-provisioner": [allow("create", PROJECT, "projectrequests")],
    sudoer: [
      allow("impersonate", "core", "users", "system:admin"),
      allow("impersonate", "core", "groups", "system:masters"),
    ],
    "system:oauth-token-deleter": [allow("delete", OAUTH, "oauthaccesstokens oauthauthorizetokens")],
    "system:openshift:public-info-viewer": [allowPaths("get", "/.well-known/oauth-authorization-server")],
    "system:openshift:useroauthaccesstoken-manager": [allow(`${READ} delete`, OAUTH, "useroauthaccesstokens")],
  };
}

function imageRoles(): Record<string, PolicyRule[]> {
  const editor = [allow(ALL, "core", "secrets serviceaccounts"), ...editImages, getNamespace, getProject];
  return {
    "registry-admin": [
      ...editor,
      allow(ALL, `${AUTHORIZATION} ${RBAC}`, "rolebindings roles"),
      allow("create", AUTHORIZATION, "localresourceaccessreviews localsubjectaccessreviews subjectrulesreviews"),
      allow("create", "authorization.k8s.io", "localsubjectaccessreviews"),
      allow("delete", PROJECT, "projects"),
    ],
    "registry-editor": editor,
    "registry-viewer": [allow(READ, IMAGE, STREAMS), pullImages, getNamespace, getProject],
    "system:image-puller": [pullImages],
    "system:image-pusher": [pushImages],
    "system:image-builder": [
      pushImages,
      allow("create", IMAGE, "imagestreams"),
      allow("get", BUILD, "builds"),
      allow("update", BUILD, "builds/details"),
    ],
    "system:image-pruner": [
      allow("get list", "core", "limitranges pods replicationcontrollers"),
      allow("get list", "apps", "daemonsets deployments replicasets statefulsets"),
      allow("get list", "batch", "cronjobs jobs"),
      allow("get list", APPS, "deploymentconfigs"),
      allow("get list", BUILD, "buildconfigs builds"),
      allow(READ, IMAGE, "images imagestreams"),
      allow("delete", IMAGE, "images"),
      allow("update", IMAGE, "imagestreams/status"),
    ],
  };
}

export function openShiftRoles(): Record<string, PolicyRule[]> {
  return {
    ...userRoles(),
    ...imageRoles(),
    "system:deployer": [
      allow(`${READ} delete update`, "core", "replicationcontrollers"),
      allow("get update", "core", "replicationcontrollers/scale"),
      allow(`${READ} create`, "core", "pods"),
      allow("get", "core", "pods/log"),
      allow("create list", "core", "events"),
      allow("create update", IMAGE, "imagestreamtags imagetags"),
    ],
    "system:build-strategy-docker": [allow("create", BUILD, "builds/docker builds/optimizeddocker")],
    "system:build-strategy-source": [allow("create", BUILD, "builds/source")],
    "system:webhook": [allow("create get", BUILD, "buildconfigs/webhooks")],
    ...Object.fromEntries(
      STANDARD_CONSTRAINTS.map(({ metadata: { name } }) => [
        `system:openshift:scc:${name}`,
        [allow("use", SECURITY, "securitycontextconstraints", name)],
      ]),
    ),
  };
}

/** What everybody may do in the namespace `openshift`. */
export function sharedResourceRules(): PolicyRule[] {
  return [
    allow(READ, TEMPLATE, "templates"),
    allow(READ, IMAGE, "imagestreamimages imagestreams imagestreamtags imagetags"),
    allow(READ, "core", "configmaps"),
    pullImages,
  ];
}
