// Why an image stream's tag has no image.
import type { ObjectReference } from "../../../model/generated/core-v1.ts";
import { BuildConfig } from "../../../model/generated/openshift-build-v1.ts";
import { ImageStream } from "../../../model/generated/openshift-image-v1.ts";
import { awaitsFirstUse, importFailure, parseStreamTag, resolveTag, specTag } from "../../../model/image-streams.ts";
import { TRIGGERS, triggersOf } from "../../../model/image-triggers.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Cause, Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { inNamespace, settling, WILL_NOT_HELP } from "../../wording.ts";
import { explainAbsence } from "../missing.ts";
import type { Workload } from "../workloads/shortfall.ts";

/** Why the stream of a reference is not there, if it is not. */
export function explainStream(
  from: ObjectReference | undefined,
  home: string | undefined,
  inquiry: Inquiry,
): Trouble | undefined {
  const name = from?.kind === "ImageStreamTag" ? parseStreamTag(from.name ?? "")?.stream : undefined;
  const about = {
    apiVersion: "image.openshift.io/v1",
    kind: "ImageStream",
    namespace: from?.namespace ?? home,
    name: name ?? "",
  };
  if (!name || inquiry.snapshot.get(ImageStream, about)) return undefined;
  const command = shell`oc create imagestream ${inNamespace(about)} ${name}`;
  return explainAbsence(about, inquiry, { summary: "Create it: nothing does so by itself", command, risk: "none" });
}

export function explainTag(
  from: ObjectReference | undefined,
  home: string | undefined,
  inquiry: Inquiry,
): Trouble | undefined {
  const { snapshot, troubleOf } = inquiry;
  const { stream: name = "", tag = "" } = (from?.kind === "ImageStreamTag" && parseStreamTag(from.name ?? "")) || {};
  const namespace = from?.namespace ?? home;
  const stream = name ? snapshot.get(ImageStream, { namespace, name }) : undefined;
  if (!stream) return explainStream(from, home, inquiry);
  if (resolveTag(stream, tag)) return undefined;
  if (importFailure(stream, tag)) return explainImport(stream, tag);
  if (awaitsFirstUse(specTag(stream, tag))) return settling(stream, "Importing", `is importing its tag ${tag}`);
  const link = {
    about: referenceTo(stream),
    reason: "TagEmpty",
    says: `has no image under the tag ${tag}`,
    evidence: [
      citeField(
        stream,
        "status.tags[*].tag",
        (stream.status?.tags ?? []).map((each) => each.tag),
      ),
    ],
  };
  const builder = snapshot.list(BuildConfig, namespace).find(({ spec }) => spec.output?.to?.name === `${name}:${tag}`);
  const trouble = builder && troubleOf(builder);
  if (trouble) return { ...link, because: [trouble] };
  const command = builder
    ? shell`oc start-build ${inNamespace({ namespace })} ${builder.metadata.name}`
    : shell`oc tag ${inNamespace({ namespace })} IMAGE ${name}:${tag}`;
  return {
    ...link,
    waiting: WILL_NOT_HELP,
    fixes: [{ summary: builder ? "Build it" : "Give it one", command, risk: "none" }],
  };
}

function explainImport(stream: ImageStream, tag: string): Cause {
  const about = referenceTo(stream);
  const { reason, message } = importFailure(stream, tag) ?? {};
  const command = shell`oc import-image ${inNamespace(about)} ${about.name}:${tag}`;
  return {
    about,
    reason: "ImportFails",
    says: `cannot import its tag ${tag} from ${specTag(stream, tag)?.from?.name}`,
    evidence: [citeField(stream, `status.tags[${tag}].conditions[ImportSuccess]`, `False: ${reason}: ${message}`)],
    waiting: { helps: "perhaps", note: "Only if the registry was at fault, and the import is tried again." },
    fixes: [{ summary: "Correct the name or the pull secret, then import again", command, risk: "none" }],
  };
}

/** Sample streams fail on every disconnected cluster, so a failed import matters only to what needs the tag. */
export const imageStreamExplainer: Explainer<ImageStream> = {
  kind: ImageStream,
  explain(stream) {
    const failed = stream.status?.tags?.find(({ tag }) => importFailure(stream, tag));
    return failed && { ...explainImport(stream, failed.tag), isPast: true };
  },
};

/** A workload whose image is blank until a trigger fills it in. */
export const triggerExplainer: Explainer = {
  explain(object, inquiry) {
    if (!object.metadata.annotations?.[TRIGGERS] || !object.apiVersion.startsWith("apps/")) return undefined;
    const workload = object as Workload;
    if (!workload.spec.template?.spec?.containers.some(({ image }) => !image?.trim())) return undefined;
    const because = triggersOf(workload, ["spec", "template"]).triggers.flatMap(
      ({ from }) => explainTag(from, object.metadata.namespace, inquiry) ?? [],
    );
    const evidence = [citeField(object, `metadata.annotations[${TRIGGERS}]`, object.metadata.annotations[TRIGGERS])];
    const link = {
      about: referenceTo(object),
      reason: "ImageUnresolved",
      says: "waits for a trigger to give it an image",
      evidence,
    };
    return because.length > 0 ? { ...link, because } : undefined;
  },
};
