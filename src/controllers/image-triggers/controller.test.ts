import { expect, test } from "vitest";
import { decide, stored } from "../../../test/support/decisions.ts";
import { DaemonSet, StatefulSet } from "../../model/generated/apps-v1.ts";
import { CronJob } from "../../model/generated/batch-v1.ts";
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { TRIGGERS, triggersOf } from "../../model/image-triggers.ts";
import { applyJsonPatch } from "../../model/patch/json.ts";
import { cronJobController } from "../cron-job/controller.ts";
import { daemonSetController } from "../daemon-set/controller.ts";
import { statefulSetController } from "../stateful-set/controller.ts";
import { imageTriggerController } from "./controller.ts";

const IMAGE = `example.test/web@sha256:${"a".repeat(64)}`;
const from = { kind: "ImageStreamTag", name: "web:1" };
const stream = stored(ImageStream, "web", {
  spec: {},
  status: { tags: [{ tag: "1", items: [{ image: IMAGE.split("@")[1], dockerImageReference: IMAGE }] }] },
});

const containers = [
  { name: "side", image: "side:1" },
  { name: "web", image: " " },
];
const template = { spec: { containers } };
const workload = (resource, spec, annotation) =>
  stored(resource, "web", { metadata: { annotations: { [TRIGGERS]: annotation } }, spec });

test.for([
  ["StatefulSet", statefulSetController, { selector: {}, template }, "spec.template"],
  ["DaemonSet", daemonSetController, { selector: {}, template }, "spec.template"],
  [
    "CronJob",
    cronJobController,
    { schedule: "* * * * *", jobTemplate: { spec: { template } } },
    "spec.jobTemplate.spec.template",
  ],
])("a %s makes nothing until its trigger has set the image", ([kind, owner, spec, path]) => {
  const resource = { StatefulSet, DaemonSet, CronJob }[kind];
  const trigger = { from, fieldPath: `${path}.spec.containers[?(@.name=="web")].image` };
  const subject = workload(resource, spec, JSON.stringify([trigger]));
  expect(decide(owner, subject)).toMatchObject({ actions: [], wait: { reason: "ImageStreamMissing" } });

  const [{ patch }] = decide(imageTriggerController(resource), subject, [stream]).of("patch");
  const triggered = applyJsonPatch(subject, patch);
  expect(JSON.stringify(triggered.spec)).toBe(JSON.stringify(spec).replace('" "', `"${IMAGE}"`));
  expect(decide(imageTriggerController(resource), triggered, [stream]).actions).toEqual([]);
  expect(decide(owner, triggered, [stream]).of("create")).toHaveLength(1);

  const paused = workload(resource, spec, JSON.stringify([{ ...trigger, paused: true }]));
  expect(decide(imageTriggerController(resource), paused, [stream]).actions).toEqual([]);
  expect(decide(owner, paused, [stream]).wait.reason).toBe("ImageTriggerPaused");
});

const first = { from, fieldPath: "spec.template.spec.containers[0].image" };

test.for([
  ["{", "not a JSON list"],
  ["[null]", "must name an ImageStreamTag"],
  [JSON.stringify([{ from, fieldPath: "spec.template.spec.containers[2].image" }]), "is not the image of one"],
  [JSON.stringify([{ from, fieldPath: "spec.replicas" }]), "is not the image of one"],
  [JSON.stringify([first, first]), "more than one trigger"],
])("the annotation %s has a problem", ([annotation, problem]) => {
  const { problems } = triggersOf(workload(DaemonSet, { template }, annotation), ["spec", "template"]);
  expect(problems).toEqual([expect.stringContaining(problem)]);
});
