// The objects to send: the project's own, and the corpus of other projects' manifests if it is beside the checkout.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { CHECKOUT } from "../support/cluster.ts";

const CORPUS = join(CHECKOUT, "../shared/corpus");

export const hasCorpus = existsSync(CORPUS);
export const ownManifests = () => manifestsIn(join(import.meta.dirname, "manifests"));
/** Without those of OpenShift's API groups, which upstream lacks. `test/templates.test.ts` applies them. */
export const corpusManifests = () =>
  manifestsIn(CORPUS).filter(({ object }) => !object.apiVersion?.includes(".openshift.io/"));

/** A list of `{source, object}`. */
function manifestsIn(dir) {
  const files = readdirSync(dir, { recursive: true }).filter((file) => /^(?!dumps\/).*\.(ya?ml|json)$/.test(file));
  return files.toSorted().flatMap((file) => {
    const text = readFileSync(join(dir, file), "utf8");
    const documents = file.endsWith(".json")
      ? [JSON.parse(text)]
      : parseAllDocuments(text, { merge: true, uniqueKeys: false }).map((document) => document.toJS());
    return documents.flatMap(objectsIn).map((object, index) => ({ source: `${file}#${index}`, object }));
  });
}

function objectsIn(document) {
  if (!document?.kind) return [];
  if (document.kind.endsWith("List")) return document.items.flatMap(objectsIn);
  if (document.kind !== "Template") return [JSON.parse(JSON.stringify(document))];
  const values = new Map(document.parameters?.map(({ name, value }) => [name, value || "value"]));
  const filled = JSON.stringify(document.objects).replace(/\$\{(\w+)\}/g, (text, name) =>
    JSON.stringify(values.get(name) ?? text).slice(1, -1),
  );
  return [document, ...JSON.parse(filled)];
}
