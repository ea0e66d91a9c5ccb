// The stored objects that say where an import goes, and as whom.
import { ConfigMap, Secret } from "../../../../model/generated/core-v1.ts";
import {
  Image as ImageConfig,
  ImageDigestMirrorSet,
  ImageTagMirrorSet,
} from "../../../../model/generated/openshift-config-v1.ts";
import { isPullSecret } from "../../../../model/image-streams.ts";
import { authoritiesKey, IMAGE_CONFIG, type RegistryPolicy, registryPolicy } from "../../../../model/mirrors.ts";
import { keyOf } from "../../../../model/object.ts";
import { byNamespace } from "../../../../model/table.ts";
import type { ApiContext } from "../../../context.ts";

export function pullSecretsIn(context: ApiContext, namespace: string): Secret[] {
  return context.table(Secret).lookup(byNamespace, namespace).filter(isPullSecret);
}

export function registryPolicyOf(context: ApiContext): RegistryPolicy {
  const config = context.table(ImageConfig).get(keyOf(IMAGE_CONFIG));
  const authorities = authoritiesKey(config);
  return registryPolicy({
    digestSets: context.table(ImageDigestMirrorSet).all(),
    tagSets: context.table(ImageTagMirrorSet).all(),
    config,
    authorities: authorities && context.table(ConfigMap).get(keyOf(authorities)),
  });
}
