// Tools for behaviour tests that act as someone other than the administrator.
import { SubjectAccessReview } from "../../src/model/generated/authorization-v1.ts";
import { Role, RoleBinding } from "../../src/model/generated/rbac-v1.ts";
import { randomSuffix } from "../../src/model/names.ts";
import { expect } from "vitest";

export const rule = (verbs, resources, more = {}) => ({ verbs, apiGroups: [""], resources, ...more });
export const userSubject = (name) => ({ kind: "User", name });

/** A client that impersonates a user, with at most one group. */
export function actingAs({ clientWith }, user, group) {
  return clientWith({ headers: { "impersonate-user": user, ...(group && { "impersonate-group": group }) } });
}

/** Whether the server would allow it. Resource attributes default to the test's namespace. */
export async function may({ client, namespace }, user, attributes) {
  const spec = { user, resourceAttributes: { namespace, ...attributes } };
  return (await client.create(SubjectAccessReview, { metadata: {}, spec })).status.allowed;
}

/** Upstream's authorizer learns of a binding a moment after it is stored. */
export function untilMay(tools, user, attributes, allowed = true) {
  return tools.eventually(async () => expect(await may(tools, user, attributes)).toBe(allowed));
}

/** Gives a user rules, in the test's namespace unless the cluster's kinds are given, and waits until the first holds. */
export async function grant(tools, user, rules, [roleKind, bindingKind] = [Role, RoleBinding]) {
  const metadata = { name: `grant-${randomSuffix(8)}` };
  await tools.create(roleKind, { metadata, rules });
  const binding = await tools.create(bindingKind, {
    metadata,
    roleRef: { kind: roleKind.kind, ...metadata },
    subjects: [userSubject(user)],
  });
  const [{ verbs, apiGroups, resources, resourceNames }] = rules;
  const [resource, subresource] = resources[0].split("/");
  await untilMay(tools, user, { verb: verbs[0], group: apiGroups[0], resource, subresource, name: resourceNames?.[0] });
  return binding;
}
