// `oc new-project`: the server makes a project for someone who may not make namespaces, and hands it over.
import { Field, invalid } from "../../../../model/field.ts";
import { Namespace, ServiceAccount } from "../../../../model/generated/core-v1.ts";
import { Project, ProjectRequest } from "../../../../model/generated/openshift-project-v1.ts";
import { RoleBinding } from "../../../../model/generated/rbac-v1.ts";
import { dnsLabel } from "../../../../model/names.ts";
import { DESCRIPTION, DISPLAY_NAME, projectDefaults, REQUESTER, UID_RANGE } from "../../../../model/projects.ts";
import { alreadyExists, forbidden, isStatus, statusError, SUCCESS } from "../../../../model/status.ts";
import { serviceAccountOf } from "../../../auth/identities.ts";
import { json } from "../../../exchange.ts";
import type { Call, Kind } from "../../../kind.ts";
import { projectOf } from "./project.ts";

function checkName(name: string = ""): void {
  const at = new Field("metadata.name");
  if (name) at.check(name, dnsLabel);
  else at.required();
  if (at.errors.length > 0) throw invalid(ProjectRequest, name, at.errors);
  const [reserved] = /^(openshift|kubernetes|kube)(-|$)/.exec(name) ?? [];
  if (reserved) {
    const which = reserved === name ? "with the name" : "starting with";
    throw forbidden(Project, name, `cannot request a project ${which} "${reserved}"`);
  }
}

/** The controllers would make most of this a moment later, but the requester's next call may come sooner. */
async function furnish(namespace: string, { context: { client }, request: { user } }: Call): Promise<void> {
  const { accounts, bindings } = projectDefaults(namespace);
  const account = serviceAccountOf(user.name);
  const apiGroup = RoleBinding.group;
  const ownership = {
    metadata: { namespace, name: "admin" },
    roleRef: { apiGroup, kind: "ClusterRole", name: "admin" },
    subjects: [account ? { kind: "ServiceAccount", ...account } : { kind: "User", apiGroup, name: user.name }],
  };
  const unlessMade = (error: unknown): void => {
    if (!isStatus(error, "AlreadyExists")) throw error;
  };
  await Promise.all([
    client.create(RoleBinding, ownership),
    ...bindings.map((binding) => client.create(RoleBinding, binding).catch(unlessMade)),
    ...[{ metadata: { namespace, name: "default" } }, ...accounts].map((draft) =>
      client.create(ServiceAccount, draft).catch(unlessMade),
    ),
  ]);
}

/** The request's own labels and annotations are not taken over: they could exempt the project from its constraints. */
async function grant({ metadata: { name }, displayName, description }: ProjectRequest, call: Call): Promise<Project> {
  const { context, request, dryRun } = call;
  checkName(name);
  const annotations = {
    [DISPLAY_NAME]: displayName ?? "",
    [DESCRIPTION]: description ?? "",
    [REQUESTER]: request.user.name,
    [UID_RANGE]: "",
  };
  const namespace = await context.client
    .create(Namespace, { metadata: { name, annotations }, spec: {} }, { dryRun: dryRun ? "All" : undefined })
    .catch((error: unknown) => Promise.reject(isStatus(error, "AlreadyExists") ? alreadyExists(Project, name) : error));
  try {
    if (!dryRun) await furnish(name, call);
  } catch (error) {
    const cause = { reason: "ProjectRequestFailed", message: "its accounts and role bindings could not be made" };
    await context.remove(Namespace, { name }, { preconditions: { uid: namespace.metadata.uid } }, request, cause);
    throw error;
  }
  return projectOf(namespace);
}

export const projectRequestKind: Kind<ProjectRequest> = {
  resource: ProjectRequest,
  verbs: ["create", "list"],
  computed: { answer: grant },
  handlers: {
    // This is how `oc` asks whether it may make a request.
    list({ context, request }) {
      const { group, version, plural: resource } = ProjectRequest;
      if (!context.auth.authorize(request.user, { verb: "create", group, version, resource }).allowed)
        throw statusError("Forbidden", "You may not request a new project via this API.", { group, kind: resource });
      return json(SUCCESS);
    },
  },
};
