// Admits machines as nodes. A machine's identity is its key, and its name is claimed by creating the Node that names
// that key, so two machines can never both have one. Requests of other kubelets are left for a person to approve.
import { timestamp } from "../../model/clock.ts";
import { findCondition, withCondition } from "../../model/conditions.ts";
import { CertificateSigningRequest } from "../../model/generated/certificates-v1.ts";
import { Node, Secret } from "../../model/generated/core-v1.ts";
import { addressIn, cidrContains, parseCidr } from "../../model/ip.ts";
import { equal } from "../../model/json.ts";
import {
  BOOTSTRAP_TOKEN_TYPE,
  BOOTSTRAPPERS,
  keyId,
  MACHINE,
  NODE_IDENTITY,
  servingName,
} from "../../model/joining.ts";
import { dnsSubdomain } from "../../model/names.ts";
import { NODE_CLIENT_SIGNER, NODE_SERVING_SIGNER, requestOf, signerObjection } from "../../model/signers.ts";
import { create, event, patch, remove, update } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";

const POD_PREFIX_LENGTH = 23;
/** The name is also the value of the host name label. */
const LONGEST_NAME = 63;

export function joinController(clusterCidr: string): Controller<CertificateSigningRequest> {
  return {
    name: "join-controller",
    resource: CertificateSigningRequest,
    waitCondition: "JoinWaiting",
    // Each choice of a pod range must see the ones before it.
    concurrency: 1,
    selects: ({ metadata, spec, status }) =>
      [NODE_CLIENT_SIGNER, NODE_SERVING_SIGNER].includes(spec.signerName) &&
      !!metadata.annotations?.[MACHINE] &&
      !["Approved", "Denied", "Failed"].some((type) => findCondition(status?.conditions, type)),

    decide(csr, world) {
      const answer = (type: string, reason: string, message: string): Action => {
        const condition = { type, status: "True", reason, message, lastUpdateTime: timestamp(world.nowMs) };
        const conditions = withCondition(csr.status?.conditions, condition, world.nowMs);
        return update(CertificateSigningRequest, { ...csr, status: { conditions } }, "approval");
      };
      const { commonName, encoded } = requestOf(csr);
      const name = commonName.slice("system:node:".length);
      const objection = signerObjection(csr) ?? objectionTo(csr, name);
      if (objection) return { actions: [answer("Denied", "InvalidRequest", objection)] };

      const machine = csr.metadata.annotations?.[MACHINE]?.slice(0, 300) ?? "";
      const claim = { [NODE_IDENTITY]: keyId(encoded.publicKey), [MACHINE]: machine };
      const node = world.get(Node, { name });
      const holder = node?.metadata.annotations?.[NODE_IDENTITY];
      if (holder === claim[NODE_IDENTITY]) {
        return { actions: [answer("Approved", "KnownMachine", `The request has the key of the node ${name}.`)] };
      }
      if (node && (holder || node.status?.nodeInfo?.kubeletVersion)) {
        const message =
          `The name "${name}" belongs to ${described(node.metadata.annotations)}, so ${described(claim)} cannot have it. ` +
          `Give it another --name; or, if it replaces the first, turn that off and run "underway node fence ${name}" ` +
          `and "kubectl delete node ${name}".`;
        const notice = event({ type: "Warning", reason: "NameTaken", message, about: node });
        return { actions: [notice, answer("Denied", "NameTaken", message)] };
      }
      if (!csr.spec.groups?.includes(BOOTSTRAPPERS)) {
        return { actions: [answer("Denied", "TokenNeeded", `There is no node ${name}, and joining takes a token.`)] };
      }
      const podCIDR = node?.spec.podCIDR ?? freeRange(clusterCidr, world.list(Node));
      if (!podCIDR) return { actions: [answer("Denied", "NoPodRange", `Every pod range in ${clusterCidr} is taken.`)] };
      const spec = { podCIDR, podCIDRs: [podCIDR] };
      if (!node) return { actions: [create(Node, { metadata: { name, annotations: claim }, spec })] };
      const { resourceVersion } = node.metadata;
      return { actions: [patch(Node, node, { metadata: { annotations: claim, resourceVersion }, spec })] };
    },
  };
}

function objectionTo(csr: CertificateSigningRequest, name: string): string | undefined {
  if (name.length > LONGEST_NAME || dnsSubdomain(name).length > 0) {
    return `A node's name has at most ${LONGEST_NAME} lower-case letters, digits, hyphens and dots.`;
  }
  const { dnsNames, ipAddresses } = requestOf(csr);
  const isOwn =
    csr.spec.signerName !== NODE_SERVING_SIGNER || equal([...dnsNames, ...ipAddresses], [servingName(name)]);
  return isOwn ? undefined : `A node's serving certificate names only ${servingName(name)}.`;
}

function described(annotations: Readonly<Record<string, string>> = {}): string {
  const identity = annotations[NODE_IDENTITY];
  return identity ? `${annotations[MACHINE] ?? "a machine"} (identity ${identity.slice(0, 12)})` : "another kubelet";
}

/** Takes the range after the last one in use, so that a deleted node's is not handed out again at once. */
function freeRange(clusterCidr: string, nodes: readonly Node[]): string | undefined {
  const cluster = parseCidr(clusterCidr);
  const size = 2 ** (32 - POD_PREFIX_LENGTH);
  const isTaken = Array.from({ length: Math.floor(cluster.size / size) }, () => false);
  for (const { spec } of nodes) {
    if (!spec.podCIDR || !cidrContains(cluster, spec.podCIDR.split("/")[0] ?? "")) continue;
    const range = parseCidr(spec.podCIDR);
    const offset = range.network - cluster.network;
    isTaken.fill(true, Math.floor(offset / size), Math.ceil((offset + range.size) / size));
  }
  const next = isTaken.lastIndexOf(true) + 1;
  const index = next < isTaken.length ? next : isTaken.indexOf(false);
  return index < 0 ? undefined : `${addressIn(cluster, index * size)}/${POD_PREFIX_LENGTH}`;
}

export const tokenCleaner: Controller<Secret> = {
  name: "token-cleaner",
  resource: Secret,
  selects: ({ type, metadata }) =>
    type === BOOTSTRAP_TOKEN_TYPE && metadata.namespace === "kube-system" && !metadata.deletionTimestamp,
  decide(secret, { nowMs }) {
    const dueMs = Date.parse(Buffer.from(secret.data?.["expiration"] ?? "", "base64").toString());
    if (Number.isNaN(dueMs)) return {};
    if (nowMs < dueMs) return { revisitAtMs: dueMs };
    return { actions: [remove(Secret, secret, { reason: "Expired", message: "The bootstrap token expired." })] };
  },
};
