// Why an image does not arrive. Runtimes and registries word the same failure in many ways.
import { Secret } from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import type { Cause, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { editCommand, inNamespace, msOf, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { blameRevision } from "../workloads/revisions.ts";
import { eventsOf, type Member } from "./members.ts";

export const IMAGE_FAILURES = new Set([
  "ErrImagePull",
  "ImagePullBackOff",
  "InvalidImageName",
  "ErrImageNeverPull",
  "ImageInspectError",
  "RegistryUnavailable",
  "SignatureValidationFailed",
]);

interface Failure {
  readonly pattern: RegExp;
  readonly reason: string;
  readonly says: string;
  /** The fault is the registry's or the way to it, whatever the image. */
  readonly isRegistrys?: boolean;
}

const FAILURES: readonly Failure[] = [
  { pattern: /^InvalidImageName/, reason: "ImageNameInvalid", says: "that is no valid name" },
  {
    pattern: /^ErrImageNeverPull/,
    reason: "ImageNotOnNode",
    says: "the node lacks it, and its policy is never to pull",
  },
  {
    pattern: /toomanyrequests|\b429\b|rate limit/i,
    reason: "RegistryLimitsPulls",
    says: "the registry limits pulls",
    isRegistrys: true,
  },
  {
    pattern: /x509|certificate|HTTP response to HTTPS|speaks plain HTTP/i,
    reason: "RegistryNotTrusted",
    says: "the node does not trust the registry",
    isRegistrys: true,
  },
  {
    pattern:
      /no (such host|name server|route to)|dial tcp|i\/o timeout|timed out|nothing arrived|connection (refused|was cut)|unreachable|server misbehaving|\b50[234]\b/i,
    reason: "RegistryUnreachable",
    says: "the node cannot reach the registry",
    isRegistrys: true,
  },
  {
    pattern: /no match(ing manifest)? for|platform|architecture/i,
    reason: "ImageLacksPlatform",
    says: "it is not built for the node's platform",
  },
  {
    pattern: /unauthorized|denied|forbidden|\b40[13]\b|authenticat|authoriz|credentials/i,
    reason: "ImagePullDenied",
    says: "the registry refuses the node's credentials, or hides that there is no such repository",
  },
  {
    pattern: /not ?found|(manifest|name).unknown|\b404\b/i,
    reason: "ImageNotFound",
    says: "the registry has no such image",
  },
];

const OTHER: Failure = { pattern: /./, reason: "ImagePullFails", says: "the pull fails" };

/** The kinds that `kubectl set image` can change. */
const HAS_IMAGES = new Set([
  "Pod",
  "ReplicationController",
  "ReplicaSet",
  "Deployment",
  "StatefulSet",
  "DaemonSet",
  "CronJob",
]);

function registryOf(image: string): string {
  return /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1] ?? "docker.io";
}

export function explainImage(member: Member, { snapshot }: Inquiry): Trouble {
  const { pod, spec, status, statusPath } = member;
  const image = spec.image ?? "";
  const { reason, message } = status?.state?.waiting ?? {};
  // Older nodes give only "Back-off pulling image" in the status.
  const event = eventsOf(member, snapshot, /^Failed to pull image/).slice(-1);
  const said = `${reason} ${message} ${event[0]?.message}`.replaceAll(image, "");
  const failure = FAILURES.find(({ pattern }) => pattern.test(said)) ?? OTHER;
  const { namespace } = pod.metadata;
  const absent = (pod.spec.imagePullSecrets ?? []).flatMap(({ name = "" }) =>
    snapshot.presenceOf(Secret, { namespace, name }) === "absent" ? name : [],
  );
  const lacking = failure.reason === "ImagePullDenied" ? absent[0] : undefined;
  const cause: Cause = {
    about: referenceTo(pod),
    reason: lacking ? "PullSecretMissing" : failure.reason,
    says: `cannot get the image ${image}: ${lacking ? `its pull secret ${lacking} does not exist` : failure.says}`,
    evidence: event[0]
      ? event.map(citeEvent)
      : [citeField(pod, `${statusPath}.state.waiting`, `${reason}: ${message}`)],
    sinceMs: msOf(pod.status?.startTime),
    waiting: failure.isRegistrys
      ? { helps: "perhaps", note: "The node tries again at least every 5 minutes." }
      : WILL_NOT_HELP,
    fixes: fixesFor(failure, member, lacking, topOwnerOf(pod, snapshot)),
    shared: failure.isRegistrys ? registryOf(image) : `${namespace} ${lacking ?? image}`,
  };
  return failure.isRegistrys || lacking ? cause : blameRevision(pod, cause, snapshot);
}

function fixesFor(failure: Failure, { pod, spec }: Member, lacking: string | undefined, owner: Cause["about"]): Fix[] {
  const rename: Fix = {
    summary: "Name an image that the nodes can get",
    command: HAS_IMAGES.has(owner.kind)
      ? shell`kubectl set image ${target(owner)} ${spec.name}=IMAGE`
      : editCommand(owner),
    risk: "low",
    caution: "its pods are replaced",
  };
  if (failure.reason !== "ImagePullDenied") return [rename];
  const login = [
    `--docker-server=${registryOf(spec.image ?? "")}`,
    "--docker-username=USER",
    "--docker-password=PASSWORD",
  ];
  const summary = lacking
    ? "Create the pull secret"
    : "Create a pull secret, and name it in the pod's imagePullSecrets";
  const command = shell`kubectl create secret docker-registry ${inNamespace(pod.metadata)} ${lacking ?? "NAME"} ${login}`;
  return [{ summary, command, risk: "none" }, rename];
}
