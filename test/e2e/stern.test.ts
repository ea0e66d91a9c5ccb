import { expect, onTestFinished, test } from "vitest";
import { eventually, testCluster } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";
import { startProgram, WATCH_ERROR } from "../support/programs.ts";

const TALK = "trap exit TERM; echo start $VERSION; sleep 3600 & wait";

const talker = (version) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name: "talker" },
  spec: {
    replicas: 2,
    selector: { matchLabels: { app: "talker" } },
    template: {
      metadata: { labels: { app: "talker" } },
      spec: {
        containers: [
          { name: "main", image: BUSYBOX, command: ["sh", "-c", TALK], env: [{ name: "VERSION", value: version }] },
        ],
      },
    },
  },
});

test("stern follows a Deployment's pods across a rollout, and prints each line once", async () => {
  const cluster = await testCluster().start();
  await cluster.apply(talker("one"));
  const stern = startProgram(
    ["stern", "deployment/talker", "--color=never", "--template={{.PodName}} {{.Message}}{{println}}"],
    {
      env: { ...cluster.env, HOME: cluster.scratch },
    },
  );
  onTestFinished(async ({ task }) => {
    await stern.stop();
    if (task.result?.state === "fail") console.error(stern.output);
  });
  const podsThatSaid = (text) =>
    stern
      .lines(new RegExp(` ${text}$`))
      .map((line) => line.split(" ")[0])
      .toSorted();
  const podNames = async () => (await cluster.get("pods")).items.map(({ metadata }) => metadata.name).toSorted();
  await eventually(() => podsThatSaid("start one")).toHaveLength(2);
  const first = await podNames();

  await cluster.apply(talker("two"));
  await eventually(() => stern.lines(/^- talker-/)).toHaveLength(2);
  await eventually(() => podsThatSaid("start two")).toHaveLength(2);
  await eventually(podNames).toEqual(podsThatSaid("start two"));
  expect(podsThatSaid("start one")).toEqual(first);

  // A line that is written while stern follows, rather than read from the past.
  const [pod] = await podNames();
  await cluster.kubectl("exec", pod, "--", "sh", "-c", "echo still here > /proc/1/fd/1");
  await eventually(() => podsThatSaid("still here")).toEqual([pod]);
  expect([...stern.lines(WATCH_ERROR), ...stern.lines(/error|failed/i)]).toEqual([]);
  expect(stern.isRunning).toBe(true);
});
