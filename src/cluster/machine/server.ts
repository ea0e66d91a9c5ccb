// `underway server`: the control plane of a cluster whose nodes are other machines.
import { once } from "node:events";
import { existsSync } from "node:fs";
import type { Client } from "../../client/client.ts";
import { acceptCrowds } from "../../linux/accept.ts";
import { dialFrom } from "../../linux/sockets.ts";
import { ConfigMap } from "../../model/generated/core-v1.ts";
import { ClusterRoleBinding, Role, RoleBinding } from "../../model/generated/rbac-v1.ts";
import { cidrContains, parseCidr } from "../../model/ip.ts";
import { BOOTSTRAPPERS, CLUSTER_FACTS, RETURNING_NODES } from "../../model/joining.ts";
import { apiVersionOf, type ObjectKey, type Resource } from "../../model/object.ts";
import type { Profile } from "../../model/profile.ts";
import { startControlPlane } from "../control-plane.ts";
import { type Credentials, readCredentials, renewed } from "../credentials.ts";
import type { ClusterDir } from "../directory.ts";
import { writeRecord } from "../files.ts";
import { storeAccess } from "../launch.ts";
import { requireRoot } from "../prerequisites.ts";
import { type ClusterSettings, etcdAccessOf, type EtcdWishes, newSettings, readSettings } from "../settings.ts";
import { ownAddress, requireFreePort, requireOutside } from "./addresses.ts";
import { runInForeground, type Say } from "./foreground.ts";
import { keepOwnCertificates } from "./own-certificates.ts";

const EVERY_ADDRESS = "0.0.0.0";

/** What is left out stays as it was at the last start. */
export interface ServerWishes extends EtcdWishes {
  readonly advertise?: string;
  readonly apiNames?: readonly string[];
  readonly port?: number;
  readonly profile?: Profile;
  readonly fenceCommand?: string;
  readonly uidRange?: string;
  readonly clusterCidr?: string;
  readonly serviceCidr?: string;
  readonly appsDomain?: string;
}

export async function runServer(dir: ClusterDir, wishes: ServerWishes, say: Say): Promise<ClusterSettings> {
  requireRoot();
  let inherited: Credentials | undefined;
  await runInForeground(
    dir,
    {
      role: "server",
      async settings(stored) {
        let settings = settingsOf(stored, wishes);
        if (settings.etcd && !stored?.etcd && existsSync(dir.store))
          throw new Error(
            `The cluster of ${dir.path} is on SQLite; move it with "underway migrate --etcd URLS" first.`,
          );
        requireFreePort(EVERY_ADDRESS, settings.apiPort, "free it, or choose another with --port");
        if (settings.etcd && !existsSync(dir.credentials)) {
          const { foundOrJoin } = await import("../shared-store.ts");
          const shared = await foundOrJoin(settings.etcd, settings, Date.now());
          settings = settingsOf({ ...settings, ...shared.ranges }, wishes);
          inherited = { ...shared.keys, issued: {} };
        }
        // The old address must still be stored, for the kubeconfig to be brought from it to the new one.
        if (existsSync(dir.credentials)) storeAccess(dir, settings, readCredentials(dir));
        return settings;
      },
      async start(foreground) {
        const { settings } = foreground;
        if (inherited) writeRecord(dir.credentials, renewed(inherited, settings, Date.now()));
        storeAccess(dir, settings, existsSync(dir.credentials) ? readCredentials(dir) : undefined);
        const daemon = { ...foreground, credentials: readCredentials(dir) };
        const { client } = await startControlPlane(daemon, {
          dial: dialFrom(undefined),
          listen(https) {
            void keepOwnCertificates(daemon, https);
            acceptCrowds(https);
            return once(https.listen(settings.apiPort, EVERY_ADDRESS), "listening");
          },
        });
        await prepareForJoining(client, settings);
      },
    },
    say,
  );
  return readSettings(dir);
}

function settingsOf(stored: ClusterSettings | undefined, wishes: ServerWishes): ClusterSettings {
  const old = stored ?? { ...newSettings(), nodes: [] };
  const { port = old.apiPort, profile = old.profile, fenceCommand = old.fenceCommand } = wishes;
  const { clusterCidr = old.clusterCidr, serviceCidr = old.serviceCidr } = wishes;
  if (stored && (clusterCidr !== old.clusterCidr || serviceCidr !== old.serviceCidr)) {
    throw new Error(`The cluster's ranges are ${old.clusterCidr} and ${old.serviceCidr}, and cannot change.`);
  }
  const startsIn = (one: string, other: string): boolean => cidrContains(parseCidr(other), one.split("/")[0] ?? "");
  if (startsIn(clusterCidr, serviceCidr) || startsIn(serviceCidr, clusterCidr)) {
    throw new Error(`The ranges of pods, ${clusterCidr}, and of Services, ${serviceCidr}, overlap.`);
  }
  const address = wishes.advertise ?? old.machine?.address ?? ownAddress("--advertise");
  requireOutside(address, [clusterCidr, serviceCidr]);
  const machine = { role: "server", address } as const;
  return {
    ...old,
    apiPort: port,
    apiNames: wishes.apiNames ?? old.apiNames,
    appsDomain: wishes.appsDomain ?? old.appsDomain,
    profile,
    fenceCommand,
    uidRange: wishes.uidRange ?? old.uidRange,
    clusterCidr,
    serviceCidr,
    machine,
    etcd: etcdAccessOf(wishes, old.etcd),
  };
}

/** Tokens may ask for certificates, and nodes may read what they must know of the cluster. */
async function prepareForJoining(client: Client, settings: ClusterSettings): Promise<void> {
  const apply = (resource: Resource, metadata: ObjectKey, fields: object): Promise<unknown> => {
    const object = { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, ...fields };
    return client.patch(resource, metadata, object, { type: "apply", force: true, fieldManager: "underway-server" });
  };
  const binding = (kind: string, name: string, groups: string[]): object => ({
    roleRef: { apiGroup: Role.group, kind, name },
    subjects: groups.map((group) => ({ apiGroup: Role.group, kind: "Group", name: group })),
  });
  const { profile, clusterCidr, serviceCidr, clusterDomain, appsDomain } = settings;
  await apply(ConfigMap, CLUSTER_FACTS, { data: { profile, clusterCidr, serviceCidr, clusterDomain, appsDomain } });
  await apply(Role, CLUSTER_FACTS, {
    rules: [{ verbs: ["get"], apiGroups: [""], resources: ["configmaps"], resourceNames: [CLUSTER_FACTS.name] }],
  });
  await apply(RoleBinding, CLUSTER_FACTS, binding("Role", CLUSTER_FACTS.name, ["system:nodes"]));
  await apply(
    ClusterRoleBinding,
    { name: "underway:node-bootstrapper" },
    binding("ClusterRole", "system:node-bootstrapper", [BOOTSTRAPPERS, RETURNING_NODES]),
  );
}
