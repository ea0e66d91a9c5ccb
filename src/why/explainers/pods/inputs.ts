// The ConfigMaps and Secrets that a pod needs. One may be absent, present but unreadable to the node, or just late.
import { ConfigMap, type Event, Node, Pod, Secret } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, keyOf, type Reference, referenceTo } from "../../../model/object.ts";
import { isPodFinished } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import { lastSeenMs, type Snapshot } from "../../snapshot.ts";
import type { Evidence, Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, inNamespace, msOf, settling, someOf, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainMissing } from "../missing.ts";
import { hasStarted, membersOf } from "./members.ts";

interface Need {
  readonly input: Reference & { readonly kind: "ConfigMap" | "Secret" };
  readonly keys: readonly string[];
  /** The field of the pod that names it. */
  readonly path: string;
}

interface Named {
  readonly name?: string;
  readonly optional?: boolean;
  readonly key?: string;
  readonly items?: readonly { readonly key: string }[];
}

const KINDS = { ConfigMap, Secret };
/** Controllers often make a pod's inputs just after the pod. */
const LATE_MS = 10_000;

/** Those of its volumes until it has started, and those of each container that cannot be created. */
function needsOf(pod: Pod): Need[] {
  const need = (kind: Need["input"]["kind"], named: Named | undefined, path: string): Need[] => {
    if (!named?.name || named.optional) return [];
    const input = { apiVersion: "v1", kind, namespace: pod.metadata.namespace, name: named.name };
    return [{ input, keys: named.key ? [named.key] : (named.items ?? []).map(({ key }) => key), path }];
  };
  const mounted = (hasStarted(pod) ? [] : (pod.spec.volumes ?? [])).flatMap(({ name, configMap, secret, projected }) =>
    [{ configMap, secret: secret && { ...secret, name: secret.secretName } }, ...(projected?.sources ?? [])].flatMap(
      (source) => [
        need("ConfigMap", source.configMap, `spec.volumes[${name}]`),
        need("Secret", source.secret, `spec.volumes[${name}]`),
      ],
    ),
  );
  const variables = membersOf(pod)
    .filter(({ status }) => status?.state?.waiting?.reason === "CreateContainerConfigError")
    .flatMap(({ spec: { env = [], envFrom = [] }, specPath }) => [
      ...envFrom.flatMap(({ configMapRef, secretRef }) => [
        need("ConfigMap", configMapRef, `${specPath}.envFrom`),
        need("Secret", secretRef, `${specPath}.envFrom`),
      ]),
      ...env.flatMap(({ name, valueFrom }) => [
        need("ConfigMap", valueFrom?.configMapKeyRef, `${specPath}.env[${name}]`),
        need("Secret", valueFrom?.secretKeyRef, `${specPath}.env[${name}]`),
      ]),
    ]);
  return [...mounted, ...variables].flat();
}

export const podInputsExplainer: Explainer<Pod> = {
  kind: Pod,
  explain(pod, inquiry) {
    if (!pod.spec.nodeName || isPodFinished(pod) || isBeingDeleted(pod)) return undefined;
    const blocked = needsOf(pod).flatMap((need) => {
      const trouble = explainNeed(pod, need, inquiry);
      return trouble ? [{ need, trouble }] : [];
    });
    if (blocked.length === 0) return undefined;
    const names = someOf([...new Set(blocked.map(({ need: { input } }) => `${input.kind} ${input.name}`))]);
    if (ageMs(pod.metadata.creationTimestamp, inquiry.snapshot) < LATE_MS)
      return settling(pod, "InputLate", `waits for ${names}, which may be on its way`);
    return {
      about: referenceTo(pod),
      reason: "InputUnavailable",
      says: `cannot start without ${names}`,
      evidence: blocked.map(({ need }) => citeField(pod, need.path, need.input.name)),
      sinceMs: msOf(pod.metadata.creationTimestamp),
      because: blocked.map(({ trouble }) => trouble),
    };
  },
};

/** The node's last word on this input. It counts where the input itself was not captured. */
function complaintAbout(pod: Pod, { input, path }: Need, snapshot: Snapshot): Event | undefined {
  const volume = /^spec\.volumes\[(.*)\]$/.exec(path)?.[1];
  const mentions = ({ message = "" }: Event): boolean =>
    [`${input.kind} "${input.name}"`, `${input.kind} ${keyOf(input)}`, `"${input.namespace}"/"${input.name}"`]
      .map((phrase) => phrase.toLowerCase())
      .some((phrase) => message.toLowerCase().includes(phrase)) ||
    (message.includes(`volume "${volume}"`) && message.includes(`sync ${input.kind.toLowerCase()} cache`));
  return snapshot.eventsAbout(referenceTo(pod)).findLast((event) => event.type === "Warning" && mentions(event));
}

function explainNeed(pod: Pod, need: Need, inquiry: Inquiry): Trouble | undefined {
  const { snapshot } = inquiry;
  const { input, keys } = need;
  const object = snapshot.get<ConfigMap | Secret>(KINDS[input.kind], input);
  const complaint = complaintAbout(pod, need, snapshot);
  const cited = complaint ? [citeEvent(complaint)] : [];
  const keyComplainedOf = /(?:find|non-existent \w+) key:? (\S+)/.exec(complaint?.message ?? "")?.[1];
  if (!object) {
    const isAbsent = snapshot.presenceOf(KINDS[input.kind], input) === "absent";
    if (isAbsent || complaint?.message?.includes("not found")) return explainAbsentInput(input, cited, inquiry);
    if (keyComplainedOf) return lacksKey(input, keyComplainedOf, cited);
    return complaint && explainMissing(input, inquiry);
  }
  // A Secret that was read by its metadata alone has no `data` at all.
  const held =
    object.kind === "Secret" && !object.data ? undefined : { ...object.data, ...(object as ConfigMap).binaryData };
  const lacked = held && keys.find((key) => !Object.hasOwn(held, key));
  if (lacked) return lacksKey(input, lacked, [citeField(object, "data (keys)", Object.keys(held ?? {}))]);
  if (!complaint) return undefined;
  if (keyComplainedOf) return held ? undefined : lacksKey(input, keyComplainedOf, cited);
  if (lastSeenMs(complaint) <= (msOf(object.metadata.creationTimestamp) ?? 0) + 1000)
    return settling(object, "InputLate", "exists now, and the node tries again within about 2 minutes");
  // A read that failed once, while the node has since complained only of other things, has succeeded.
  const latest = snapshot.eventsAbout(referenceTo(pod)).at(-1) ?? complaint;
  const isOver = (complaint.count ?? 1) === 1 && lastSeenMs(latest) > lastSeenMs(complaint) + LATE_MS;
  return isOver ? undefined : unreadable(pod, object, cited, inquiry);
}

export function explainAbsentInput(input: Need["input"], cited: Evidence[], inquiry: Inquiry): Trouble {
  const kind = input.kind === "Secret" ? ["secret", "generic"] : ["configmap"];
  const command = shell`kubectl create ${kind} ${inNamespace(input)} ${input.name} --from-file=FILE`;
  const fixes = [{ summary: "Create it", command, risk: "none" } as const];
  const history = explainMissing(input, inquiry);
  if (!("collect" in history)) return { ...history, fixes: [...fixes, ...(history.fixes ?? [])] };
  const evidence = cited.length > 0 ? cited : history.evidence;
  return {
    about: input,
    reason: `${input.kind}Missing`,
    says: `does not exist${makerOf(input)}`,
    evidence,
    waiting: WILL_NOT_HELP,
    fixes,
  };
}

function lacksKey(input: Need["input"], key: string, evidence: Evidence[]): Trouble {
  const fixes = [{ summary: "Add the key", command: shell`kubectl edit ${target(input)}`, risk: "none" } as const];
  return {
    about: input,
    reason: `${input.kind}KeyMissing`,
    says: `has no key ${key}`,
    evidence,
    waiting: WILL_NOT_HELP,
    fixes,
  };
}

function unreadable(pod: Pod, input: ConfigMap | Secret, cited: Evidence[], { snapshot, troubleOf }: Inquiry): Trouble {
  const name = pod.spec.nodeName ?? "";
  const node = snapshot.get(Node, { name });
  const fault: Trouble = (node && troubleOf(node)) ?? {
    about: { apiVersion: "v1", kind: "Node", name },
    reason: "NodeCannotRead",
    says: "fails to read from the API server, as when its connection has run out of streams for watches",
    evidence: [],
    waiting: { helps: "perhaps" },
    fixes: [
      {
        summary: "Restart its kubelet, which opens a new connection",
        command: shell`ssh ${name} sudo systemctl restart kubelet`,
        risk: "low",
        caution: "containers keep running, and the node is silent for some seconds",
      },
    ],
  };
  return {
    about: referenceTo(input),
    reason: "InputUnreadable",
    says: `exists, but node ${name} cannot read it`,
    evidence: [citeField(input, "metadata.creationTimestamp", input.metadata.creationTimestamp), ...cited],
    because: [fault],
  };
}

/** Who makes an input that no user does. */
function makerOf({ kind, name }: Need["input"]): string {
  if (kind === "Secret")
    return name.includes("-dockercfg-") ? ": the controller of pull secrets should have made it" : "";
  if (/-\d+-(ca|global-ca|sys-config)$/.test(name)) return ": the build controller should have made it with the pod";
  return /^(kube-root-ca|openshift-service-ca)\.crt$/.test(name) ? ": a controller puts it into every namespace" : "";
}
