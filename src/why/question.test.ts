import { expect, test } from "vitest";
import { emptyCapture } from "./capture.ts";
import { questionForDump } from "./question.ts";

const object = (apiVersion, kind, namespace, name, rest) => ({
  apiVersion,
  kind,
  metadata: { namespace, name },
  ...rest,
});
const names = { kind: "Goose", plural: "geese", shortNames: ["gs"] };
const objects = [
  object("apps/v1", "Deployment", "shop", "web"),
  object("v1", "Pod", "a", "twin"),
  object("v1", "Pod", "b", "twin"),
  object("farm.example.com/v2", "Goose", "pond", "one"),
  object("farm.example.com/v1", "Policy", undefined, "one"),
  object("apiextensions.k8s.io/v1", "CustomResourceDefinition", undefined, "geese.farm.example.com", {
    spec: { group: "farm.example.com", scope: "Namespaced", names, versions: [{ name: "v2" }] },
  }),
];
const ask = (words, namespace) =>
  questionForDump({ words: words.split(" "), namespace }, { ...emptyCapture(0), objects }).object;

test.each([
  ["deploy/web", "Deployment", "shop"],
  ["deployments.apps web", "Deployment", "shop"],
  ["Deployment.v1.apps/web", "Deployment", "shop"],
  ["gs/one", "Goose", "pond"],
  ["geese.farm/one", "Goose", "pond"],
  ["policies/one", "Policy", undefined],
  ["no/absent", "Node", undefined],
  ["pvc/absent", "PersistentVolumeClaim", "default"],
])("in a dump, %s is a %s in %s", (words, kind, namespace) => {
  expect(ask(words)).toMatchObject({ kind, namespace });
});

test("a name that several namespaces have needs one of them", () => {
  expect(() => ask("po/twin")).toThrow('a and b each have a Pod "twin"');
  expect(ask("po/twin", "b").namespace).toBe("b");
});

test.each(["pods", "pod/", "pod/a/b", "pod a b", "pod .."])("%s names no object", (words) => {
  expect(() => ask(words)).toThrow("KIND/NAME");
});
