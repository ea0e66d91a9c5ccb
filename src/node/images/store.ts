import { watch } from "node:fs";
import { BUILDER_IMAGE } from "../../model/builds.ts";
import { GATHER_IMAGE } from "../../model/must-gather.ts";
import type { Clock } from "../../model/clock.ts";
import type { Dial } from "../../model/dial.ts";
import { type Log, messageOf } from "../../model/log.ts";
import type { AssembledImage } from "./assembled.ts";
import { collectImages, holdImage, removeAbandoned } from "./collect.ts";
import type { Image, Images } from "./images.ts";
import { Layout } from "./layout.ts";
import { fullName, parseReference } from "../../model/image-reference.ts";
import { type ImageSources, NO_SOURCES } from "./sources.ts";

export interface ImageStoreOptions {
  readonly dir: string;
  /** Tells apart the nodes that share the directory, so that none collects an image that another runs. */
  readonly nodeName?: string;
  readonly dial: Dial;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** Where the proxy settings are read. The process's own environment, unless given. */
  readonly environment?: NodeJS.ProcessEnv;
  /** Asked before each pull. */
  sources?(): Promise<ImageSources>;
}

export function openImages(options: ImageStoreOptions): Images {
  const { dir, nodeName: holder = "node", dial, clock, log, signal, environment = process.env } = options;
  const layout = new Layout(dir);
  layout.create();
  const warn = (error: unknown): void => log.warn("Cannot look after the image store", { error: messageOf(error) });
  removeAbandoned(layout).catch(warn);

  const listeners = new Set<() => void>();
  const downloads = new Map<string, Promise<void>>();
  const held = new Set<string>();
  const assembled = new Map<string, AssembledImage>();
  const assembling = new Map<string, Promise<AssembledImage>>();
  /** What has been read since the index last changed. */
  let known: { images?: readonly Image[]; byName: Map<string, Image> } = { byName: new Map() };
  const changed = (): void => {
    known = { byName: new Map() };
    for (const listener of listeners) listener();
  };
  watch(layout.index, { persistent: false, signal }, changed).on("error", warn);

  const list = (): readonly Image[] => (known.images ??= layout.imagesOf(layout.readRecords()));

  function find(text: string): Image | undefined {
    const own = assembled.get(text);
    if (text === BUILDER_IMAGE || text === GATHER_IMAGE) return own?.isCurrent() ? own.image : undefined;
    const name = fullName(parseReference(text));
    const image = known.byName.get(name) ?? read(name);
    if (!image) return undefined;
    known.byName.set(name, image);
    if (!held.has(image.id)) holdImage(layout, holder, image.id);
    held.add(image.id);
    return image;
  }

  function read(name: string): Image | undefined {
    const record = layout.readRecord(name);
    if (!record) return undefined;
    const [image] = layout.imagesOf([record]) as [Image];
    const names = list().find(({ id }) => id === record.id)?.names ?? [];
    return { ...image, names: [...new Set([name, ...names])] };
  }

  return {
    find,
    list,
    async pull(name, { pullSecrets, signal: cancelled }) {
      if (name === BUILDER_IMAGE || name === GATHER_IMAGE) {
        const { assemble } = await import("./assembled.ts");
        const making = assembling.get(name) ?? assemble(name).finally(() => assembling.delete(name));
        assembling.set(name, making);
        const own = await making;
        assembled.set(name, own);
        return own.image;
      }
      const reference = parseReference(name);
      const { pullImage } = await import("./pull.ts");
      const { policy, secrets, through } = (await options.sources?.()) ?? NO_SOURCES;
      const pull = { layout, downloads, dial: through(dial), clock, environment, policy };
      await pullImage(reference, [...pullSecrets, ...secrets], pull, [signal, cancelled]);
      known = { byName: new Map() };
      const image = find(name);
      if (!image) throw new Error(`the image ${name} was removed while it was being pulled`);
      return image;
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    async collect(idsInUse, bytesWanted) {
      held.clear();
      try {
        return await collectImages(layout, { holder, idsInUse, bytesWanted, nowMs: clock.nowMs() });
      } finally {
        held.clear();
        known = { byName: new Map() };
      }
    },
  };
}
