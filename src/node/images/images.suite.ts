// What the agent relies on in every implementation of Images, the simulated one too.
import { describe, expect, test, vi } from "vitest";
import { InvalidImageName } from "../../model/image-reference.ts";

/** `subject` gives a node's empty `images`, and the `host` of a registry that has `team/app:1`. */
export function imagesSuite(implementation, subject) {
  const options = { pullSecrets: [], signal: new AbortController().signal };

  describe(`${implementation} as Images`, () => {
    test("has an image only once it is pulled, and tells of it", async () => {
      const { images, host } = subject();
      const [name, listener] = [`${host}/team/app:1`, vi.fn<() => void>()];
      images.subscribe(listener);
      expect(images.find(name)).toBeUndefined();
      const { id, names } = await images.pull(name, options);
      expect(names).toContain(name);
      expect([images.find(name).id, (await images.pull(name, options)).id]).toEqual([id, id]);
      expect(images.list().map((image) => image.id)).toEqual([id]);
      await expect.poll(() => listener.mock.calls.length, { timeout: 60_000 }).toBeGreaterThan(0);
    });

    test("gains nothing from a name that is invalid or missing, or from a cancelled pull", async () => {
      const { images, host } = subject();
      expect(() => images.find("NOT A NAME")).toThrow(InvalidImageName);
      await expect(images.pull("NOT A NAME", options)).rejects.toThrow(InvalidImageName);
      await expect(images.pull(`${host}/team/missing:1`, options)).rejects.toThrow(/unknown|not found/);
      const signal = AbortSignal.abort(new Error("the pod has gone"));
      await expect(images.pull(`${host}/team/app:1`, { ...options, signal })).rejects.toThrow("the pod has gone");
      expect(images.list()).toEqual([]);
    });
  });
}
