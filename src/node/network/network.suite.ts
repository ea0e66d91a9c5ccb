// What the agent relies on in every PodNetwork, the simulated one too.
import { describe, expect, test } from "vitest";

/** A lab has the current `network`, `restart()` as a new agent would, and `pod(uid)` to attach a new namespace. */
export function networkSuite(implementation, newLab) {
  describe(`${implementation} as a PodNetwork`, () => {
    test("keeps addresses over a restart, and uses a freed one last", async () => {
      const lab = await newLab({ podCidr: "10.128.0.0/29" });
      const [a, b] = [await lab.pod("a"), await lab.pod("b"), await lab.pod("gone")];
      await lab.restart();
      await lab.network.adopt(new Set(["a", "b"]));
      expect(await lab.network.attach("a", a.namespace, [])).toEqual({ address: a.address });
      await lab.network.detach("b");
      await lab.network.detach("b");
      const later = [await lab.pod("c"), await lab.pod("d"), await lab.pod("e"), await lab.pod("f")];
      expect(later.map(({ address }) => address)).toEqual(["10.128.0.5", "10.128.0.6", "10.128.0.4", b.address]);
      await expect(lab.pod("g")).rejects.toThrow("every pod address in this node's range 10.128.0.0/29 is in use");
    });
  });
}
