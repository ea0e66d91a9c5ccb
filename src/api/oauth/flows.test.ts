// The OAuth flows as a browser and a client's server go through them.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { ManualClock } from "../../model/clock.ts";
import { TokenReview } from "../../model/generated/authentication-v1.ts";
import { ConfigMap, Namespace, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import {
  OAuthAccessToken,
  OAuthAuthorizeToken,
  OAuthClient,
  UserOAuthAccessToken,
} from "../../model/generated/openshift-oauth-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { Group, User } from "../../model/generated/openshift-user-v1.ts";
import { tokenName } from "../auth/access-tokens.ts";
import { htpasswdWarnings } from "./htpasswd.ts";

vi.setConfig({ testTimeout: 120_000, hookTimeout: 120_000 });

const clock = new ManualClock(Date.now());
const APP = { client_id: "app", response_type: "code", redirect_uri: "https://app.example/callback" };
let server;
beforeAll(async () => {
  server = await startTestApi({ clock });
  await server.client.create(Namespace, { metadata: { name: "shop" } });
  const app = { metadata: { name: "app" }, secret: "s3cret", redirectURIs: [APP.redirect_uri], grantMethod: "auto" };
  await server.client.create(OAuthClient, app);
});
afterAll(() => server.stop());

/** One request to the test's server, whatever host the address names. */
async function send(address, { form, headers = {} } = {}) {
  const { pathname, search } = new URL(address, server.http.server);
  const options = { method: form ? "POST" : "GET", headers, ca: server.http.caCert, servername: "" };
  const sent = request(server.http.server + pathname + search, options).end(form && String(new URLSearchParams(form)));
  const [response] = await once(sent, "response");
  return { code: response.statusCode, headers: response.headers, body: await text(response) };
}

/** Keeps cookies, follows redirects within the server, and fills in the hidden fields of the page that it is on. */
function newBrowser() {
  const cookies = new Map();
  let page;
  async function open(address, form, headers) {
    const answer = await send(address, {
      form,
      headers: { cookie: [...cookies.values()].join("; "), accept: "text/html", ...headers },
    });
    for (const line of answer.headers["set-cookie"] ?? []) cookies.set(line.split("=")[0], line.split(";")[0]);
    const next = answer.headers.location && new URL(answer.headers.location, server.http.server);
    if (next?.origin === server.http.server) return open(next);
    const hidden = Array.from(answer.body.matchAll(/type="hidden" name="(\w+)" value="(.*?)"/g), ([, ...pair]) => pair);
    if (answer.code === 200) page = { address, fields: Object.fromEntries(hidden) };
    return { ...answer, ...page, next };
  }
  const submit = (fields, headers) => open(page.address, { ...page.fields, ...fields }, headers);
  return { open, submit, logIn: () => submit({ username: "developer", password: server.passwords.developer }) };
}

const authorizeUrl = (query) => `/oauth/authorize?${new URLSearchParams(query)}`;
const basic = (name, password) => `Basic ${Buffer.from(`${name}:${password}`).toString("base64")}`;
const as = (token) => server.overHttp({ cert: undefined, key: undefined, token });
const review = async (token) => (await server.client.create(TokenReview, { metadata: {}, spec: { token } })).status;

async function codeFor(query) {
  const browser = newBrowser();
  await browser.open(authorizeUrl(query));
  return (await browser.logIn()).next.searchParams.get("code");
}

async function exchange(form) {
  const all = { grant_type: "authorization_code", client_id: "app", client_secret: "s3cret", ...form };
  return JSON.parse((await send("/oauth/token", { form: all })).body);
}

/** The implicit flow with a challenge. Resolves to the fields of the fragment, or to nothing if refused. */
async function challenge(name, { password = server.passwords[name], ...query } = {}) {
  const { headers } = await send(
    authorizeUrl({ client_id: "openshift-challenging-client", response_type: "token", ...query }),
    {
      headers: { "x-csrf-token": "1", authorization: basic(name, password) },
    },
  );
  return headers.location && Object.fromEntries(new URLSearchParams(new URL(headers.location).hash.slice(1)));
}

test("oc login --web ends with a login", async () => {
  // The test is the browser, so the program that would start one does nothing.
  writeFileSync(join(server.dir, "xdg-open"), "#!/bin/sh\n", { mode: 0o755 });
  const child = spawn(
    "oc",
    ["login", "--web", server.http.server, "--certificate-authority", join(server.dir, "ca.crt")],
    {
      env: { HOME: server.dir, PATH: `${server.dir}:${process.env.PATH}` },
    },
  );
  onTestFinished(() => void child.kill());
  const closed = once(child, "close");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  await expect.poll(() => output, { timeout: 60_000 }).toMatch(/oauth\/authorize\S+\s/);
  const browser = newBrowser();
  await browser.open(/https:\S+oauth\/authorize\S+/.exec(output)[0]);
  await fetch((await browser.logIn()).next);
  expect([(await closed)[0], output]).toEqual([0, expect.stringContaining("Login successful")]);
});

test("the token pages show a token after a login, and refuse forms from elsewhere", async () => {
  const browser = newBrowser();
  const { headers } = await browser.open("/oauth/token/request");
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none';.*frame-ancestors 'none'/);
  const credentials = { username: "developer", password: server.passwords.developer };
  expect((await browser.submit({ ...credentials, csrf: "stale" })).code).toBe(403);
  expect((await browser.submit(credentials, { origin: "https://127.0.0.1:1" })).code).toBe(403);
  const refused = await browser.submit({ username: '"><b>', password: "wrong" });
  expect(refused.body).toContain("the password is wrong");
  expect(refused.body).not.toContain('"><b>');
  expect((await browser.logIn()).body).toContain("Display token");
  const [token] = /sha256~[\w-]+/.exec((await browser.submit({})).body);
  expect((await review(token)).user.username).toBe("developer");
});

test("a login leaves nothing in the browser that gets another token", async () => {
  const browser = newBrowser();
  for (const address of ["/oauth/token/request", authorizeUrl(APP), authorizeUrl(APP)]) {
    expect((await browser.open(address)).body).toContain("Log in to Underway");
    expect((await browser.logIn()).body).not.toContain("Log in to Underway");
  }
});

test("a link to another browser's token leads to the login page", async () => {
  const [own, other] = [newBrowser(), newBrowser()];
  await other.open("/oauth/token/request");
  await own.open((await other.logIn()).address);
  expect((await own.submit({})).body).toContain("Log in to Underway");
});

test("a code works once, with its client's secret, redirect and verifier", async () => {
  const verifier = "v".repeat(43);
  const pkce = {
    ...APP,
    code_challenge: createHash("sha256").update(verifier).digest("base64url"),
    code_challenge_method: "S256",
  };
  const good = { code: await codeFor(pkce), code_verifier: verifier };
  expect((await exchange({ ...good, client_secret: "" })).error).toBe("unauthorized_client");
  expect((await exchange({ ...good, client_id: "openshift-cli-client", client_secret: "" })).error).toBe(
    "invalid_grant",
  );
  const answers = await Promise.all([exchange(good), exchange(good)]);
  expect(answers.map(({ error, scope }) => error ?? scope).toSorted()).toEqual(["invalid_grant", "user:full"]);
  for (const wrong of [
    { code_verifier: "" },
    { code_verifier: "w".repeat(43) },
    { redirect_uri: "https://app.example/" },
  ])
    expect((await exchange({ ...good, code: await codeFor(pkce), ...wrong })).error).toBe("invalid_grant");
});

test.each([
  "https://app.example.test/callback",
  "https://app.example/callbacks",
  "https://app.example/callback/../admin",
  "https://app.example/callback/..%2fadmin",
  "https://app.example:444/callback",
  "http://app.example/callback",
  "nonsense",
])("nothing is sent to %s, which the client has not registered", async (redirect_uri) => {
  const { code, body } = await send(authorizeUrl({ ...APP, redirect_uri }));
  expect([code, JSON.parse(body).error]).toEqual([400, "invalid_request"]);
});

test("a service account is a client for its admitted Route, once the user approves", async () => {
  const reference = JSON.stringify({ kind: "OAuthRedirectReference", reference: { kind: "Route", name: "ci" } });
  const annotations = { "serviceaccounts.openshift.io/oauth-redirectreference.ci": reference };
  const metadata = { namespace: "shop", name: "ci" };
  await server.client.create(ServiceAccount, { metadata: { ...metadata, annotations } });
  const host = "ci.example";
  await server.client.create(Route, { metadata, spec: { host, to: { name: "ci" }, tls: { termination: "edge" } } });
  const client_id = "system:serviceaccount:shop:ci";
  const query = {
    client_id,
    response_type: "code",
    redirect_uri: `https://${host}/finish`,
    scope: "user:info user:check-access",
    state: "a b",
  };
  expect((await send(authorizeUrl(query))).body).toContain("has no redirect URI");
  const ingress = [{ host, routerName: "default", conditions: [{ type: "Admitted", status: "True" }] }];
  await server.client.patch(Route, metadata, { status: { ingress } }, { subresource: "status" });

  const browser = newBrowser();
  for (const scope of ["user:full", "role:admin:default"])
    expect((await browser.open(authorizeUrl({ ...query, scope }))).next.searchParams.get("error")).toBe(
      "access_denied",
    );
  await browser.open(authorizeUrl(query));
  const { body, fields } = await browser.logIn();
  expect(body).toContain("Allow access?");
  expect((await browser.submit({ deny: "true" })).next.searchParams.get("error")).toBe("access_denied");
  expect((await browser.submit({ approve: "true" })).next.searchParams.get("state")).toBe("a b");
  const code = await codeFor(query);
  // The login that the approval carries is good for no other request.
  const wider = authorizeUrl({ ...query, scope: "role:view:shop" });
  expect((await browser.open(wider, { ...fields, approve: "true" })).body).toContain("Log in to Underway");
  expect((await browser.logIn()).body).toContain("Allow access?");

  expect((await exchange({ code, client_id, client_secret: (await challenge("developer")).access_token })).error).toBe(
    "unauthorized_client",
  );
  const { status } = await server.client.post(ServiceAccount, metadata, "token", { spec: {} });
  const { access_token } = await exchange({ code, client_id, client_secret: status.token });
  const me = await as(access_token).request({ method: "GET", path: "/apis/user.openshift.io/v1/users/~" });
  expect(me.metadata.name).toBe("developer");
});

test("a pod is told to send browsers to the published address, and to fetch tokens by its own", async () => {
  const { body } = await send("/.well-known/oauth-authorization-server", {
    headers: { host: "kubernetes.default.svc" },
  });
  expect(JSON.parse(body)).toMatchObject({
    authorization_endpoint: `${server.http.server}/oauth/authorize`,
    token_endpoint: "https://kubernetes.default.svc/oauth/token",
  });
});

test("scopes narrow even an administrator", async () => {
  const scoped = async (scope, user = "kubeadmin") => as((await challenge(user, { scope })).access_token);
  const namespace = "shop";
  const editor = await scoped("role:edit:shop");
  await editor.list(ConfigMap, { namespace });
  await expect(editor.list(ConfigMap, { namespace: "default" })).rejects.toThrow("scopes [role:edit:shop] prevent");
  await expect(editor.list(Secret, { namespace })).rejects.toThrow("prevent this action");
  await (await scoped("role:edit:shop:!")).list(Secret, { namespace });
  await expect((await scoped("role:cluster-admin:*")).list(Secret)).rejects.toThrow("prevent this action");
  await expect((await scoped("role:edit:shop", "developer")).list(ConfigMap, { namespace })).rejects.toThrow(
    "forbidden",
  );
  expect((await challenge("developer", { scope: "user:all" })).error).toBe("invalid_scope");

  const ask = (client, fields) =>
    client.request({
      method: "POST",
      path: "/apis/authorization.openshift.io/v1/subjectaccessreviews",
      body: { verb: "get", resource: "pods", ...fields },
    });
  const checker = await scoped("user:check-access");
  expect((await ask(checker, { scopes: [] })).allowed).toBe(true);
  expect((await ask(checker, {})).allowed).toBe(false);
  await expect(ask(checker, { user: "developer" })).rejects.toThrow("prevent this action");
  await expect(ask(await scoped("user:info"), {})).rejects.toThrow("prevent this action");
  await expect(ask(await scoped("user:full", "developer"), { user: "kubeadmin" })).rejects.toThrow("forbidden");
  await expect(ask(as(undefined), {})).rejects.toThrow("forbidden");
});

test("users see and revoke their own tokens, and no others", async () => {
  const [own, other] = [(await challenge("developer")).access_token, (await challenge("kubeadmin")).access_token];
  const client = as(own);
  const { items } = await client.list(UserOAuthAccessToken);
  expect(new Set(items.map(({ userName }) => userName))).toEqual(new Set(["developer"]));
  await expect(client.delete(UserOAuthAccessToken, { name: tokenName(other) })).rejects.toThrow("not found");
  expect((await review(tokenName(own))).authenticated).toBeFalsy();
  await client.delete(UserOAuthAccessToken, { name: tokenName(own) });
  expect((await review(own)).error).toContain("token lookup failed");
});

test("hashes that htpasswd writes log in, or are refused with a reason", async () => {
  const password = "a long pässword: of more than sixteen bytes";
  const line = (name, flag) => execFileSync("htpasswd", ["-nb", flag, name, password], { encoding: "utf8" });
  const htpasswd = [
    line("bcrypt", "-B"),
    line("md5", "-m"),
    line("sha1", "-s"),
    line("sha512", "-5"),
    "oops\r\nkubeadmin:!\r\n",
  ].join("");
  const metadata = { namespace: "openshift-config", name: "htpass-secret" };
  const secret = await server.client.create(Secret, { metadata, stringData: { htpasswd } });
  onTestFinished(() => server.client.delete(Secret, metadata));
  for (const name of ["bcrypt", "md5", "sha1"]) {
    expect((await review((await challenge(name, { password })).access_token)).user.username).toBe(name);
    expect(await challenge(name, { password: `${password}!` })).toBeUndefined();
  }
  expect(await challenge("sha512", { password })).toBeUndefined();
  expect(await challenge("kubeadmin")).toBeUndefined();
  expect(htpasswdWarnings(secret)).toEqual([
    expect.stringContaining('"sha512" cannot log in, since the hash is not bcrypt'),
    "htpasswd line 9 is not USER:HASH, and is ignored",
    expect.stringContaining('"kubeadmin" cannot log in'),
  ]);

  const { access_token } = await challenge("md5", { password });
  await server.client.delete(User, { name: "md5" });
  expect((await review(access_token)).error).toContain("has been deleted");
  expect((await challenge("md5", { password })).error).toBe("access_denied");
});

test("no Group can take a system name", async () => {
  await expect(server.client.create(Group, { metadata: { name: "system:masters" } })).rejects.toThrow(
    'may not contain ":"',
  );
});

test("codes and tokens expire and are collected, and no record keeps a secret", async () => {
  const code = await codeFor(APP);
  const { access_token, expires_in } = await challenge("developer");
  await send(`/oauth/token?code=${code}`, { form: {} });
  clock.advance(301_000);
  expect((await exchange({ code })).error).toBe("invalid_grant");
  expect((await review(access_token)).authenticated).toBe(true);
  clock.advance(expires_in * 1000);
  expect((await review(access_token)).authenticated).toBeFalsy();
  for (const resource of [OAuthAccessToken, OAuthAuthorizeToken])
    await expect.poll(async () => (await server.client.list(resource)).items, { timeout: 60_000 }).toEqual([]);

  await server.client.delete(OAuthClient, { name: "app" });
  const records = JSON.stringify(await server.store.deletionRecords({ namespace: "" }));
  expect(records).toContain("OAuthClient");
  expect(records).not.toMatch(/s3cret|sha256~/);
  const audit = () => readFileSync(join(server.dir, "audit.log"), "utf8");
  await expect.poll(audit, { timeout: 60_000 }).toContain('"requestURI":"/oauth/token"');
  expect(audit()).not.toContain(code);
});
