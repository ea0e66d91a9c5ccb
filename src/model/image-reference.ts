export class InvalidImageName extends Error {
  override readonly name = "InvalidImageName";
}

/** An image's name, with what was left out filled in. It has a tag, a digest or both. */
export interface ImageReference {
  /** A host, with its port if one was given. */
  readonly registry: string;
  readonly repository: string;
  readonly tag?: string;
  readonly digest?: string;
}

export const DOCKER_HUB = "docker.io";

const REGISTRY = /^([a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*|\[[a-f\d:]+\])(:\d+)?$/i;
const COMPONENT = /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const LONGEST_NAME = 255;

export function isDigest(text: unknown): text is string {
  return typeof text === "string" && /^(sha256:[a-f\d]{64}|sha512:[a-f\d]{128})$/.test(text);
}

export function parseReference(text: string): ImageReference {
  const invalid = (why: string): Error => new InvalidImageName(`couldn't parse image name "${text}": ${why}`);
  const [, name = "", tag, digest] = /^([^@]*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  if (name.length > LONGEST_NAME) throw invalid(`repository name must not be more than ${LONGEST_NAME} characters`);
  const [first = "", ...rest] = name.split("/");
  const hasRegistry = rest.length > 0 && (first === "localhost" || /[.:A-Z]/.test(first));
  const registry = hasRegistry && first !== "index.docker.io" ? first : DOCKER_HUB;
  const path = hasRegistry ? rest : [first, ...rest];
  if (!path.every((part) => COMPONENT.test(part.toLowerCase())) || !REGISTRY.test(registry) || !TAG.test(tag ?? "a")) {
    throw invalid("invalid reference format");
  }
  if (path.some((part) => part !== part.toLowerCase())) {
    throw invalid("invalid reference format: repository name must be lowercase");
  }
  if (digest !== undefined && !isDigest(digest)) throw invalid("invalid checksum digest format");
  const repository = (registry === DOCKER_HUB && path.length === 1 ? ["library", ...path] : path).join("/");
  return { registry, repository, tag: tag ?? (digest ? undefined : "latest"), digest };
}

/** The one spelling under which an image is stored. A digest outranks a tag. */
export function fullName({ registry, repository, tag, digest }: ImageReference): string {
  return `${registry}/${repository}${digest ? `@${digest}` : `:${tag}`}`;
}
