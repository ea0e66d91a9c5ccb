// POST buildconfigs/NAME/webhooks/SECRET/TYPE starts a build for a push to the config's branch.
import { unescape } from "node:querystring";
import { Secret } from "../../../../model/generated/core-v1.ts";
import type { BuildConfig, WebHookTrigger } from "../../../../model/generated/openshift-build-v1.ts";
import { getOwn } from "../../../../model/json.ts";
import { keyOf } from "../../../../model/object.ts";
import { badRequest, notFound, statusError, SUCCESS } from "../../../../model/status.ts";
import { isSameSecret } from "../../../auth/same-secret.ts";
import { json, type ApiResponse } from "../../../exchange.ts";
import type { Call } from "../../../kind.ts";
import { instantiate } from "./instantiate.ts";
import { readBitbucket, readGeneric, readGitHub, readGitLab, type Push } from "./webhook-payloads.ts";

const HOOKS = {
  generic: { type: "Generic", read: readGeneric },
  github: { type: "GitHub", read: readGitHub },
  gitlab: { type: "GitLab", read: readGitLab },
  bitbucket: { type: "Bitbucket", read: readBitbucket },
} as const;

/** What a config without a `ref` builds is the repository's default branch, which few payloads name. */
const USUAL_BRANCHES = ["master", "main"];

export async function serveWebhook(config: BuildConfig, rest: string, call: Call): Promise<ApiResponse> {
  const [, secret = "", name = "", ...extra] = rest.split("/");
  if (!name || extra.length > 0) throw badRequest("the path of a webhook ends in /webhooks/<secret>/<type>");
  const hook = getOwn<(typeof HOOKS)[keyof typeof HOOKS]>(HOOKS, name);
  if (!hook) throw notFound({ group: "build.openshift.io", plural: "buildconfighook" }, name);
  const trigger = config.spec.triggers
    ?.flatMap((policy) => (policy.type === hook.type && policy[name as keyof typeof HOOKS]) || [])
    .find((candidate) => accepts(candidate, secret, call));
  if (!trigger)
    throw statusError("Unauthorized", `the webhook "${name}" for "${config.metadata.name}" did not accept your secret`);

  const payload = await hook.read(call.request);
  if ("ignored" in payload) return skipped(payload.ignored);
  const { git } = config.spec.source ?? {};
  const wanted = git?.ref ? [git.ref] : payload.defaultBranch ? [payload.defaultBranch] : USUAL_BRANCHES;
  const push = git && payload.pushes?.find(({ ref }) => wanted.some((branch) => shortRef(branch) === shortRef(ref)));
  if (git && payload.pushes && !push)
    return skipped(`skipping build. ${describe(payload.pushes)} does not match the configured ${wanted.join(" or ")}`);

  const revision = push?.git.commit ? { type: "Git", git: push.git } : undefined;
  if (payload.warning) call.request.warn(payload.warning);
  if (payload.env?.length && !trigger.allowEnv) call.request.warn("env is ignored: the trigger does not have allowEnv");
  const request = {
    metadata: {},
    revision,
    env: trigger.allowEnv ? payload.env : undefined,
    dockerStrategyOptions: payload.buildArgs && { buildArgs: payload.buildArgs },
    triggeredBy: [{ message: `${hook.type} WebHook`, [`${name}WebHook`]: { revision, secret: "<secret>" } }],
  };
  return json(await instantiate(config, request, call));
}

function shortRef(ref: string): string {
  return ref.replace(/^refs\/heads\//, "");
}

function describe(pushes: readonly Push[]): string {
  return `The pushed ${pushes.map(({ ref }) => JSON.stringify(ref)).join(", ") || "nothing"}`;
}

function skipped(message: string): ApiResponse {
  return json({ ...SUCCESS, code: 200, message });
}

function accepts({ secret, secretReference }: WebHookTrigger, escaped: string, { context, namespace }: Call): boolean {
  const stored = secretReference && context.table(Secret).get(keyOf({ namespace, ...secretReference }));
  const known = [Buffer.from(secret ?? ""), Buffer.from(stored?.data?.["WebHookSecretKey"] ?? "", "base64")];
  return known.some((bytes) => bytes.length > 0 && isSameSecret(bytes, unescape(escaped)));
}
