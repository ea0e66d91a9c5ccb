// The service CA. Its key is in the API, so that every server has the same one.
import { Namespace, Secret } from "../../model/generated/core-v1.ts";
import { createAuthority, type Credential } from "../../model/x509.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { credentialIn, storeCredential, validFor } from "../route/issuing.ts";

const SIGNING_KEY = { namespace: "kube-system", name: "service-ca-signing-key" };
const AUTHORITY_DAYS = 100 * 365;

export const NO_AUTHORITY: Wait = {
  reason: "ServiceCAMissing",
  message: `Secret ${SIGNING_KEY.name} in ${SIGNING_KEY.namespace} does not hold the service CA yet`,
  on: [awaiting(Secret, SIGNING_KEY)],
};

/** Checking a key takes time, and every project asks. */
const checked = new WeakMap<Secret, Credential | undefined>();

export function authorityIn(world: World): Credential | undefined {
  const secret = world.get(Secret, SIGNING_KEY);
  if (secret && !checked.has(secret)) checked.set(secret, credentialIn(secret));
  return secret && checked.get(secret);
}

/** Makes the CA if there is none, so deleting its Secret replaces it and all that it has signed. */
export const serviceAuthorityController: Controller<Namespace> = {
  name: "service-ca-controller",
  resource: Namespace,
  waitCondition: "ServiceCAWaiting",
  selects: ({ metadata }) => metadata.name === SIGNING_KEY.namespace,

  decide(_namespace, world) {
    if (authorityIn(world)) return {};
    const name = `openshift-service-serving-signer@${Math.floor(world.nowMs / 1000)}`;
    const authority = createAuthority(name, validFor(AUTHORITY_DAYS, world.nowMs));
    return { actions: [storeCredential(SIGNING_KEY, authority, world.get(Secret, SIGNING_KEY))] };
  },
};
