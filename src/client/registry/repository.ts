// One repository of a registry, by the OCI distribution protocol.
import { type Bytes, collect, verifying } from "./bytes.ts";
import type { Credential } from "./credentials.ts";
import { type Answer, basicAuthorization, get, mayBePlainHttp, type Network, NotTls } from "./http.ts";
import { type Descriptor, LARGEST_DOCUMENT_BYTES, parseDocument } from "./manifest.ts";

const MANIFEST_TYPES = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

const MOST_REDIRECTS = 8;
const MOST_PAGES = 100;
const LARGEST_ERROR_BYTES = 64 * 1024;

/** Other credentials might succeed. Registries answer 404 too for what they hide. */
export class Refused extends Error {}

export class Repository {
  readonly #base: URL;
  readonly #name: string;
  readonly #credential: Credential | undefined;
  readonly #network: Network;
  #authorization: string | undefined;

  constructor(origin: string, name: string, credential: Credential | undefined, network: Network) {
    this.#base = new URL(`${origin}/v2/${name}/`);
    if (network.registries.get(this.#base.host)?.plainHttp) this.#base.protocol = "http:";
    this.#name = name;
    this.#credential = credential;
    this.#network = network;
  }

  async manifest(tagOrDigest: string): Promise<Buffer> {
    return collect((await this.#fetch(`manifests/${tagOrDigest}`, MANIFEST_TYPES)).body, LARGEST_DOCUMENT_BYTES);
  }

  async tags(): Promise<string[]> {
    const tags = new Set<string>();
    let query: string | undefined = "";
    for (let pages = 0; query !== undefined && pages < MOST_PAGES; pages++) {
      const { body, headers }: Answer = await this.#fetch(`tags/list${query}`, "application/json");
      const page = parseDocument(await collect(body, LARGEST_DOCUMENT_BYTES), "list of tags").tags;
      if (Array.isArray(page)) for (const tag of page) tags.add(String(tag));
      query = /<[^>?]*(\?[^>]*)>\s*;\s*rel="?next/.exec(String(headers.link))?.[1];
    }
    return [...tags];
  }

  async *blob({ digest, size = Infinity }: Descriptor): Bytes {
    let received = 0;
    for await (const piece of verifying((await this.#fetch(`blobs/${digest}`, "*/*")).body, digest, "download")) {
      received += piece.length;
      if (received > size) throw new Error(`the download of ${digest} is longer than the ${size} bytes announced`);
      yield piece;
    }
  }

  async #fetch(path: string, accept: string): Promise<Answer> {
    const send = (): ReturnType<typeof follow> =>
      follow(new URL(path, this.#base), accept, this.#authorization, this.#network);
    let { answer, url } = await send().catch((error: unknown) => {
      // Without a port, plain HTTP is at another one.
      const { code } = ((error as Error).cause ?? {}) as NodeJS.ErrnoException;
      const mayBePlain = error instanceof NotTls || (!this.#base.port && code === "ECONNREFUSED");
      if (!mayBePlain || !mayBePlainHttp(this.#base, this.#network)) throw error;
      this.#base.protocol = "http:";
      return send();
    });
    // A challenge from wherever a redirect led is not the registry's, and gets no credentials.
    const challenge = answer.status === 401 && url.origin === this.#base.origin && answer.headers["www-authenticate"];
    if (challenge && (this.#credential || /^bearer\s/i.test(challenge))) {
      answer.discard();
      this.#authorization = await this.#authorize(challenge);
      ({ answer, url } = await send());
    }
    if (answer.status !== 200) throw await this.#failure(answer, url, `${this.#name}/${path}`);
    return answer;
  }

  async #authorize(challenge: string): Promise<string | undefined> {
    const basic = this.#credential && basicAuthorization(this.#credential.username, this.#credential.password);
    if (!/^bearer\s/i.test(challenge)) return basic;
    const parameter = (name: string): string | undefined =>
      new RegExp(`[\\s,]${name}=(?:"([^"]*)"|([^\\s,]*))`, "i").exec(challenge)?.slice(1).join("");
    const [realm = "", service] = [parameter("realm"), parameter("service")];
    if (!URL.canParse(realm)) throw new Error(`${this.#base.host} asks for a token without saying where to get one`);
    const source = new URL(realm);
    if (service) source.searchParams.set("service", service);
    source.searchParams.set("scope", `repository:${this.#name}:pull`);
    const { answer, url } = await follow(source, "application/json", basic, this.#network);
    if (answer.status !== 200) throw await this.#failure(answer, url, `a token for ${this.#name}`);
    const issued = parseDocument(await collect(answer.body, LARGEST_DOCUMENT_BYTES), `answer of ${url.host}`);
    const token = issued.token || issued.access_token;
    if (typeof token !== "string") throw new Error(`${url.host} issued no token`);
    return `Bearer ${token}`;
  }

  async #failure({ status, body }: Answer, { host }: URL, what: string): Promise<Error> {
    const said = await collect(body, LARGEST_ERROR_BYTES)
      .then((bytes) =>
        (JSON.parse(bytes.toString()) as { errors: [{ message: string }] }).errors[0].message.slice(0, 300),
      )
      .catch(() => "");
    const answered = `${host} answered ${status}${said ? ` (${said})` : ""} for ${what}`;
    if (status === 404) return new Refused(`not found: ${answered}`);
    if (status === 429) return new Error(`too many requests: ${answered}`);
    if (status !== 401 && status !== 403) return new Error(answered);
    const who = this.#credential
      ? `to the user ${JSON.stringify(this.#credential.username)}`
      : "and no pull secret applies";
    return new Refused(`pull access denied ${who}: ${answered}`);
  }
}

/** The authorization goes only to the origin that it is for. */
async function follow(
  first: URL,
  accept: string,
  authorization: string | undefined,
  network: Network,
): Promise<{ answer: Answer; url: URL }> {
  let url = first;
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const answer = await get(
      url,
      { accept, ...(authorization && url.origin === first.origin && { authorization }) },
      network,
    );
    if (![301, 302, 303, 307, 308].includes(answer.status) || !answer.headers.location) return { answer, url };
    answer.discard();
    url = new URL(answer.headers.location, url);
  }
  throw new Error(`${first.host} redirects more than ${MOST_REDIRECTS} times`);
}
