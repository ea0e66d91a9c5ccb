// docs/tour.md, from the start of its cluster to its deletion.
import { expect } from "vitest";
import { shellQuote } from "../../src/model/shell.ts";
import { CHECKOUT } from "../support/cluster.ts";
import { newReader } from "./reader.ts";
import { standIns } from "./stand-ins.ts";
import { followTemplates, pushTemplatesImages } from "./templates.ts";

/** `npm start` without its set-up, which would rebuild the program under the other tests. */
const START = `underway up >/dev/null && (cd ${shellQuote(CHECKOUT)} && node --import=tsx tools/setup/example.ts)`;

/** Takes a cluster of `newCluster` that is not started, whose `program` and `within` say what runs the tour and as whom. */
export async function followTour(cluster) {
  const reader = await newReader(cluster, ["npm start", START]);
  const tour = reader.open("docs/tour.md");
  const started = await tour.through("npm start");
  expect(started).toContain("answers at http://hello-example.apps.localhost");
  const { router, console: consoleUrl } = await cluster.status();
  reader.substitute(
    [/http:\S+\.apps\.localhost/g, `$&:${router.httpPort}`],
    [/https:\S+\.apps\.localhost/g, `$&:${router.httpsPort}`],
  );
  const { mirror, publish } = await standIns(cluster, reader);
  await pushTemplatesImages(mirror);
  await publish("site", { "package.json": "{}", "index.html": "from git\n" });
  const logIn = (user) => reader.type(new RegExp(`oc login -u ${user} .*`).exec(started)[0]);

  await logIn("developer");
  expect(await tour.through("oc status")).toContain("hello-example.apps.localhost");
  expect(await tour.through("oc logs")).toContain("Push successful");
  expect(await tour.through("curl")).toContain("Hello from Underway");
  expect(await reader.type("npm start"), "a second start finds the example there").not.toContain("Building");
  expect(consoleUrl).toContain((await tour.through("--show-console")).trim());
  expect(await tour.through("curl")).toContain("Second edition");

  expect(await tour.through("http://web-shop")).toContain("Second edition");
  expect(await tour.through("https://secure-shop")).toContain("Second edition");
  const { annotations } = (await cluster.get("namespace", "shop")).metadata;
  expect(await tour.through("oc exec")).toContain(`uid=${parseInt(annotations["openshift.io/sa.scc.uid-range"])}`);
  expect(await tour.through("oc idle")).toContain("has been idled");
  expect(await tour.through("curl")).toContain("Second edition");

  expect(await tour.through("oc logs -f")).toContain("Installing application source");
  expect(await tour.through("curl")).toContain("from git");
  // Only the cluster could pull the builder image, and it has kept the credentials to itself.
  const secrets = (await cluster.get("secrets", "-n", "shop")).items.flatMap(({ data }) => Object.values(data));
  expect(secrets.map(atob).join()).not.toContain(mirror.host);
  await expect(reader.type("oc get secret/pull-secret -n openshift-config")).rejects.toThrow("Forbidden");

  await followTemplates({ tour, reader, publish, logIn });
  await tour.toTheEnd();
}
