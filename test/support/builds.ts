// What a build needs: a Source builder image made of busybox, a way to push it, and a git server inside the cluster.
import { existsSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type ImageSource, writeImageArchive } from "../../src/node/images/archive.ts";
import { run } from "./commands.ts";
import { BUSYBOX, busyboxImage } from "./images.ts";

const SCRIPTS = {
  assemble: `echo "---> Installing application source as $(id -u)"
[ ! -d /tmp/artifacts ] || cp -R /tmp/artifacts/. .
cp -R /tmp/src/. .
[ ! -f build.sh ] || sh -e build.sh`,
  run: "trap exit TERM; httpd -f -p 8080 & wait",
  "save-artifacts": "tar -cf - cache",
};

/** Serves its source on port 8080. `assemble` runs the source's `build.sh`, and incremental builds keep `cache/`. */
export function s2iBuilderImage(
  name = "localhost/httpd-builder:1",
  { run = SCRIPTS.run, files = [] } = {},
): ImageSource {
  const config = {
    User: "1001",
    WorkingDir: "/opt/app",
    ExposedPorts: { "8080/tcp": {} },
    Labels: { "io.openshift.s2i.scripts-url": "image:///usr/libexec/s2i" },
  };
  const scripts = Object.entries({ ...SCRIPTS, run }).map(([script, text]) => ({
    name: `usr/libexec/s2i/${script}`,
    content: `#!/bin/sh -e\n${text}\n`,
    mode: 0o755,
  }));
  return busyboxImage(name, {
    config,
    files: [{ name: "opt/app/", type: "directory", uid: 1001, mode: 0o775 }, ...scripts, ...files],
  });
}

/** Pushes to the integrated registry as `PROJECT/STREAM:TAG`, with a user's token. */
export async function pushImage(cluster, token: string, image: ImageSource, to: string): Promise<void> {
  const dir = mkdtempSync(join(cluster.scratch, "push-"));
  await writeImageArchive(join(dir, "image.tar"), [image]);
  const { api } = await cluster.status();
  const buildah = [
    ...(cluster.within ?? []),
    "buildah",
    "--storage-driver=vfs",
    `--root=${dir}/root`,
    `--runroot=${dir}/run`,
  ];
  const id = (await run([...buildah, "pull", "--quiet", `docker-archive:${dir}/image.tar`])).trim();
  const target = `docker://${new URL(api).host}/${to}`;
  await run([...buildah, "push", "--quiet", "--tls-verify=false", `--creds=user:${token}`, id, target]);
}

/** Files by their paths. One that starts with `#!` is executable. */
export function writeFiles(dir: string, files: Record<string, string>): string {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
  return dir;
}

/**
 * The machine's `git http-backend` in a pod. Repositories whose names start with `private` want the user `reader` and the
 * password `open:sesame`. Only pods can reach it: with `env`, a client's git reads the same URLs from disk.
 */
export async function startGitServer(cluster) {
  const root = writeFiles(join(cluster.scratch, "git"), {
    "cgi-bin/git": "#!/bin/sh\nGIT_PROJECT_ROOT=/srv GIT_HTTP_EXPORT_ALL=1 exec /usr/bin/git http-backend\n",
    "httpd.conf": "/cgi-bin/git/private:reader:open:sesame\n",
  });
  const paths = Object.entries({ "/srv": root, "/usr": "/usr", "/lib": "/lib", "/lib64": "/lib64" }).filter(
    ([, path]) => existsSync(path),
  );
  const metadata = { name: "git", namespace: "default", labels: { app: "git" } };
  const container = {
    name: "git",
    image: BUSYBOX,
    command: ["httpd", "-f", "-p", "8080", "-h", "/srv", "-c", "/srv/httpd.conf"],
    securityContext: { runAsUser: 0 },
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
    volumeMounts: paths.map(([mountPath], at) => ({ name: `v${at}`, mountPath, readOnly: true })),
  };
  const volumes = paths.map(([, path], at) => ({ name: `v${at}`, hostPath: { path } }));
  await cluster.apply(
    {
      apiVersion: "v1",
      kind: "Pod",
      metadata,
      spec: { containers: [container], volumes, terminationGracePeriodSeconds: 0 },
    },
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: metadata.labels, ports: [{ port: 8080 }] } },
  );
  await cluster.kubectl("wait", "--namespace=default", "--for=condition=Ready", "pod/git", "--timeout=150s");
  const origin = "http://git.default.svc:8080/cgi-bin/git";
  return {
    env: { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: `url.file://${root}.insteadOf`, GIT_CONFIG_VALUE_0: origin },
    /** Commits files to the branch `main` of a repository, which is made if it is new. */
    async commit(name: string, files: Record<string, string>, message = "Add files") {
      const dir = writeFiles(join(root, name), files);
      const git = async (...args) =>
        (
          await run(["git", "-C", dir, "-c", "user.name=Tester", "-c", "user.email=tester@example.com", ...args])
        ).trim();
      await git("init", "--quiet", "--initial-branch=main");
      await git("add", "--all");
      await git("commit", "--quiet", "--message", message);
      return { url: `${origin}/${name}`, commit: await git("rev-parse", "HEAD"), git };
    },
  };
}

/** Follows a build to its end, and resolves to it with its log. */
export async function finishedBuild(oc, name: string) {
  await oc("wait", `build/${name}`, "--for=create", "--timeout=150s");
  await oc("wait", `build/${name}`, "--for=jsonpath={.status.startTimestamp}", "--timeout=150s");
  const log = await oc("logs", "--follow", `build/${name}`);
  await oc("wait", `build/${name}`, "--for=jsonpath={.status.completionTimestamp}", "--timeout=150s");
  return { ...JSON.parse(await oc("get", "build", name, "-o", "json")), log };
}
