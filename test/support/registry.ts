// Debian's docker-registry on loopback, with images pushed to it.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { buildImage, type ImageSource } from "../../src/node/images/archive.ts";
import { ARCHITECTURE, digestOf } from "../../src/client/registry/manifest.ts";

const OCI = "application/vnd.oci.image";
export const COMPRESSORS = {
  gzip: (input) => gzipSync(input, { level: 1 }),
  zstd: (input) => execFileSync("zstd", ["-c"], { input, maxBuffer: Infinity }),
};

export interface RegistryOptions {
  /** Lets anyone in. Otherwise it wants `username` and `password`. */
  anonymous?: boolean;
  /** Serves TLS with a certificate of its own, `caFile`, for 127.0.0.1 and `registry.test`. */
  tls?: boolean;
}

export async function startRegistry({ anonymous = false, tls = false }: RegistryOptions = {}) {
  const dir = mkdtempSync(join(tmpdir(), "registry-"));
  const [username, password] = ["puller", "open:sesame"];
  const [caFile, key, htpasswd] = ["tls.crt", "tls.key", "htpasswd"].map((name) => join(dir, name));
  if (!anonymous) writeFileSync(htpasswd, execFileSync("htpasswd", ["-nbB", "-C", "4", username, password]));
  if (tls) {
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry -addext";
    const names = "subjectAltName=IP:127.0.0.1,DNS:registry.test";
    execFileSync("openssl", [...request.split(" "), names, "-keyout", key, "-out", caFile], { stdio: "pipe" });
  }
  const config = {
    version: 0.1,
    log: { accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(dir, "data") } },
    http: { addr: "127.0.0.1:0", tls: tls ? { certificate: caFile, key } : undefined },
    auth: anonymous ? undefined : { htpasswd: { realm: "test", path: htpasswd } },
  };
  writeFileSync(join(dir, "config.yml"), JSON.stringify(config));
  const child = spawn("docker-registry", ["serve", join(dir, "config.yml")], { stdio: ["ignore", "ignore", "pipe"] });
  const port = await new Promise<number>((resolve, reject) => {
    let said = "";
    child.on("error", reject).on("exit", () => reject(new Error(`docker-registry ended: ${said}`)));
    child.stderr.on("data", (piece) => {
      const found = /listening on 127\.0\.0\.1:(\d+)/.exec((said = said.slice(-2000) + piece));
      if (found) resolve(Number(found[1]));
    });
  });
  const host = `127.0.0.1:${port}`;
  const origin = `${tls ? "https" : "http"}://${host}`;

  async function send(method: string, path: string, body?: Buffer, type = "application/octet-stream") {
    const options = { method, auth: `${username}:${password}`, headers: { "content-type": type }, agent: false };
    const url = new URL(path, origin);
    const request = tls ? https.request(url, { ...options, ca: readFileSync(caFile) }) : http.request(url, options);
    const [response] = await once(request.end(body), "response");
    const said = await text(response);
    if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${response.statusCode} ${said}`);
    return response.headers;
  }

  async function pushBlob(repository: string, mediaType: string, content: Buffer) {
    const { location } = await send("POST", `/v2/${repository}/blobs/uploads/`);
    await send("PUT", `${location}&digest=${digestOf(content)}`, content);
    return { mediaType, digest: digestOf(content), size: content.length };
  }

  async function pushManifest(repository: string, tag: string | undefined, mediaType: string, fields: object) {
    const content = Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType, ...fields }));
    await send("PUT", `/v2/${repository}/manifests/${tag ?? digestOf(content)}`, content, mediaType);
    return { mediaType, digest: digestOf(content), size: content.length };
  }

  /** Pushes an image whose name is `REPOSITORY:TAG`. With `architectures`, under an index that lists it for each. */
  async function push(
    image: ImageSource,
    { compression = "gzip", architectures = undefined as string[] | undefined } = {},
  ) {
    const [repository, tag] = image.name.split(":");
    const pushOne = async (source: ImageSource, under?: string) => {
      const { configuration, tars } = await buildImage(source);
      const layerType = `${OCI}.layer.v1.tar+${compression}`;
      const config = await pushBlob(repository, `${OCI}.config.v1+json`, configuration);
      const layers = await Promise.all(
        tars.map((tar) => pushBlob(repository, layerType, COMPRESSORS[compression](tar))),
      );
      return pushManifest(repository, under, `${OCI}.manifest.v1+json`, { config, layers });
    };
    const manifests = [];
    for (const architecture of architectures ?? []) {
      // Another machine's image is empty, so that pulling the wrong one shows.
      const source = architecture === ARCHITECTURE ? image : { name: image.name, layers: [[]] };
      manifests.push({ ...(await pushOne(source)), platform: { os: "linux", architecture } });
    }
    const { digest } = await (architectures
      ? pushManifest(repository, tag, `${OCI}.index.v1+json`, { manifests })
      : pushOne(image, tag));
    return { name: `${host}/${image.name}`, digest };
  }

  return {
    host,
    port,
    username,
    password,
    caFile,
    push,
    /** Where the registry keeps a blob, for tests that damage one. */
    blobFile: (digest: string) =>
      join(dir, "data/docker/registry/v2/blobs/sha256", digest.slice(7, 9), digest.slice(7), "data"),
    /** The draft of a pull secret for this registry, or for another name of it. */
    pullSecret(name = "pull", server = host, secret = password) {
      const auths = { [server]: { auth: btoa(`${username}:${secret}`) } };
      const data = { ".dockerconfigjson": btoa(JSON.stringify({ auths })) };
      return { metadata: { name }, type: "kubernetes.io/dockerconfigjson", data };
    },
    async stop() {
      if (child.kill("SIGKILL")) await once(child, "exit");
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
