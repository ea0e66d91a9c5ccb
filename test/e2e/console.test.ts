// The console in Chromium, on a real cluster. Every wait is for something to appear or to go.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { clusterWithBrowser } from "../support/browser.ts";
import { pushImage, s2iBuilderImage, startGitServer } from "../support/builds.ts";
import { deployment, exposed, SERVE, siteTemplate, WIDGETS } from "../support/console-objects.ts";
import { eventually } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";

vi.setConfig({ testTimeout: 600_000, hookTimeout: 600_000 });

const MARKUP = "<img src=x onerror=alert(1)>";
const faults = [];
let cluster, logIn, dispose, oc, page, repository, origin;

beforeAll(async () => {
  ({ cluster, logIn, dispose } = await clusterWithBrowser());
  await cluster.start("--port=7443", "--http-port=8080");
  origin = (await cluster.status()).api;
  const developer = await cluster.login();
  oc = developer.oc;
  await oc("new-project", "shop");
  const [git] = await Promise.all([
    startGitServer(cluster),
    pushImage(cluster, developer.token, s2iBuilderImage(), "shop/httpd:latest"),
  ]);
  const files = { "index.html": "<h1>Open for business</h1>\n" };
  repository = (await git.commit("site", files)).url;
  page = await logIn("developer", { faults });
});
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await page.locator("body").innerText(), cluster.complaints());
  expect(faults.splice(0)).toEqual([]);
});
afterAll(() => dispose());

const asText = (items) => items.map((item) => JSON.stringify(item)).join("\n---\n");
const create = (...items) => oc("create", "-f", "-", { input: asText([{ apiVersion: "v1", kind: "List", items }]) });
const field = (object, path) => oc("get", object, "-o", `jsonpath={${path}}`);
const configMap = (name, more) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, ...more });

const click = (role, name, within = page) => within.getByRole(role, { name, exact: true }).first().click();
const expectText = (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor();
const expectGone = (locator) => locator.first().waitFor({ state: "detached" });
const vertex = (name) => page.getByRole("group", { name, exact: true });
const dialog = (on = page) => on.getByRole("dialog");

/** As the browser's back and forward buttons do, which is cheaper than loading the page. */
const visit = (path, on = page) =>
  on.evaluate((to) => {
    history.pushState(null, "", `/console/${to}`);
    dispatchEvent(new PopStateEvent("popstate"));
  }, path);

async function act(name, on = page) {
  await click("button", "Actions", on);
  await click("menuitem", name, on);
}

async function confirm(verb, on = page) {
  await click("button", verb, dialog(on));
  await expectGone(dialog(on));
}

async function newTab(url) {
  const tab = await page.context().newPage();
  onTestFinished(() => tab.close());
  await tab.goto(url);
  return tab;
}

test("up, status and oc print the console's address", async () => {
  const address = "https://127.0.0.1:7443/console/";
  expect(await cluster.underway("up")).toContain(`The console is at ${address}`);
  expect(await cluster.underway("status")).toMatch(new RegExp(`Console +${address}`));
  expect(await oc("whoami", "--show-console")).toBe(`${address}\n`);
});

test("a developer deploys a template, follows its build, opens its Route, and uses the pod", async () => {
  await create(siteTemplate());
  await visit("projects/shop/topology");
  await click("link", "Add");
  await page.getByRole("button", { name: /^Static site/ }).click();
  // A dialog gives its first field the focus a moment after it opens, and that field would then get the text.
  await dialog().locator("input:focus").waitFor();
  await dialog().getByLabel("Repository").fill(repository);
  await click("button", "Deploy");
  await expectText(/^The key of site is [a-z]{12}\.$/);
  await click("button", "Close");

  await vertex("BuildConfig site").getByText("Build 1:").click();
  await expectText("Push successful", page.getByRole("log"));
  await page.goBack();
  await expectText("1 of 1 ready", vertex("DeploymentConfig site"));
  await expectText("Bound, 1Gi", vertex("PersistentVolumeClaim site"));
  const opening = page.context().waitForEvent("page");
  await vertex("Route site").getByRole("link", { name: "site-shop.apps.localhost:8080" }).click();
  const site = await opening;
  await site.waitForURL("http://site-shop.apps.localhost:8080/");
  // The router may hear of the pod after the console has.
  await eventually(() => site.reload().then(() => site.content())).toContain("Open for business");
  expect(await site.evaluate(() => [window.opener, document.referrer])).toEqual([null, ""]);
  await site.close();

  await vertex("DeploymentConfig site")
    .getByRole("link", { name: /^Pod .*: Running/ })
    .click();
  await click("tab", "Timeline");
  await expectText("From creation to ready in");
  const steps = await page.getByRole("table", { name: "Steps of its start" }).getByRole("row").allInnerTexts();
  expect(steps.map((row) => /^(\w+).*\s[\d.]+ m?s\s*$/s.exec(row)?.[1] ?? row).join()).toBe(
    "Schedule,Mount,Network,Pull,Start,Ready",
  );

  await click("tab", "Terminal");
  await expectText("~ $", page.locator(".xterm-rows"));
  await page.keyboard.type("echo $((6*7))nd | tee /proc/1/fd/1\n");
  await expectText("42nd", page.locator(".xterm-rows"));
  await click("tab", "Logs");
  await expectText("42nd", page.getByRole("log"));
  await oc("exec", "dc/site", "--", "sh", "-c", "echo and counting >/proc/1/fd/1");
  await expectText("and counting", page.getByRole("log"));
});

test("a stuck pod shows its cause and the fix, and clears when it is mended", async () => {
  await visit("projects/shop/add/yaml");
  const needy = deployment("needy", { envFrom: [{ configMapRef: { name: "settings" } }] });
  await page.getByRole("textbox", { name: "YAML" }).fill(asText([needy, exposed("needy")[0]]));
  await click("button", "Create");
  await expectText("Stuck", vertex("Deployment needy"));

  await click("link", "Overview");
  const finding = page.locator("details", { hasText: "ConfigMap shop/settings does not exist" });
  const chain = finding.getByRole("list", { name: "From symptom to cause" });
  await eventually(() => chain.innerText()).toMatch(/needy.*because.*cannot start.*because.*settings.*the cause/s);
  await expectText("kubectl create configmap -n shop settings", finding);
  await chain.getByRole("button", { name: "has 0 of 1 pod available" }).click();
  await expectText("MinimumReplicasUnavailable", finding);

  await create(configMap("settings"));
  await expectGone(finding);
  await expectText("Nothing is stuck");
});

test("another user's project stays invisible", async () => {
  const ana = await cluster.login("ana");
  await ana.oc("new-project", "hidden");
  await ana.oc("run", "covert", "--image=nowhere.invalid/covert:1");
  await ana.oc("create", "configmap", "covert-notes");
  await ana.oc("delete", "configmap", "covert-notes");
  await create(configMap("mine"));
  await oc("delete", "configmap", "mine");

  for (const [path, text] of [
    ["cluster/projects.project.openshift.io", "in all"],
    ["", "examined"],
    ["cluster/deletions", "mine"],
    ["cluster/pods", "You may not see this"],
  ]) {
    await visit(path);
    await expectText(text);
    expect(await page.locator("body").innerText()).not.toMatch(/hidden|covert/);
  }
  for (const path of ["topology", "events", "pods/covert/logs"]) {
    await visit(`projects/hidden/${path}`);
    await expectText("You may not see this");
  }
  const answers = await page.evaluate(() => {
    const headers = { authorization: `Bearer ${localStorage.getItem("underway.token")}` };
    const ask = async (query, options) => {
      const response = await fetch(`/console/why?${query}`, options);
      return [response.status, await response.text()];
    };
    const pod = "apiVersion=v1&kind=Pod&namespace=hidden&name=covert";
    return Promise.all([ask("", { headers }), ask("namespace=hidden", { headers }), ask(pod), ask(pod, { headers })]);
  });
  expect(answers.map(([code]) => code)).toEqual([403, 403, 401, 200]);
  expect(JSON.parse(answers[3][1]).verdict).toBe("unknown");
  expect(answers[3][1]).not.toContain("nowhere.invalid");
  await ana.oc("delete", "pod", "covert", "--wait=false");
});

test("markup in names, annotations, logs, events and causes stays text, in the HTML report too", async () => {
  const { spec } = deployment("loud", { command: ["sh", "-c", `echo '${MARKUP}'; exit 1`] }).spec.template;
  const metadata = { name: "loud", annotations: { note: MARKUP } };
  await create(
    { apiVersion: "v1", kind: "Pod", metadata, spec: { ...spec, restartPolicy: "OnFailure" } },
    { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", metadata: { name: MARKUP } },
  );
  onTestFinished(() => oc("delete", "pod", "loud"));
  const involvedObject = { apiVersion: "v1", kind: "Pod", namespace: "shop", name: "loud" };
  const event = { metadata: { namespace: "shop", name: "loud" }, involvedObject, reason: "Noted", message: MARKUP };
  await cluster.apply({ apiVersion: "v1", kind: "Event", ...event });
  const expectMarkupIn = async (locator, on = page) => {
    await expectText(MARKUP, locator);
    expect(await on.locator("img[src=x]").count()).toBe(0);
  };

  await visit("projects/shop/roles.rbac.authorization.k8s.io");
  await click("link", MARKUP);
  await expectMarkupIn(page.getByRole("heading", { level: 1 }));
  await visit("projects/shop/events");
  await page.getByLabel("Filter").fill("noted");
  await expectMarkupIn(page.getByRole("table"));
  await click("link", "loud");
  await expectMarkupIn(page.getByRole("region", { name: "Annotations" }));
  await expectMarkupIn(page.locator("details pre"));
  await click("tab", "Logs");
  await expectMarkupIn(page.getByRole("log"));

  const file = join(cluster.scratch, "why.html");
  await eventually(async () => {
    await cluster.tryUnderway("why", "-n", "shop", "pod/loud", "--html", file);
    return readFileSync(file, "utf8");
  }).toContain("onerror");
  const report = await newTab(`file://${file}`);
  await expectMarkupIn(report, report);
});

test("the policy lets no script run but the console's own, and no string become markup", async () => {
  const tab = await newTab("about:blank");
  const policy = (await tab.goto("cluster/kinds")).headers()["content-security-policy"];
  expect(policy).toMatch(/^default-src 'none'; script-src 'nonce-[\w-]{24}';.* frame-ancestors 'none'/);
  expect(policy).not.toMatch(/unsafe|\*/);
  const outcomes = await tab.evaluate(async () => {
    const refused = new Promise((resolve) => addEventListener("securitypolicyviolation", resolve));
    await fetch("http://site-shop.apps.localhost:8080/").catch(() => {});
    const thrown = [
      () => (document.body.innerHTML = "<b>bold</b>"),
      () => (document.createElement("script").src = "/console/assets/main.js"),
      () => document.body.setAttribute("onclick", "alert(1)"),
    ].map((attempt) => {
      try {
        return attempt();
      } catch (error) {
        return error.name;
      }
    });
    return [(await refused).effectiveDirective, ...thrown];
  });
  expect(outcomes).toEqual(["connect-src", "TypeError", "TypeError", "TypeError"]);
});

test("an application cannot use the login, by its Route, by the console's own host, or through the proxy", async () => {
  const [service, route] = exposed("nosy");
  const rbac = "rbac.authorization.k8s.io";
  const opening = { apiVersion: `${rbac}/v1`, metadata: { name: "open" } };
  await create(
    deployment("nosy"),
    service,
    route,
    { ...route, metadata: { name: "same-host" }, spec: { ...route.spec, host: "127.0.0.1" } },
    { ...opening, kind: "Role", rules: [{ apiGroups: [""], resources: ["services/proxy"], verbs: ["get"] }] },
    {
      ...opening,
      kind: "RoleBinding",
      roleRef: { kind: "Role", name: "open" },
      subjects: [{ kind: "Group", name: "system:unauthenticated" }],
    },
  );
  expect((await page.context().cookies(origin)).map(({ name }) => name)).toEqual(["__Host-underway-csrf"]);

  const tab = await newTab("about:blank");
  const proxied = `${origin}/api/v1/namespaces/shop/services/nosy:8080/proxy/`;
  for (const url of ["http://nosy-shop.apps.localhost:8080/", "http://127.0.0.1:8080/", proxied]) {
    await eventually(async () => (await tab.goto(url)).text()).toBe("hello\n");
    const gained = await tab.evaluate(async (api) => {
      const pods = "/api/v1/namespaces/shop/pods";
      const socket = new WebSocket(`${api.replace("https", "wss")}${pods}?watch=true`);
      const attempts = [
        new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject })),
        fetch(api + pods, { credentials: "include" }),
        fetch(`${api}/console/why?namespace=shop`, { credentials: "include" }),
        Promise.resolve().then(() => localStorage.getItem("underway.token")),
      ];
      return (await Promise.allSettled(attempts)).map(({ value }) => Boolean(value));
    }, origin);
    expect(gained, url).toEqual([false, false, false, false]);
  }
  expect(await tab.evaluate(() => window.origin)).toBe("null");

  const authorize = `${origin}/oauth/authorize?client_id=console&response_type=token`;
  await tab.goto(authorize);
  await expectText("Log in to Underway", tab);
  await tab.goto(`${authorize}&redirect_uri=https://127.0.0.1/console/callback`);
  await expectText("The redirect_uri is not one that console has registered", tab);
  await tab.goto("callback?code=sha256~planted&state=guessed");
  await expectText("This login was not begun in this tab", tab);
});

test("the YAML editor shows the server's errors, and loses neither side of a conflict", async () => {
  await create(configMap("recipe", { data: { flour: "200", time: "12:30" } }));
  await visit("projects/shop/configmaps/recipe/yaml");
  const editor = page.getByRole("textbox", { name: "YAML" });
  const original = await editor.inputValue();
  const save = async (from, to) => {
    await editor.fill(original.replace(from, to));
    await page.keyboard.press("Control+s");
  };
  await save("flour:", "flour: [");
  await expectText(/error decoding YAML: line \d+/, page.getByRole("alert"));
  await save("flour:", "fine flour:");
  await expectText("data[fine flour]", page.getByRole("alert"));
  await save("\ndata:", "\ndate:");
  await expectText('unknown field "date"', page.getByRole("alert"));

  await oc("patch", "configmap/recipe", "-p", '{"data":{"sugar":"50"}}');
  await save('"200"', '"250"');
  await expectText("data.sugar", page.getByRole("alert"));
  await click("button", "Put my changes on the latest version");
  await click("button", "Save");
  await eventually(async () => JSON.parse(await field("configmap/recipe", ".data"))).toEqual({
    flour: "250",
    sugar: "50",
    time: "12:30",
  });
});

test("a custom kind's long list draws only what is in view, follows changes, and works by keyboard", async () => {
  await cluster.apply(WIDGETS, {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRole",
    metadata: { name: "widgets", labels: { "rbac.authorization.k8s.io/aggregate-to-admin": "true" } },
    rules: [{ apiGroups: ["example.com"], resources: ["widgets"], verbs: ["*"] }],
  });
  await eventually(() => oc("get", "widgets").catch(String)).toBe("");
  const widget = (n) => ({ apiVersion: "example.com/v1", kind: "Widget", metadata: { name: `w-${n}` }, colour: "red" });
  await visit("projects/shop/topology");
  await page.keyboard.press("Control+k");
  await dialog().getByRole("combobox").fill("widg");
  await dialog().getByRole("option", { name: "Widgets" }).waitFor();
  await page.keyboard.press("Enter");
  await expectText("No Widgets");
  await create(...Array.from({ length: 100 }, (_, n) => widget(n)));
  await expectText("100 in all");
  expect(await page.getByRole("row").count()).toBeLessThan(50);

  await oc("patch", "widget/w-7", "--type=merge", "-p", '{"colour":"teal"}');
  await page.keyboard.press("/");
  await page.keyboard.type("teal");
  await expectText("1 of 100");
  await page.getByLabel("Filter").clear();
  await page.getByRole("link", { name: "w-0", exact: true }).focus();
  for (const key of ["End", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("heading", { name: "w-98" }).waitFor();
});

test("an application from git is built and deployed, and another build is started and cancelled", async () => {
  await visit("projects/shop/add/git");
  await page.getByLabel("Repository").fill(repository);
  await page.getByLabel("Name").fill("leaflet");
  await page.getByLabel("Build with").selectOption("shop/httpd:latest");
  await click("button", "Deploy");
  await expectText("1 of 1 ready", vertex("Deployment leaflet"));
  await vertex("Route leaflet").getByRole("link", { name: "leaflet-shop.apps.localhost" }).waitFor();

  await oc("patch", "bc/leaflet", "-p", '{"spec":{"nodeSelector":{"has":"nothing"}}}');
  await click("link", "leaflet", vertex("BuildConfig leaflet"));
  await click("button", "Start build");
  await page.getByRole("heading", { name: "leaflet-2" }).waitFor();
  await expectText("It has not started");
  await click("button", "Cancel build");
  await eventually(() => field("build/leaflet-2", ".status.phase")).toBe("Cancelled");
});

test("a new project gets an image, which is scaled, rolled back, idled and deleted, with a record", async () => {
  await visit("cluster/projects.project.openshift.io");
  await click("button", "New project");
  await dialog().getByLabel(/^Name/).fill("Lab");
  await click("button", "Create");
  await expectText("metadata.name", dialog().getByRole("alert"));
  await dialog().getByLabel(/^Name/).fill("lab");
  await confirm("Create");
  await expectText("Nothing runs here yet");
  await click("link", "Add");
  await page.getByRole("link", { name: "From an image" }).click();
  await page.getByLabel(/^Image/).fill(BUSYBOX);
  await click("button", "Deploy");
  await click("link", "busybox", vertex("Deployment busybox"));

  // The image serves nothing by itself.
  const lab = (...args) => oc("--namespace=lab", ...args);
  const get = (path) => lab("get", "deployment/busybox", "-o", `jsonpath={${path}}`);
  const container = { name: "busybox", command: SERVE };
  await lab(
    "patch",
    "deployment/busybox",
    "-p",
    asText([{ spec: { template: { spec: { containers: [container] } } } }]),
  );
  await lab("rollout", "status", "deployment/busybox");
  await lab("set", "env", "deployment/busybox", "MISTAKE=1");
  await act("Roll back");
  await expectText("Revision 3, the present one");
  await confirm("Roll back");
  expect(JSON.parse(await get(".spec.template.spec.containers[0]"))).toMatchObject(container);
  expect(await get(".spec.template.spec.containers[0].env")).toBe("");

  await act("Scale");
  await dialog().getByLabel("Replicas").fill("2");
  await confirm("Scale");
  expect(await get(".spec.replicas")).toBe("2");
  await act("Idle");
  await confirm("Idle");
  expect(await get(".spec.replicas")).toBe("0");
  const tab = await newTab("http://busybox-lab.apps.localhost:8080/");
  await eventually(async () => (await tab.reload()).text()).toBe("hello\n");
  await eventually(() => get(".spec.replicas")).toBe("2");

  await act("Delete");
  await dialog().getByLabel("Why").fill("The trial is over");
  await confirm("Delete");
  await click("link", "Deletions");
  await page.getByLabel("Filter").fill("trial developer");
  await expectText(/^1 of \d+$/);
  await click("button", "busybox");
  await expectText("kind: Deployment", dialog());
  await click("link", "Follow the chain of causes");
  await expectText(/Deployment lab\/busybox was deleted .*by developer/);
});

test("an administrator sees health and alerts, drains a node, and outlasts a restart of the server", async () => {
  const admin = await logIn("kubeadmin", { faults, at: "cluster/nodes/node-1", colorScheme: "dark" });
  onTestFinished(() => admin.context().close());
  await cluster.apply({ ...deployment("mover"), metadata: { namespace: "default", name: "mover" } });
  await click("button", "Drain", admin);
  await expectText("To be evicted", dialog(admin).getByRole("row", { name: "default/mover" }));
  await expectText("Stays: nothing would replace it", dialog(admin).getByRole("row", { name: "default/git" }));
  await confirm("Drain", admin);
  const left = await cluster.kubectl("get", "pods", "-A", "--field-selector=spec.nodeName=node-1", "-o", "name");
  expect(left).toContain("pod/git");
  expect(left).not.toContain("mover");

  await click("link", "Overview", admin);
  await expectText(/SchedulingDisabled/, admin.getByRole("region", { name: "Nodes" }));
  await expectText(/[MG]iB of [\d.]+ GiB/, admin.getByRole("region", { name: "Nodes" }));
  await expectText("node-1", admin.getByRole("region", { name: "What is stuck" }));
  await cluster.kubectl("uncordon", "node-1");

  await cluster.underway("down");
  await expectText("The server does not answer. Reconnecting", admin);
  await cluster.underway("up");
  await expectGone(admin.getByText("Reconnecting"));
  const twin = { name: "twin", labels: { "kubernetes.io/hostname": "node-1" } };
  await cluster.apply({ apiVersion: "v1", kind: "Node", metadata: twin });
  await expectText("HostnameLabelCollision", admin.getByRole("region", { name: "Alerts" }));
  await cluster.kubectl("delete", "node", "twin");

  const isDark = () => admin.evaluate(() => getComputedStyle(document.documentElement).colorScheme === "dark");
  expect(await isDark()).toBe(true);
  await click("button", "Light theme", admin);
  expect(await isDark()).toBe(false);

  const tokens = () => cluster.kubectl("get", "oauthaccesstokens", "--field-selector=userName=kubeadmin", "-o", "name");
  expect(await tokens()).not.toBe("");
  await click("button", "kubeadmin", admin);
  await click("menuitem", "Log out", admin);
  await expectText("Log in to Underway", admin);
  expect(await tokens()).toBe("");
});
