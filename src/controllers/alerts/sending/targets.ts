// From an Alertmanager as it is configured to the places to call, with their credentials.
import type { Alertmanager } from "../../../client/alertmanager.ts";
import { reachBehindService } from "../../../model/dial.ts";
import { Endpoints, Secret, Service } from "../../../model/generated/core-v1.ts";
import { unbracketed } from "../../../model/ip.ts";
import { getOwn } from "../../../model/json.ts";
import {
  type AlertmanagerConfig,
  MONITORING_CONFIG,
  SECRET_PARTS,
  type SecretPart,
} from "../../../model/monitoring.ts";
import { keyOf } from "../../../model/object.ts";
import type { World } from "../../../reconcile/world.ts";

type Address = Pick<Alertmanager, "host" | "port" | "reach">;

/** A string says why there is nowhere to send. */
export function targetsOf(config: AlertmanagerConfig, clusterDomain: string, world: World): Alertmanager[] | string {
  const secrets: Partial<Record<SecretPart, string>> = {};
  for (const part of SECRET_PARTS) {
    const wanted = config.secrets[part];
    if (!wanted) continue;
    const key = { namespace: MONITORING_CONFIG.namespace, name: wanted.name };
    const secret = world.get(Secret, key);
    const value = getOwn(secret?.data, wanted.key);
    if (!value) return `Secret ${keyOf(key)} ${secret ? `has nothing under the key ${wanted.key}` : "does not exist"}`;
    secrets[part] = Buffer.from(value, "base64").toString();
  }
  const addresses = addressesOf(new URL(config.url), clusterDomain, world);
  return typeof addresses === "string" ? addresses : addresses.map((address) => ({ ...config, ...address, secrets }));
}

/** The server has no cluster DNS. A Service stands for all of its endpoints, since each Alertmanager must hear each alert. */
function addressesOf(url: URL, clusterDomain: string, world: World): Address[] | string {
  const port = Number(url.port || (url.protocol === "https:" ? 443 : 80));
  const short = url.hostname.replace(/\.$/, "").replace(`.svc.${clusterDomain}`, ".svc");
  const [, member, name, namespace] = /^(?:([^.]+)\.)?([^.]+)\.([^.]+)\.svc$/.exec(short) ?? [];
  if (!name) return [{ host: unbracketed(url.hostname), port }];

  const key = { namespace, name };
  const spec = world.get(Service, key)?.spec;
  if (!spec) return `Service ${keyOf(key)} does not exist`;
  if (spec.externalName) return [{ host: spec.externalName, port, reach: reachBehindService(spec.externalName) }];
  const served = spec.ports?.find((candidate) => candidate.port === port);
  // A headless Service translates no ports.
  const isHeadless = spec.clusterIP === "None";
  if (!served && !isHeadless) return `Service ${keyOf(key)} has no port ${port}`;
  const found = (world.get(Endpoints, key)?.subsets ?? []).flatMap(({ addresses = [], ports = [] }) => {
    const target = isHeadless ? port : ports.find((candidate) => candidate.name === served?.name)?.port;
    const chosen = addresses.filter(({ hostname }) => !member || hostname === member);
    return target ? chosen.map(({ ip }) => ({ host: ip, port: target, reach: reachBehindService(ip) })) : [];
  });
  return found.length > 0 ? found : `Service ${keyOf(key)} has no ready endpoint${member ? ` called ${member}` : ""}`;
}
