// The image streams that a new cluster has in the project `openshift`. None names an image that needs a login.
import { Namespace } from "../../../../model/generated/core-v1.ts";
import { ImageStream, type TagReference } from "../../../../model/generated/openshift-image-v1.ts";
import { ON_FIRST_USE } from "../../../../model/image-streams.ts";
import { GATHER_IMAGE } from "../../../../model/must-gather.ts";
import type { Draft } from "../../../../model/object.ts";
import { SHARED_NAMESPACE } from "../../../../model/projects.ts";
import { isStatus } from "../../../../model/status.ts";
import type { ApiContext } from "../../../context.ts";

/** On the namespace: the streams that it has been given, none of which is ever made again. */
const GIVEN = "underway.dev/default-image-streams";

const RED_HAT = "registry.access.redhat.com";

interface Family {
  readonly title: string;
  /** For a builder, the languages as `oc new-app` calls them. */
  readonly builds?: readonly string[];
  /** As `version-base`. `latest` follows the first. */
  readonly tags: readonly string[];
  /** The name of its image without the version, if not the stream's. */
  readonly image?: string;
}

const FAMILIES: Readonly<Record<string, Family>> = {
  nodejs: { title: "Node.js", builds: ["nodejs"], tags: ["22-ubi9", "20-ubi9", "20-ubi8"] },
  python: { title: "Python", builds: ["python"], tags: ["3.12-ubi9", "3.11-ubi9"] },
  php: { title: "PHP", builds: ["php"], tags: ["8.3-ubi9", "8.2-ubi9", "7.4-ubi8"] },
  ruby: { title: "Ruby", builds: ["ruby"], tags: ["3.3-ubi9"] },
  perl: { title: "Perl", builds: ["perl"], tags: ["5.32-ubi9"] },
  golang: { title: "Go", builds: ["golang"], tags: ["1.24-ubi9"] },
  java: { title: "OpenJDK", builds: ["java", "jee"], tags: ["21-ubi9", "17-ubi9"], image: "openjdk" },
  dotnet: { title: ".NET", builds: ["dotnet"], tags: ["8.0-ubi8"] },
  httpd: { title: "Apache HTTP Server", builds: ["httpd"], tags: ["2.4-ubi9", "2.4-el8"] },
  nginx: { title: "nginx", builds: ["nginx"], tags: ["1.24-ubi9", "1.20-ubi8"] },
  mysql: { title: "MySQL", tags: ["8.4-el9", "8.4-el10", "8.0-el9", "8.0-el8"] },
  mariadb: { title: "MariaDB", tags: ["10.11-el9"] },
  postgresql: { title: "PostgreSQL", tags: ["16-el9", "15-el9", "15-el8", "12-el8"] },
  redis: { title: "Redis", tags: ["7-el9"] },
  jenkins: { title: "Jenkins", tags: ["2"] },
};

/** Builders come on Red Hat's Universal Base Image, and databases on CentOS Stream. */
function imageOf(name: string, { builds, image = name }: Family, tag: string): string {
  const [version = "", base = ""] = tag.split("-");
  const release = base.replace(/\D/g, "");
  if (name === "jenkins") return "quay.io/openshift/origin-jenkins:latest";
  if (name === "golang") return `${RED_HAT}/ubi${release}/go-toolset:${version}`;
  const versioned = `${image}-${version.replace(".", "")}`;
  return builds ? `${RED_HAT}/ubi${release}/${versioned}:latest` : `quay.io/sclorg/${versioned}-c${release}s:latest`;
}

function streamOf(name: string, family: Family): Draft<ImageStream> {
  const { title, builds, tags } = family;
  const kinds = builds ? `builder,${name}` : name;
  const versions = tags.map((tag): TagReference => {
    const [version = ""] = tag.split("-");
    // `oc new-app` must find one tag for a language, so only `latest` supports it without a version.
    const supports = builds?.map((language) => `${language}:${version}`).join();
    const annotations = {
      "openshift.io/display-name": `${title} ${version}`,
      tags: kinds,
      version,
      [ON_FIRST_USE]: "true",
    };
    return {
      name: tag,
      annotations: { ...annotations, ...(supports && { supports }) },
      from: { kind: "DockerImage", name: imageOf(name, family, tag) },
    };
  });
  const annotations = { "openshift.io/display-name": title };
  const latest = {
    name: "latest",
    annotations: { ...annotations, tags: kinds, ...(builds && { supports: builds.join() }) },
    from: { kind: "ImageStreamTag", name: tags[0] },
  };
  return { metadata: { namespace: SHARED_NAMESPACE, name, annotations }, spec: { tags: [latest, ...versions] } };
}

/** Where `oc adm must-gather` looks for its image. A reference is never imported. */
const MUST_GATHER: Draft<ImageStream> = {
  metadata: { namespace: SHARED_NAMESPACE, name: "must-gather" },
  spec: { tags: [{ name: "latest", from: { kind: "DockerImage", name: GATHER_IMAGE }, reference: true }] },
};

export async function giveDefaultStreams(context: ApiContext): Promise<void> {
  const namespace = context.table(Namespace).get(SHARED_NAMESPACE);
  const given = namespace?.metadata.annotations?.[GIVEN]?.split(",") ?? [];
  const streams = [...Object.entries(FAMILIES).map(([name, family]) => streamOf(name, family)), MUST_GATHER];
  const missing = streams.filter(({ metadata }) => !given.includes(metadata.name ?? ""));
  if (!namespace || namespace.metadata.deletionTimestamp || missing.length === 0) return;
  const results = await Promise.allSettled(missing.map((stream) => context.client.create(ImageStream, stream)));
  const isThere = (result: PromiseSettledResult<unknown> | undefined): boolean =>
    result?.status === "fulfilled" || isStatus(result?.reason, "AlreadyExists");
  // One that a quota or a policy refuses is offered again at the next start.
  const made = missing.filter((_, position) => isThere(results[position])).map(({ metadata }) => metadata.name);
  await context.change(Namespace, namespace.metadata, ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [GIVEN]: [...given, ...made].join() };
  });
}
