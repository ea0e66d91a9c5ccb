// Logging in and managing users, with the real oc.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { OAuthAccessToken } from "../../model/generated/openshift-oauth-v1.ts";
import { RoleBinding } from "../../model/generated/rbac-v1.ts";
import { Namespace } from "../../model/generated/core-v1.ts";

vi.setConfig({ testTimeout: 120_000, hookTimeout: 120_000 });

let server, admin, developer;
beforeAll(async () => {
  server = await startTestApi();
  admin = await server.login("kubeadmin");
  developer = await server.login("developer");
  await server.client.create(Namespace, { metadata: { name: "shop" } });
});
afterAll(() => server.stop());

test("a password logs in, a token logs in again, and logging out ends the token", async () => {
  const { oc, tryOc, token, password, client } = await server.login("ana");
  expect(await oc("whoami", "-t")).toBe(`${token}\n`);
  expect(await oc("login", "--token", token)).toMatch(/as "ana".*oc new-project/s);
  expect(await client.request({ method: "GET", path: "/apis/user.openshift.io/v1/users/~" })).toMatchObject({
    metadata: { name: "ana" },
    identities: ["htpasswd:ana"],
    groups: ["system:authenticated", "system:authenticated:oauth"],
  });
  const wrong = await tryOc("login", "-u", "developer", "-p", "wrong");
  expect(wrong.stdout + wrong.stderr).toContain("Login failed (401 Unauthorized)");
  expect(JSON.stringify(await server.client.list(OAuthAccessToken))).not.toContain(token);

  await oc("logout");
  await expect(client.list(Namespace)).rejects.toThrow("Unauthorized");
  const audit = () => readFileSync(join(server.dir, "audit.log"), "utf8");
  await expect.poll(audit, { timeout: 60_000 }).toMatch(/"verb":"delete".*oauthaccesstokens/);
  expect(audit()).toContain('username":"developer","authentication.openshift.io/decision":"deny"');
  expect(audit()).not.toContain(token.slice(7));
  expect(audit()).not.toContain(password);
});

test("a group's members have its roles, and who-can names it", async () => {
  await expect(developer.client.list(RoleBinding, { namespace: "shop" })).rejects.toThrow("forbidden");
  await admin.oc("adm", "groups", "new", "team", "developer");
  await admin.oc("adm", "policy", "add-role-to-group", "admin", "team", "-n", "shop");
  await developer.oc("policy", "add-role-to-user", "view", "-z", "robot", "-n", "shop");
  const answer = await developer.oc("policy", "who-can", "get", "pods", "--subresource=log", "-n", "shop");
  expect(answer).toMatch(/Users: .*kubeadmin.*system:serviceaccount:shop:robot.*Groups: .*team/s);
  const patch = ["patch", "rolebinding.authorization.openshift.io/view", "-n", "shop", "-p", '{"subjects":null}'];
  expect((await developer.tryOc(...patch)).stderr).toContain("Warning: subjects is ignored");
  await admin.oc("adm", "groups", "remove-users", "team", "developer");
  await expect(developer.client.list(RoleBinding, { namespace: "shop" })).rejects.toThrow("forbidden");
});

test("an identity can be mapped to a user of another name, and unmapped", async () => {
  await admin.oc("create", "user", "robert", "--full-name", "Robert");
  await admin.oc("create", "identity", "htpasswd:bob");
  await admin.oc("create", "useridentitymapping", "htpasswd:bob", "robert");
  expect(await (await server.login("bob")).oc("whoami")).toBe("robert\n");
  await admin.oc("delete", "useridentitymapping", "htpasswd:bob");
  expect(await admin.oc("get", "users")).toMatch(/^robert +\S+ +Robert *$/m);
});
