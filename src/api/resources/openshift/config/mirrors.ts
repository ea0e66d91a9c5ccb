// The configuration of where images come from. `model/mirrors.ts` says what it means.
import type { Field } from "../../../../model/field.ts";
import {
  Image as ImageConfig,
  type ImageDigestMirrors,
  ImageDigestMirrorSet,
  ImageTagMirrorSet,
} from "../../../../model/generated/openshift-config-v1.ts";
import { IMAGE_CONFIG } from "../../../../model/mirrors.ts";
import type { Draft } from "../../../../model/object.ts";
import { type Kind, statusSubresource } from "../../../kind.ts";
import { ageColumn } from "../../columns.ts";

const HOST = /^[a-z\d][a-z\d-]*(\.[a-z\d][a-z\d-]*)*(:\d+)?$/i;
const PATH_PART = /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/;

function location(text: string): string[] {
  const [host = "", ...path] = text.split("/");
  const isValid = HOST.test(host) && path.every((part) => PATH_PART.test(part));
  return isValid ? [] : ["must be host[:port][/path], with no scheme, tag or digest"];
}

function scope(text: string): string[] {
  return /^\*(\.[a-z\d][a-z\d-]*)+$/i.test(text) ? [] : location(text).map((problem) => `${problem}, or *.domain`);
}

function validateRule({ source, mirrors, mirrorSourcePolicy }: ImageDigestMirrors, at: Field): void {
  at.child("source").check(source, scope);
  at.child("mirrors").each(mirrors, (mirror, field) => field.check(mirror, location));
  if (!mirrorSourcePolicy) return;
  at.child("mirrorSourcePolicy").oneOf(mirrorSourcePolicy, ["AllowContactingSource", "NeverContactSource"]);
  if (!mirrors?.length) at.child("mirrors").required("mirrorSourcePolicy needs at least one mirror");
}

const digestSetKind: Kind<ImageDigestMirrorSet> = {
  resource: ImageDigestMirrorSet,
  shortNames: ["idms"],
  validate: ({ spec }, at) => at.child("spec", "imageDigestMirrors").each(spec.imageDigestMirrors, validateRule),
  generationOf: ({ spec }) => spec,
  columns: [ageColumn],
};

const tagSetKind: Kind<ImageTagMirrorSet> = {
  resource: ImageTagMirrorSet,
  shortNames: ["itms"],
  validate: ({ spec }, at) => at.child("spec", "imageTagMirrors").each(spec.imageTagMirrors, validateRule),
  generationOf: ({ spec }) => spec,
  columns: [ageColumn],
};

const imageConfigKind: Kind<ImageConfig> = {
  resource: ImageConfig,
  nameRule: (name) => (name === IMAGE_CONFIG.name ? [] : [`must be "${IMAGE_CONFIG.name}"`]),
  validate: ({ spec }, at) =>
    at
      .child("spec", "registrySources", "insecureRegistries")
      .each(spec.registrySources?.insecureRegistries, (registry, field) => field.check(registry, scope)),
  warnings({ spec: { additionalTrustedCA: _honoured, registrySources = {}, ...others } }) {
    const sources = Object.keys(registrySources).filter((name) => name !== "insecureRegistries");
    return [...Object.keys(others), ...sources.map((name) => `registrySources.${name}`)].map(
      (path) => `spec.${path}: has no effect`,
    );
  },
  generationOf: ({ spec }) => spec,
  subresources: { status: statusSubresource() },
  columns: [ageColumn],
  seeds: () => [{ metadata: { ...IMAGE_CONFIG } } as Draft<ImageConfig>],
};

/** List these after image.openshift.io's kinds, so that `images` means those. */
export const mirrorKinds: Kind[] = [digestSetKind, tagSetKind, imageConfigKind];
