// docs/tour.md, from the start of its cluster to its deletion.
import { expect, onTestFinished } from "vitest";
import { shellQuote } from "../../src/model/shell.ts";
import { s2iBuilderImage, startGitServer } from "../support/builds.ts";
import { CHECKOUT, run } from "../support/cluster.ts";
import { writeBusyboxArchive } from "../support/images.ts";
import { startMirror } from "../support/stand-ins.ts";
import { newReader, type Substitution } from "./reader.ts";

/** `npm start` without its set-up, which would rebuild the program under the other tests. */
const START = `underway up >/dev/null && (cd ${shellQuote(CHECKOUT)} && node --import=tsx tools/setup/example.ts)`;

/** The public images and the repository that the section on languages names. */
async function standIns(cluster, reader) {
  await cluster.underway("image", "load", await writeBusyboxArchive(cluster.scratch));
  const [mirror, git] = await Promise.all([startMirror(cluster), startGitServer(cluster)]);
  onTestFinished(() => mirror.stop());
  await mirror.push(s2iBuilderImage("ubi9/nodejs-22:latest"));
  const { url } = await git.commit("site", { "package.json": "{}", "index.html": "from git\n" });
  // git reads no repository of another user's.
  await run(["chown", "-R", "--reference=.", "git"], { cwd: cluster.scratch });
  reader.substitute(["https://git.example/site", url]);
  for (const [name, value] of Object.entries(git.env)) await reader.type(`export ${name}=${shellQuote(value)}`);
  return mirror;
}

/**
 * Takes a cluster of `newCluster` that is not started, whose `program` and `within` say what runs the tour and as whom.
 * `languages: false` leaves out the section that needs a mirror and a git server.
 */
export async function followTour(cluster, { languages = true, substitutions = [] as Substitution[] } = {}) {
  const reader = await newReader(cluster, ...substitutions, ["npm start", START]);
  const tour = reader.open("docs/tour.md");
  const started = await tour.through("npm start");
  expect(started).toContain("answers at http://hello-example.apps.localhost");
  const { router, console: consoleUrl } = await cluster.status();
  reader.substitute(
    [/http:\S+\.apps\.localhost/g, `$&:${router.httpPort}`],
    [/https:\S+\.apps\.localhost/g, `$&:${router.httpsPort}`],
  );
  const mirror = languages ? await standIns(cluster, reader) : tour.skip("languages-and-git-repositories");

  await reader.type(/oc login -u developer .*/.exec(started)[0]);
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

  if (mirror) {
    expect(await tour.through("oc logs -f")).toContain("Installing application source");
    expect(await tour.through("curl")).toContain("from git");
    // Only the cluster could pull the builder image, and it has kept the credentials to itself.
    const secrets = (await cluster.get("secrets", "-n", "shop")).items.flatMap(({ data }) => Object.values(data));
    expect(secrets.map(atob).join()).not.toContain(mirror.host);
    await expect(reader.type("oc get secret/pull-secret -n openshift-config")).rejects.toThrow("Forbidden");
  }

  await tour.toTheEnd();
}
