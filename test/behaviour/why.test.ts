// `why`'s live reader, which must work on other API servers too.
import { expect, vi } from "vitest";
import { Pod, Secret } from "../../src/model/generated/core-v1.ts";
import { readLive } from "../../src/why/read/live.ts";
import { answer } from "../../src/why/report.ts";
import { behaviour, BUSYBOX } from "../support/behaviour.ts";

behaviour("why finds a missing key without reading the Secret", [], async ({ create, namespace }) => {
  const ask = async () => {
    const { capture, question } = await readLive({ kubeconfigs: [process.env.KUBECONFIG] }, { words: [], namespace });
    expect(JSON.stringify(capture)).not.toContain(btoa("correct-horse"));
    return answer(capture, question);
  };
  await create(Secret, { metadata: { name: "db" }, stringData: { password: "correct-horse" } });
  expect((await ask()).findings).toEqual([]);

  const env = [{ name: "USER", valueFrom: { secretKeyRef: { name: "db", key: "user" } } }];
  await create(Pod, { metadata: { name: "web" }, spec: { containers: [{ name: "web", image: BUSYBOX, env }] } });
  const cause = async () => (await ask()).findings[0]?.chain.at(-1).object;
  const isFound = async () => expect(await cause()).toMatchObject({ kind: "Secret", name: "db" });
  await vi.waitFor(isFound, { timeout: 120_000, interval: 2000 });
});
