// The ConfigMaps that are generated for each build. They are stored before the pod that mounts them.
import { ConfigMap } from "../../model/generated/core-v1.ts";
import type { Build } from "../../model/generated/openshift-build-v1.ts";
import { Image, ImageDigestMirrorSet, ImageTagMirrorSet } from "../../model/generated/openshift-config-v1.ts";
import { authoritiesKey, IMAGE_CONFIG, registriesConf, registryPolicy } from "../../model/mirrors.ts";
import { controlledBy } from "../../model/object.ts";
import { SERVICE_CA_CONFIG_MAP } from "../../model/routes.ts";
import { create } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import type { BuildInputs } from "./pod.ts";

const TRUSTED_BUNDLE = { namespace: "openshift-config-managed", name: "trusted-ca-bundle" };

export function configMapNames({ metadata: { name } }: Build): BuildInputs["configMaps"] {
  return { ca: `${name}-ca`, globalCa: `${name}-global-ca`, sysConfig: `${name}-sys-config` };
}

export function createConfigMaps(build: Build, world: World): Action[] {
  const { namespace } = build.metadata;
  const { ca, globalCa, sysConfig } = configMapNames(build);
  const config = world.get(Image, IMAGE_CONFIG);
  const key = authoritiesKey(config);
  const authorities = key && world.get(ConfigMap, key);
  const [digestSets, tagSets] = [world.list(ImageDigestMirrorSet), world.list(ImageTagMirrorSet)];
  const contents = {
    [ca]: { ...authorities?.data, ...world.get(ConfigMap, { namespace, name: SERVICE_CA_CONFIG_MAP })?.data },
    [globalCa]: world.get(ConfigMap, TRUSTED_BUNDLE)?.data,
    [sysConfig]: { "registries.conf": registriesConf(registryPolicy({ digestSets, tagSets, config })) },
  };
  return Object.entries(contents)
    .filter(([name]) => !world.get(ConfigMap, { namespace, name }))
    .map(([name, data]) =>
      create(ConfigMap, { metadata: { namespace, name, ownerReferences: [controlledBy(build)] }, data }),
    );
}
