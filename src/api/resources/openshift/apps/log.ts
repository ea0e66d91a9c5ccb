import { phaseOf, revisionKey } from "../../../../model/deployment-configs.ts";
import { Pod, ReplicationController } from "../../../../model/generated/core-v1.ts";
import type { DeploymentConfig } from "../../../../model/generated/openshift-apps-v1.ts";
import { isBeingDeleted, keyOf } from "../../../../model/object.ts";
import { isPodReady } from "../../../../model/pod.ts";
import { badRequest } from "../../../../model/status.ts";
import { flagOf, parseLogOptions } from "../../../../model/stream-options.ts";
import { byControllerUid } from "../../../../model/table.ts";
import type { ApiContext } from "../../../context.ts";
import type { ConnectSubresource } from "../../../kind.ts";
import { podLog } from "../../../streams/pod.ts";

function applicationPod(revision: ReplicationController | undefined, context: ApiContext): Pod | undefined {
  if (!revision || phaseOf(revision) !== "Complete") return undefined;
  const pods = context.table(Pod).lookup(byControllerUid, revision.metadata.uid);
  const placed = pods.filter((pod) => pod.spec.nodeName && !isBeingDeleted(pod));
  return placed.find(isPodReady) ?? placed[0];
}

/** The story of a rollout. Once the latest is complete, and unless a version is named, the application's own log. */
export const rolloutLog: ConnectSubresource<DeploymentConfig> = {
  type: "connect",
  kind: "DeploymentLog",
  verbs: ["get"],
  connect(config, rest, call) {
    const { context, request } = call;
    const { name } = config.metadata;
    const options = parseLogOptions(request.query, name);
    const latest = config.status?.latestVersion ?? 0;
    const named = request.query.get("version");
    const version = named === null ? latest - Number(options.previous) : Number(named);
    if (latest === 0) throw badRequest(`no deployment exists for deploymentConfig "${name}"`);
    if (!Number.isInteger(version) || version < 1 || version > latest)
      throw badRequest(
        `deploymentConfig "${name}" has the versions 1 to ${latest}, and no version ${named ?? version}`,
      );

    const key = keyOf(revisionKey(config, version));
    const revision = context.table(ReplicationController).get(key);
    if (!revision && version < latest) throw badRequest(`version ${version} of "${name}" is no longer kept`);
    const pod = named === null && version === latest ? applicationPod(revision, context) : undefined;
    if (pod) return podLog.connect(pod, rest, call);
    const follow = options.follow && !flagOf(request.query, "nowait");
    return {
      type: "raw",
      serve: async (client) => (await import("./story.ts")).sendStory(client, key, { ...options, follow }, call),
    };
  },
};
