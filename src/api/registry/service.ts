// The Service through which pods and nodes reach the registry.
import { Endpoints, Service } from "../../model/generated/core-v1.ts";
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { keyOf } from "../../model/object.ts";
import { REGISTRY_PORT, REGISTRY_SERVICE } from "../../model/registry.ts";
import type { ApiContext } from "../context.ts";
import { maintain } from "../resources/core/service/kubernetes-service.ts";
import { startUpkeep } from "../upkeep.ts";

const PORT = { name: `${REGISTRY_PORT}-tcp`, protocol: "TCP" } as const;

export async function maintainRegistryService(context: ApiContext): Promise<void> {
  const { address, port } = context.settings.advertise;
  const subsets = [{ addresses: [{ ip: address }], ports: [{ ...PORT, port }] }];
  const metadata = REGISTRY_SERVICE;
  await Promise.all([
    maintain(
      context,
      Service,
      () => ({ metadata, spec: { ports: [{ ...PORT, port: REGISTRY_PORT }] } }),
      (stored) => stored,
    ),
    maintain(
      context,
      Endpoints,
      () => ({ metadata, subsets }),
      // Images are on one server's disk, so of several servers the first keeps the registry until a person moves it.
      (stored) => (context.isReplicated ? stored : { ...stored, subsets }),
    ),
  ]);
}

/** Where people reach a stream's repository. */
export function publicRepositoryOf({ metadata }: ImageStream, context: ApiContext): string {
  const url = new URL(context.settings.publishedUrl);
  url.hostname = otherRegistryServer(context) ?? url.hostname;
  return `${url.host}/${keyOf(metadata)}`;
}

/** A cluster may come back at another port. */
export function republishStreams(context: ApiContext): void {
  const streams = context.table(ImageStream);
  if (streams.size === 0 || otherRegistryServer(context)) return;
  const { wake } = startUpkeep(ImageStream.kind, context, async (key) => {
    const stream = streams.get(key);
    if (!stream || stream.status?.publicDockerImageRepository === publicRepositoryOf(stream, context)) return;
    await context.change(ImageStream, stream.metadata, ({ status }) => {
      if (status) status.publicDockerImageRepository = publicRepositoryOf(stream, context);
    });
  });
  for (const key of streams.keys()) wake(key);
}

/** The address of the server that keeps the registry, unless it is this one. */
export function otherRegistryServer(context: ApiContext): string | undefined {
  const addresses = context.table(Endpoints).get(keyOf(REGISTRY_SERVICE))?.subsets?.[0]?.addresses ?? [];
  return addresses.some(({ ip }) => ip === context.settings.advertise.address) ? undefined : addresses[0]?.ip;
}
